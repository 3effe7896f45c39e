"""Finding and reading one tracker's result for each sequence."""

import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cswin.evaluation.results.archives import resolve_archive_path
from cswin.evaluation.results.files import (
    CODE_BOX,
    CODE_FAILED,
    CODE_INITIALIZED,
    CODE_SKIPPED,
    TrackingResult,
    check_row_count,
    get_result_path,
    get_times_path,
)
from cswin.evaluation.results.matlab import index_mat_files, read_mat_boxes
from cswin.sequences.annotations.regions import read_regions
from cswin.sequences.annotations.tables import read_number_table
from cswin.sequences.boxes import box_iou
from cswin.sequences.errors import CswinError, format_name_list
from cswin.sequences.sequence import ProtocolName, Suite, VideoSequence
from cswin.sequences.suites.benchmarks import BENCHMARKS
from cswin.sequences.suites.name_variants import NameIndex

TRACK_FILENAME = "boxes.csv"  # of `cswin track`
MIN_TARGET_IOU = 0.5  # on frame 0, by which the target is selected from several objects
VOT_ONE_PASS_EXPERIMENTS = ("longterm", "unsupervised")


def read_results(
    directory: Path, sequence: VideoSequence, protocol: ProtocolName = "one-pass"
) -> list[TrackingResult]:
    """A tracker's runs on `sequence`: its repetitions, or one for each anchor."""
    return ResultDirectory(directory, Suite(sequence.name, (sequence,))).read_results(sequence, protocol)


@dataclass
class ResultDirectory:
    """One tracker's result files, as cswin or another toolkit writes them.

    `path` is a directory, which may be in a zip archive. DIRECTORY/*_TRACKER.mat selects one tracker's
    MAT-files. For a suite of one sequence, it may be that sequence's result file.
    """

    path: Path
    suite: Suite  # decides the accepted spellings, and whether extra rows are dropped
    trimmed_row_counts: dict[Path, int] = field(default_factory=dict, init=False)  # of the files read so far

    @cached_property
    def local_path(self) -> Path:
        """The directory or file on disk."""
        return resolve_archive_path(self.path.parent if self._mat_tracker else self.path)

    @cached_property
    def filenames(self) -> set[str]:
        return set(os.listdir(self.local_path)) if self.local_path.is_dir() else set()  # noqa: PTH208

    @cached_property
    def mat_files(self) -> dict[str, dict[str, Path]]:
        """The suite's MAT-files, by tracker name and sequence name."""
        paths = [self.local_path / name for name in self.filenames if name.endswith(".mat")]
        return index_mat_files(paths, self._name_index) if paths else {}

    def has_results(self, protocol: ProtocolName) -> bool:
        """Whether any sequence has a result file. MAT-files do not count: see `mat_files`."""
        if protocol == "one-pass":
            return any(self._list_one_pass_files(sequence.name) for sequence in self.suite.sequences)
        return any(
            (self.local_path / "baseline" / sequence.name).is_dir() for sequence in self.suite.sequences
        )

    def read_results(self, sequence: VideoSequence, protocol: ProtocolName) -> list[TrackingResult]:
        """The runs on `sequence`: its repetitions, or one for each anchor."""
        name, indices = sequence.name, np.arange(len(sequence))
        if protocol == "one-pass":
            paths = self._list_one_pass_files(name) or [
                _require_file(self._find_mat_file(name) or get_result_path(self.local_path, protocol, name))
            ]
            return [self._read_one_pass(path, sequence, index) for index, path in enumerate(paths)]
        if protocol == "reset":
            first_path = get_result_path(self.local_path, protocol, name)
            paths = _list_repetitions(first_path.parent, name) or [first_path]
            return [_read_vot_result(path, indices) for path in paths]
        return [
            _read_vot_result(
                get_result_path(self.local_path, protocol, name, anchor),
                indices[anchor :: -1 if backward else 1],
            )
            for anchor, backward in sequence.anchors.items()
        ]

    @cached_property
    def _mat_tracker(self) -> str | None:
        return match[1] if (match := re.fullmatch(r"\*_(.+)\.mat", self.path.name)) else None

    @cached_property
    def _name_index(self) -> NameIndex:
        names = self.suite.all_sequence_names | {sequence.name for sequence in self.suite.sequences}
        prefixes = ["uav", "otb"]
        if self.suite.is_benchmark:  # a toolkit's directory can hold both uav_car4.txt and otb_Car4.txt
            family = re.split(r"[^a-z]", self.suite.name)[0]
            prefixes = [self.suite.name, family, *BENCHMARKS[self.suite.name].result_prefixes]
        paths = [self.local_path / name for name in self.filenames if name.endswith(".txt")]
        return NameIndex(paths, names, prefixes)

    def _list_one_pass_files(self, name: str) -> list[Path]:
        root, has_one_sequence = self.local_path, len(self.suite.sequences) == 1
        if self._mat_tracker:
            return []
        if f"{name}.txt" in self.filenames:
            return [root / f"{name}.txt"]
        for parts in [(name,), *((experiment, name) for experiment in VOT_ONE_PASS_EXPERIMENTS)]:
            if parts[0] in self.filenames and (paths := _list_repetitions(root.joinpath(*parts), name)):
                return paths
        if path := self._name_index.find_path(name):
            return [path]
        candidates = [root / name / TRACK_FILENAME, root / f"{name}.csv"]
        if has_one_sequence:
            candidates += [root / TRACK_FILENAME, root]
        return [path for path in candidates if path.is_file()][:1]

    def _find_mat_file(self, name: str) -> Path | None:
        if self._mat_tracker is None and len(self.mat_files) > 1 and "" not in self.mat_files:
            trackers = format_name_list(sorted(self.mat_files))
            raise CswinError(f"the MAT-files are of {trackers}; select one as {self.path}/*_TRACKER.mat")
        if (tracker := self._mat_tracker or min(self.mat_files, default=None)) is None:
            return None
        return self.mat_files.get(tracker, {}).get(
            name, self.local_path / f"{name}_{tracker}.mat" if tracker else None
        )

    def _read_one_pass(self, path: Path, sequence: VideoSequence, repetition: int) -> TrackingResult:
        name, indices = sequence.name, np.arange(len(sequence))
        subdirectories = path.parts[len(self.local_path.parts) : -1]
        if len(subdirectories) == 2:  # EXPERIMENT/NAME/, of vot-toolkit
            return _read_vot_result(path, indices)
        if path.suffix == ".csv":
            return _read_track_output(path, sequence)
        boxes = read_mat_boxes(path) if path.suffix == ".mat" else read_number_table(path, 4)
        frame_count = len(indices)
        if len(boxes) > frame_count and self.suite.is_benchmark and BENCHMARKS[self.suite.name].trims_results:
            self.trimmed_row_counts[path] = len(boxes) - frame_count
            boxes = boxes[:frame_count]
        check_row_count(path, len(boxes), frame_count)
        seconds, times_filenames = None, [f"{stem}_time.txt" for stem in (path.stem, name)]
        if subdirectories or not self.filenames.isdisjoint(["times", *times_filenames]):
            times_paths = [get_times_path(path), *map(path.with_name, times_filenames)]
            seconds = _read_seconds(times_paths, frame_count, repetition)
        return TrackingResult(boxes, np.broadcast_to(CODE_BOX, frame_count), indices, seconds, path=path)


