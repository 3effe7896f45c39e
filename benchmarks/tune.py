"""`cswin tune` of the default tracker on a synthetic suite, with no held-out sequences. The baseline is one
`cswin eval` for the defaults and for each trial, which draws no plots."""

from pathlib import Path

from benchmarks.measure import (
    CSWIN_COMMAND,
    BenchmarkTimer,
    ComparisonRow,
    Rows,
    compare_tenfold_input,
    run_command,
)
from cswin.evaluation.tuning.options import TuningOptions
from cswin.evaluation.tuning.search import tune
from cswin.sequences.suites import load_suite
from cswin.sequences.synthetic import generate_suite
from cswin.trackers.spec import TrackerSpec

SHIFTED_TRACKER_SOURCE = """
class Shifted:
    def __init__(self, shift=1.0):
        self.shift = shift

    def start(self, frame, box):
        self.box = box + (self.shift, 0, 0, 0)

    def update(self, frame):
        return self.box
"""


def compare_with_eval_loop(timer: BenchmarkTimer) -> Rows:
    trial_count, sequence_count, frame_count = timer.select_size((8, 4, 40), (2, 1, 3))
    suite = generate_suite(Path("suite"), sequence_count=sequence_count, frame_count=frame_count)
    values = [str((index + 1) / trial_count) for index in range(trial_count)]
    run_command(*CSWIN_COMMAND, "eval", suite, "--out", "warm-up")  # fills the engine cache
    baseline = timer.time_command(*CSWIN_COMMAND, "eval", suite, "--out", "default")
    for value in values:
        baseline += timer.time_command(
            *CSWIN_COMMAND, "eval", suite, "--set", f"loop.size_rate={value}", "--out", value
        )
    command = [
        *CSWIN_COMMAND,
        "tune",
        suite,
        "--search",
        f"loop.size_rate={','.join(values)}",
        "--holdout",
        0,
    ]
    seconds = timer.time_command(*command)
    case = f"{trial_count} trials, {sequence_count} sequences of {frame_count} frames"
    yield ComparisonRow(case, seconds, "`eval` in a loop", baseline)
    yield ComparisonRow("The same command again", timer.time_command(*command), "the first run", seconds)


def compare_trial_counts(timer: BenchmarkTimer) -> Rows:
    """A tracker that does no work leaves only the search's own cost."""
    suite, count = generate_suite(Path("suite"), frame_count=5), timer.select_size(50, 10)
    Path("shifted.py").write_text(SHIFTED_TRACKER_SOURCE)
    tracker, space = "shifted.py:Shifted", "shift=-20.0..20.0"
    command = [*CSWIN_COMMAND, "tune", suite, "--tracker", tracker, "--search", space]

    def time_search(trial_count: int) -> tuple[float, float]:
        arguments = load_suite(str(suite)), TrackerSpec(tracker), [space], Path(f"python-{trial_count}")
        return (
            timer.time_command(*command, "--trials", trial_count, "--out", trial_count),
            timer.time_call(lambda: tune(*arguments, TuningOptions(trial_count=trial_count))),
        )

    for suffix, small, large in zip(("", ", Python"), *map(time_search, (count // 10, count)), strict=True):
        yield compare_tenfold_input(f"{count} trials of a trivial tracker{suffix}", large, small)


CASES = {"trials": compare_with_eval_loop, "growth": compare_trial_counts}
