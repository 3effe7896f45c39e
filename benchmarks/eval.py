"""`cswin eval` on 720p images in GOT-10k's layout. got10k's experiment runs the same tracker through our
adapter, and scores nothing. "A got10k class" only reads each frame, and runs unwrapped in both. The
tracker's time is the sum in the result files over the worker count."""

from pathlib import Path
from shutil import rmtree

import numpy as np

from benchmarks.got10k_run import IDENTITY_TRACKER, run_got10k_experiment
from benchmarks.inputs import write_got10k_dataset
from benchmarks.measure import (
    BENCHMARKS_DIRECTORY,
    CSWIN_COMMAND,
    PYTHON,
    BenchmarkTimer,
    ComparisonRow,
    Rows,
    compare_tenfold_input,
)
from cswin.core.hardware import count_usable_cores
from cswin.evaluation.profiling.specs import save_untrained_weights
from cswin.evaluation.runner import evaluate
from cswin.sequences.suites import load_suite
from cswin.trackers.presets import DEFAULT_PRESET
from cswin.trackers.spec import TrackerSpec


def time_eval(timer: BenchmarkTimer, data: Path, *options: object) -> float:
    rmtree("out", ignore_errors=True)
    return timer.time_command(
        *CSWIN_COMMAND, "eval", "got10k-val", "--data", data, "--out", "out", "--device", "cpu", *options
    )


def compare_with_got10k(timer: BenchmarkTimer, tracker: str, label: str, large_count: int) -> Rows:
    time_eval(timer, write_got10k_dataset("val", 1, 2), "--tracker", tracker)  # fills the engine cache
    for sequence_count, frame_count in timer.select_size([(2, 10), (large_count, 60)], [(2, 2)]):
        data = write_got10k_dataset("val", sequence_count, frame_count)
        case = f"{label}, {sequence_count} sequences of {frame_count} frames"
        baseline = timer.time_command(PYTHON, BENCHMARKS_DIRECTORY / "got10k_run.py", data, tracker)
        yield ComparisonRow(case, time_eval(timer, data, "--tracker", tracker), "got10k", baseline)
    seconds = timer.time_call(
        lambda: evaluate(load_suite("got10k-val", data), [TrackerSpec(tracker)], Path("python"))
    )
    baseline = timer.time_call(lambda: run_got10k_experiment(str(data), tracker))
    yield ComparisonRow(f"{case}, Python", seconds, "got10k", baseline)


def compare_tracker_counts(timer: BenchmarkTimer) -> Rows:
    data, count = write_got10k_dataset("val", 2, 10), timer.select_size(50, 10)
    options = [f"--tracker=static-{index}=static" for index in range(count)]
    few_seconds, all_seconds = (
        time_eval(timer, data, *options[: count // 10]),
        time_eval(timer, data, *options),
    )
    yield compare_tenfold_input(
        f"{count} `static` trackers, 2 sequences of 10 frames", all_seconds, few_seconds
    )


def compare_with_tracker_time(timer: BenchmarkTimer) -> Rows:
    preset, frame_count = timer.select_size(("cswintt", 100), (DEFAULT_PRESET, 4))
    worker_count = count_usable_cores()
    options = ["--tracker", preset, "--weights", save_untrained_weights(preset, Path("seeded.safetensors"))]
    time_eval(timer, write_got10k_dataset("val", 1, 2), *options)  # fills the engine cache
    seconds = time_eval(timer, write_got10k_dataset("val", worker_count, frame_count), *options)
    tracker_seconds = sum(np.loadtxt(path).sum() for path in Path("out").rglob("*_time.txt"))
    case = f"`{preset}` with seeded weights, {worker_count} sequences of {frame_count} frames"
    yield ComparisonRow(
        case, seconds, "the tracker's time", tracker_seconds / (1 if timer.cpu_time else worker_count)
    )


CASES = {
    "got10k": lambda timer: compare_with_got10k(timer, DEFAULT_PRESET, f"`{DEFAULT_PRESET}`", 10),
    "adapter": lambda timer: compare_with_got10k(timer, IDENTITY_TRACKER, "A got10k class", 50),
    "trackers": compare_tracker_counts,
    "overhead": compare_with_tracker_time,
}