def _read_track_output(path: Path, sequence: VideoSequence) -> TrackingResult:
    from cswin.sequences.annotations.trajectories import read_trajectories

    trajectories, indices = read_trajectories(path), np.arange(len(sequence))
    matches = [
        trajectory
        for trajectory in trajectories
        if len(trajectories) == 1
        or box_iou(trajectory.to_dense_boxes(1)[0], sequence.ground_truth[0]) > MIN_TARGET_IOU
    ]
    if len(matches) != 1:
        raise CswinError(
            f"{path} has {len(trajectories)} objects, of which {len(matches)} start on the target of "
            f"{sequence.name}; exactly one must have an IoU above {MIN_TARGET_IOU} with it on frame 0"
        )
    [trajectory] = matches
    if not np.array_equal(frames := trajectory.frame_indices, indices):
        raise CswinError(
            f"{path} has {len(frames)} rows, from frame {frames[0]} to {frames[-1]}; "
            f"expected every frame from 0 to {indices[-1]}"
        )
    properties = {"visible": trajectory.visible.astype(float)}
    if not np.isnan(trajectory.scores).all():
        properties["confidence"] = np.where(np.isnan(trajectory.scores), 0, trajectory.scores)
    codes = np.broadcast_to(CODE_BOX, len(indices))
    return TrackingResult(trajectory.boxes, codes, indices, properties=properties)


def _read_vot_result(path: Path, indices: NDArray[np.int64]) -> TrackingResult:
    path = _require_file(path, path.with_suffix(".bin"))
    regions = read_regions(path)
    check_row_count(path, len(regions), len(indices))
    is_code = regions.value_counts == 1
    codes = np.where(is_code, regions.values[:, 0], CODE_BOX)
    if codes[0] != CODE_INITIALIZED or set(codes[is_code]) - {CODE_SKIPPED, CODE_INITIALIZED, CODE_FAILED}:
        raise CswinError(f"{path} must begin with the code 1, and hold no codes but 0, 1 and 2")
    seconds = _read_seconds(
        [get_times_path(path), path.with_name(f"{path.stem}_time.value")], len(indices), 0
    )
    return TrackingResult(
        regions.to_bounding_boxes(), codes.astype(np.int64), indices, seconds, regions, path
    )


def _require_file(*candidates: Path) -> Path:
    for path in candidates:
        if path.is_file():
            return path
    raise CswinError(f"{candidates[0]} is missing")


def _list_repetitions(directory: Path, name: str) -> list[Path]:
    pattern = re.compile(re.escape(name) + r"_\d{3}\.(txt|bin)")
    return sorted({path.with_suffix(".txt") for path in directory.glob("*") if pattern.fullmatch(path.name)})


def _read_seconds(candidates: list[Path], row_count: int, repetition: int) -> NDArray[np.float64] | None:
    """None if there is no times file of `row_count` rows: only the frame rate depends on it."""
    try:
        seconds = read_number_table(_require_file(*candidates), None)
    except CswinError:
        return None
    column = min(repetition, seconds.shape[1] - 1)  # got10k writes a column for each repetition
    return seconds[:, column] if len(seconds) == row_count else None
