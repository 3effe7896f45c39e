"""A run's datasets: their training and validation splits, and their sampling weights."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cswin.core.text import read_text
from cswin.sequences.boxes import has_area
from cswin.sequences.errors import CswinError
from cswin.training.datasets.discovery import read_datasets
from cswin.training.datasets.tracks import ObjectTrack
from cswin.training.recipe import Recipe


class DatasetMixture(NamedTuple):
    """Lists of tracks, and the probability of drawing from each."""

    datasets: list[list[ObjectTrack]]
    weights: list[float]


@dataclass(frozen=True)
class DatasetSplit:
    """One dataset's usable tracks, split by source image or video."""

    name: str
    training_tracks: list[ObjectTrack]
    validation_tracks: list[ObjectTrack]
    skipped_box_count: int  # boxes that are hidden, empty or not finite

    @property
    def all_tracks(self) -> list[ObjectTrack]:
        return self.training_tracks + self.validation_tracks

    @property
    def is_static_images(self) -> bool:
        return all(len(track.images) == 1 for track in self.all_tracks)

    @cached_property
    def description(self) -> dict[str, Any]:
        boxes = np.concatenate([track.boxes for track in self.all_tracks])
        return {
            "name": self.name,
            "tracks": len(self.all_tracks),
            "held_out": len(self.validation_tracks),
            "boxes": int(has_area(boxes).sum()),
            "skipped": self.skipped_box_count,
            "checksum": zlib.crc32(boxes.tobytes()),
        }


@dataclass(frozen=True)
class TrainingData:
    """All datasets of a run."""

    datasets: list[DatasetSplit]

    def get_training_mixture(self, recipe: Recipe) -> DatasetMixture:
        """Weight the datasets by the recipe's `dataset_weights`, within the fractions that `stills` sets."""
        return self._create_mixture([dataset.training_tracks for dataset in self.datasets], recipe)

    def get_validation_mixture(self, recipe: Recipe) -> DatasetMixture:
        """Weight the validation tracks likewise. If there are none, return the training mixture."""
        held_out = self._create_mixture([dataset.validation_tracks for dataset in self.datasets], recipe)
        return held_out if held_out.datasets else self.get_training_mixture(recipe)

    def iter_tracks(self) -> Iterator[ObjectTrack]:
        """Yield the training and validation tracks of every dataset."""
        return (track for dataset in self.datasets for track in dataset.all_tracks)

    def describe_datasets(self) -> list[dict[str, Any]]:
        """Return each dataset's counts and the checksum of its boxes."""
        return [dataset.description for dataset in self.datasets]

    def format_summary(self, recipe: Recipe) -> Iterator[str]:
        """Yield a line of text for each dataset."""
        fractions = iter(self.get_training_mixture(recipe).weights)
        for dataset in self.datasets:
            yield (
                "{name}: {tracks:,} tracks ({held_out:,} held out), {boxes:,} boxes; "
                "skipped {skipped:,} hidden, empty or invalid boxes; {fraction:.0%} of the samples"
            ).format(**dataset.description, fraction=next(fractions) if dataset.training_tracks else 0)
        if not any(dataset.validation_tracks for dataset in self.datasets):
            yield "No track is held out, so validation draws new samples from the training tracks."

    def _create_mixture(self, track_lists: list[list[ObjectTrack]], recipe: Recipe) -> DatasetMixture:
        datasets = [dataset for dataset, tracks in zip(self.datasets, track_lists, strict=True) if tracks]
        weights = np.array([recipe.dataset_weights.get(dataset.name, 1.0) for dataset in datasets], float)
        is_static = np.array([dataset.is_static_images for dataset in datasets])
        if recipe.stills is not None and len(set(is_static)) == 2:
            weights[is_static] *= recipe.stills / weights[is_static].sum()
            weights[~is_static] *= (1 - recipe.stills) / weights[~is_static].sum()
        return DatasetMixture(
            [tracks for tracks in track_lists if tracks], (weights / weights.sum()).tolist()
        )


def load_training_data(
    training: Sequence[Path], validation: Sequence[Path], held_out: float, exclude: Path | None = None
) -> TrainingData:
    """Read the datasets at the `training` and `validation` paths.

    Without `validation`, the fraction `held_out` of each dataset is kept for validation. `exclude` is a text
    file that names, one per line, the sequences to leave out.
    """
    fractions = [(path, 0 if validation else held_out) for path in training]
    fractions += [(path, 1) for path in validation]
    datasets = [
        (name, tracks, fraction) for path, fraction in fractions for name, tracks in read_datasets(path)
    ]
    if exclude:
        excluded_names = {line.strip() for line in read_text(exclude).splitlines()}
        track_count = sum(len(tracks) for _, tracks, _ in datasets)
        for _, tracks, _ in datasets:
            tracks[:] = [
                track for track in tracks if excluded_names.isdisjoint(track.images[0].path.parts[-3:-1])
            ]
        if track_count == sum(len(tracks) for _, tracks, _ in datasets):
            raise CswinError(f"{exclude} names no sequence of the data: list directory names, one per line")
    return TrainingData([_split_dataset(*dataset) for dataset in datasets])


def _split_dataset(name: str, tracks: list[ObjectTrack], held_out: float) -> DatasetSplit:
    usable_tracks, skipped_count = [], 0
    for track in tracks:
        is_valid = has_area(track.boxes)
        skipped_count += len(is_valid) - (count := int(np.count_nonzero(is_valid)))
        if count == len(is_valid) > 0:
            usable_tracks.append(track)
        elif count:
            usable_tracks.append(replace(track, boxes=np.where(is_valid[:, None], track.boxes, np.nan)))
    if not usable_tracks:
        raise CswinError(f"{name} has no valid box: all {skipped_count:,} are hidden, empty or not finite")
    # Tracks of one image or video share a split, which does not depend on the recipe's seed.
    sources = list(dict.fromkeys(track.images[0].path for track in usable_tracks))
    order = np.random.default_rng(0).permutation(len(sources))
    validation_sources = {sources[index] for index in order[: int(held_out * len(sources))]}
    return DatasetSplit(
        name,
        [track for track in usable_tracks if track.images[0].path not in validation_sources],
        [track for track in usable_tracks if track.images[0].path in validation_sources],
        skipped_count,
    )
