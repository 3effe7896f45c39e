"""Whole `cswin track` commands, with video output and a cached engine unless the case says otherwise. The
tracker is the default one unless named. The Python API is timed in a warm process, and writes nothing.
Whole runs beside another tracker, and with eight targets, are medians of alternating runs."""

import json
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.inputs import FRAME_SIZES, BenchmarkClip, get_shared_path, write_looped_clip
from benchmarks.measure import (
    CSWIN_COMMAND,
    PYTHON,
    BenchmarkTimer,
    ComparisonRow,
    Environment,
    Rows,
    list_cpu_environments,
    run_command,
)
from cswin.sequences.suites.directory import read_sequence_directory
from cswin.trackers import track
from cswin.trackers.presets import DEFAULT_PRESET

NANO_PRESET = "cswintt-nano"


def build_track_command(clip: BenchmarkClip, *options: object) -> list[object]:
    return [
        *CSWIN_COMMAND,
        "track",
        clip.path,
        f"--box={clip.box_text}",
        "--out",
        "out",
        "--overwrite",
        *options,
    ]


def load_real_clip(timer: BenchmarkTimer) -> tuple[BenchmarkClip, int, str]:
    """Return the clip, the index of its last tracked frame, and its description."""
    directory, end = get_shared_path("data/dev/dtb70_Animal3"), timer.select_size(299, 5)
    clip = BenchmarkClip(directory, read_sequence_directory(directory).ground_truth[0])
    return clip, end, f"DTB70's Animal3, 720p, {end + 1} frames"


def prepare_real_clip_run(
    timer: BenchmarkTimer, *options: object, environment: Environment | None = None
) -> Callable[[], object]:
    clip, end, _ = load_real_clip(timer)
    run_command(*build_track_command(clip, "--end", 1, *options), environment=environment)  # fills the cache
    return partial(run_command, *build_track_command(clip, "--end", end, *options), environment=environment)


def compare_with_csrt(timer: BenchmarkTimer) -> Rows:
    *_, case = load_real_clip(timer)
    for suffix, environment in list_cpu_environments().items():
        runs = [
            prepare_real_clip_run(timer, "--tracker", name, environment=environment)
            for name in (DEFAULT_PRESET, "csrt")
        ]
        seconds, baseline = timer.time_alternately(*runs)
        yield ComparisonRow(case + suffix, seconds, "`csrt`", baseline)


def compare_with_nanotrack(timer: BenchmarkTimer) -> Rows:
    clip, end, case = load_real_clip(timer)
    nanotrack = ("--tracker", "nano", "--weights", get_shared_path("data/peers"))
    presets = (DEFAULT_PRESET, NANO_PRESET)
    runs = [prepare_real_clip_run(timer, "--tracker", preset) for preset in presets]
    *times, baseline = timer.time_alternately(*runs, prepare_real_clip_run(timer, *nanotrack))
    for preset, seconds in zip(presets, times, strict=True):
        yield ComparisonRow(f"`{preset}`, {case}", seconds, "`nano`", baseline)
    lengths = ("--warmup", timer.select_size(10, 0), "--frames", end)
    output = run_command(
        *CSWIN_COMMAND, "speed", clip.path, "--tracker", NANO_PRESET, *nanotrack, *lengths, "--json"
    )
    milliseconds, baseline = (timing["mean_ms"] for timing in json.loads(output)["trackers"].values())
    yield ComparisonRow(f"`{NANO_PRESET}`, tracker time per frame", milliseconds, "`nano`", baseline, "ms")


def compare_python_api(timer: BenchmarkTimer) -> Rows:
    clip, end, case = load_real_clip(timer)

    def run_tracker(name: str) -> None:
        deque(track(clip.path, clip.box, name, end=end), maxlen=0)

    runs = [partial(run_tracker, name) for name in (DEFAULT_PRESET, "csrt")]
    seconds, baseline = timer.time_alternately(*runs)
    yield ComparisonRow(f"{case}, Python", seconds, "`csrt`", baseline)


def compare_resolutions(timer: BenchmarkTimer) -> Rows:
    frame_count = timer.select_size(100, 5)
    fill_engine_cache()
    for size in timer.select_size(list(FRAME_SIZES), ["240p"]):
        clip = write_looped_clip(size, frame_count)
        runs = [
            partial(run_command, *build_track_command(clip, "--tracker", name))
            for name in (DEFAULT_PRESET, "csrt")
        ]
        seconds, baseline = timer.time_alternately(*runs, round_count=3)
        yield ComparisonRow(f"Synthetic {size}, {frame_count} frames", seconds, "`csrt`", baseline)


def compare_startup(timer: BenchmarkTimer) -> Rows:
    command = build_track_command(write_looped_clip("720p", 10))
    empty_cache = {"CSWIN_CACHE": str(Path("cache").absolute())}
    first_seconds = timer.time_command(*command, environment=empty_cache)
    seconds = timer.time_command(*command, repeat_count=3, environment=empty_cache)
    yield ComparisonRow(
        "The first run after installing, 720p, 10 frames", first_seconds, "a later run", seconds
    )
    import_seconds = timer.time_command(PYTHON, "-c", "import torch", repeat_count=3)
    yield ComparisonRow("720p, 10 frames", seconds, "`import torch`", import_seconds)


def compare_eight_targets(timer: BenchmarkTimer) -> Rows:
    frame_count = timer.select_size(100, 3)
    clip = write_looped_clip("720p", frame_count)
    runs = [
        partial(run_command, *build_track_command(clip, *[f"--box={clip.box_text}"] * extra_count))
        for extra_count in (0, 7)
    ]
    one_seconds, eight_seconds = timer.time_alternately(*runs, round_count=3)
    yield ComparisonRow(
        f"Eight targets, 720p, {frame_count} frames", eight_seconds, "eight runs with one", 8 * one_seconds
    )


def fill_engine_cache() -> None:
    run_command(*build_track_command(write_looped_clip("240p", 2)))


CASES = {
    "csrt": compare_with_csrt,
    "nano": compare_with_nanotrack,
    "python": compare_python_api,
    "resolutions": compare_resolutions,
    "first-run": compare_startup,
    "eight-targets": compare_eight_targets,
}
