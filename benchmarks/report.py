"""From LaSOT's result files to figures: `cswin score --out` and then `cswin report`, beside got10k's report.
got10k draws two plots as PNG; ours draws every figure as PNG and PDF, with the tables and the page."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from benchmarks.got10k_report import compute_got10k_report
from benchmarks.inputs import extract_published_results
from benchmarks.measure import (
    CSWIN_COMMAND,
    BenchmarkTimer,
    ComparisonRow,
    Rows,
    compare_tenfold_input,
    run_command,
)
from benchmarks.score import GOT10K_COMMAND
from cswin.evaluation.scoring import score_results
from cswin.reports.main_table import MainTableOptions
from cswin.reports.report import write_report
from cswin.sequences.suites import load_suite


def prepare_report_run(tracker_count: int) -> Callable[[], None]:
    annotations, results = extract_published_results("lasot", tracker_count)

    def run_score_and_report() -> None:
        run = mkdtemp(dir=".")
        run_command(*CSWIN_COMMAND, "score", "lasot", "--data", annotations, *results, "--out", run)
        run_command(*CSWIN_COMMAND, "report", run)

    return run_score_and_report


def prepare_got10k_run(tracker_count: int) -> Callable[[], str]:
    annotations, results = extract_published_results("lasot", tracker_count)
    return partial(run_command, *GOT10K_COMMAND, "--plots", annotations, *results)


def compare_one_tracker(timer: BenchmarkTimer) -> Rows:
    seconds, baseline = timer.time_alternately(prepare_report_run(1), prepare_got10k_run(1))
    yield ComparisonRow("1 tracker", seconds, "got10k", baseline)
    annotations, results = extract_published_results("lasot", 1)

    def score_and_report() -> None:
        score_results(load_suite("lasot", annotations), {"one": results[0]}).save(Path("run"))
        write_report(["run"], "python", overwrite=True)

    baseline = timer.time_call(
        lambda: compute_got10k_report(annotations, results, with_plots=True), repeat_count=2
    )
    yield ComparisonRow(
        "1 tracker, Python", timer.time_call(score_and_report, repeat_count=2), "got10k", baseline
    )


def compare_many_trackers(timer: BenchmarkTimer) -> Rows:
    count = timer.select_size(50, 10)
    runs = prepare_report_run(count), prepare_got10k_run(count), prepare_report_run(count // 10)
    seconds, baseline, small_seconds = map(timer.time_call, runs)
    yield ComparisonRow(f"{count} trackers", seconds, "got10k", baseline)
    yield compare_tenfold_input(f"{count} trackers", seconds, small_seconds)


def compare_main_table(timer: BenchmarkTimer) -> Rows:
    suites = timer.select_size(("lasot", "otb100", "uav123", "vot2018"), ("otb100", "uav123"))
    for suite in suites:
        annotations, results = extract_published_results(suite, timer.select_size(8, 1))
        run_command(*CSWIN_COMMAND, "score", suite, "--data", annotations, *results, "--out", f"run-{suite}")
    runs, case = [f"run-{suite}" for suite in suites], f"{len(results)} trackers on {len(suites)} benchmarks"
    baseline = sum(timer.time_command(*CSWIN_COMMAND, "report", run) for run in runs)
    seconds = timer.time_command(*CSWIN_COMMAND, "report", *runs, "--published")
    yield ComparisonRow(f"{case}, `--published`, without `score`", seconds, "a report for each", baseline)
    options = MainTableOptions(published=True)
    seconds = timer.time_call(lambda: write_report(runs, "python", main_table=options))
    yield ComparisonRow("The same, Python", seconds, "a report for each", baseline)


CASES = {"one": compare_one_tracker, "many": compare_many_trackers, "main-table": compare_main_table}
