"""Training from a recipe to a weights file."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from copy import replace
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from cswin.core.hashing import hash_description
from cswin.sequences.errors import CswinError
from cswin.trackers.checkpoints.pretrained import hash_backbone_source
from cswin.training.datasets.image_cache import TEMPORARY_CACHE_DIRNAME, ImageCache
from cswin.training.datasets.splits import TrainingData, load_training_data
from cswin.training.distributed import open_distributed_context
from cswin.training.events import StatusMessage, TrainingEvent, TrainingFinished
from cswin.training.initialization import ModelInitializer
from cswin.training.loop import TrainingLoop
from cswin.training.recipe import Recipe
from cswin.training.run_directory import RunDirectory
from cswin.training.run_record import read_record
from cswin.training.throughput import estimate_training_seconds


@dataclass(frozen=True)
class Trainer:
    """The inputs of one training run. It is picklable, so that another process can run it."""

    recipe: Recipe
    data: Sequence[Path]
    device: str = "auto"
    weights: Path | None = None  # to fine-tune
    backbone: str | None = None  # a local copy of the pretrained backbone
    validation: Sequence[Path] = ()
    precision: str = "auto"
    workers: int | None = None  # data loader processes
    cache: Path | None = None  # a directory for decoded images that outlives the run
    exclude: Path | None = None  # a file that lists sequences to leave out
    is_restored: bool = False  # whether `recipe` came from the output directory's own record

    @cached_property
    def initializer(self) -> ModelInitializer:
        return ModelInitializer.from_recipe(self.recipe, self.weights)

    def load_data(self) -> TrainingData:
        """Read the datasets' annotations, and split off the validation tracks."""
        return load_training_data(self.data, self.validation, self.recipe.held_out, self.exclude)

    def describe_run(self, data: TrainingData) -> dict[str, Any]:
        """Return everything that decides the weights, with all defaults resolved and no paths."""
        recipe, initializer, model = to_builtins(self.recipe), self.initializer, self.initializer.model
        for name, stage in recipe["stages"].items():
            stage["sampling"] = to_builtins(self.recipe.get_stage_sampling(name, initializer.settings))
        for key in ("preset", "settings", "sampling", "checkpoint_seconds"):
            del recipe[key]
        return {
            "settings": {"method": initializer.method, **to_builtins(initializer.settings)},
            "recipe": recipe,
            "data": data.describe_datasets(),
            "start": model.weights_hash if model else None,
            "backbone": hash_backbone_source(self.backbone) if self.backbone and not model else None,
            "precision": self.precision,
        }

    def hash_run(self, data: TrainingData) -> str:
        """Return a short hash of `describe_run`."""
        return hash_description(self.describe_run(data), 12)

    def estimate_seconds(self, data: TrainingData) -> float:
        """Extrapolate the run's duration from a few steps on this machine."""
        initializer = replace(self.initializer, recipe=replace(self.recipe, start="random"))
        with open_distributed_context(self.device, self.precision, loader_worker_count=0) as context:
            return estimate_training_seconds(initializer, data, context)

    def run(self, output_directory: Path) -> Iterator[TrainingEvent]:
        """Train into `output_directory`, or resume the run there. Only the main process yields events."""
        directory = RunDirectory(output_directory)
        with ExitStack() as stack:
            context = stack.enter_context(open_distributed_context(self.device, self.precision, self.workers))
            data = self.load_data()
            description = (
                self._describe_restored_run(directory, data) if self.is_restored else self.describe_run(data)
            )
            if context.is_main_process:
                stack.enter_context(directory.claim(description))
                yield from map(StatusMessage, data.format_summary(self.recipe))
            events: Iterator[TrainingEvent]
            if context.broadcast_flag(directory.weights_path.exists()):
                events = iter([StatusMessage(f"{output_directory} already holds the end of this run.")])
            else:
                network = self.initializer.create_network(self.backbone).to(context.device)
                temporary_cache = output_directory / TEMPORARY_CACHE_DIRNAME
                if context.is_main_process:
                    stack.callback(shutil.rmtree, temporary_cache, ignore_errors=True)
                image_cache = ImageCache(data.iter_tracks(), self.cache or temporary_cache)
                loop = TrainingLoop(self.initializer, network, context, directory, description)
                events = loop.run_stages(data, image_cache)
            yield from (event for event in events if context.is_main_process)
        if context.is_main_process:
            yield TrainingFinished(directory.weights_path)

    def _describe_restored_run(self, directory: RunDirectory, data: TrainingData) -> dict[str, Any]:
        if not (directory.checkpoint_path.exists() or directory.weights_path.exists()):
            raise CswinError(f"cannot resume {directory.record_path}: {directory.checkpoint_path} is missing")
        return read_record(directory.record_path) | {
            "data": data.describe_datasets(),
            "precision": self.precision,
        }
