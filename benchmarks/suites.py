"""`cswin suites`, and its check of a local copy: LaSOT's real annotations, without their images."""

from benchmarks.inputs import extract_published_results
from benchmarks.measure import CSWIN_COMMAND, PYTHON, BenchmarkTimer, ComparisonRow, Rows


def compare_listing(timer: BenchmarkTimer) -> Rows:
    baseline = timer.time_command(PYTHON, "-c", "import numpy", repeat_count=5)
    for argument in ("--help", "suites"):
        seconds = timer.time_command(*CSWIN_COMMAND, argument, repeat_count=5)
        yield ComparisonRow(f"`cswin {argument}`", seconds, "`import numpy`", baseline)
    annotations, results = extract_published_results("lasot", 1)
    seconds, baseline = (
        timer.time_command(*CSWIN_COMMAND, *arguments, "--data", annotations, repeat_count=2)
        for arguments in (["suites", "lasot"], ["score", "lasot", *results])
    )
    yield ComparisonRow("`--data`, 280 sequences", seconds, "`score`, 1 tracker", baseline)


CASES = {"list": compare_listing}
