"""The initial network of a training run, and its loss function."""

from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path

import torch

from cswin.sequences.errors import WrongCall
from cswin.trackers.graphs import TrackingNetwork
from cswin.trackers.model import TrackerModel, resolve_model
from cswin.trackers.presets import PRESETS, build_network
from cswin.trackers.settings import ValidatedStruct, override
from cswin.training.optim.stage_optimizer import LossFunction
from cswin.training.recipe import Recipe


@dataclass(frozen=True)
class ModelInitializer:
    """A recipe with its method, network settings and initial weights resolved."""

    recipe: Recipe
    method: str
    settings: ValidatedStruct
    model: TrackerModel | None  # the weights to fine-tune, if any

    @classmethod
    def from_recipe(cls, recipe: Recipe, weights: Path | None = None) -> ModelInitializer:
        """Resolve `recipe`. `weights` is a file to fine-tune, whose settings replace the preset's."""
        if recipe.preset not in PRESETS:
            raise WrongCall(f"no preset {recipe.preset} to train; the presets are {', '.join(PRESETS)}")
        model = resolve_model(recipe.preset, weights) if weights or recipe.start == "shipped" else None
        base = model or PRESETS[recipe.preset]
        return cls(recipe, base.method, override(base.settings, recipe.settings, "settings."), model)

    def create_network(self, backbone: str | None = None) -> TrackingNetwork:
        """Build the seeded network. `backbone` is a local copy of the pretrained backbone's weights."""
        torch.manual_seed(self.recipe.seed)
        if self.model:
            return self.model.with_overrides(self.recipe.settings).load_network()
        network = build_network(self.method, self.settings)
        if backbone or self.recipe.start == "backbone":
            network.load_pretrained_backbone(backbone)
        return network

    def get_loss_function(self, stage: str) -> LossFunction:
        """Return the method's loss function for the stage named `stage`."""
        return partial(import_module(f"cswin.training.losses.{self.method}").compute_loss, stage=stage)
