"""`cswin score` on UAV123's real annotations and published results in other forms, beside the same results
as plain directories under the default rule. The long-term rule gets seeded random confidences."""

from pathlib import Path
from shutil import make_archive

import numpy as np
from scipy.io import savemat

from benchmarks.inputs import extract_published_results
from benchmarks.measure import CSWIN_COMMAND, BenchmarkTimer, ComparisonRow, Rows
from cswin.evaluation.results import ResultDirectory, write_result
from cswin.evaluation.results.discovery import find_trackers
from cswin.evaluation.scoring import score_results
from cswin.sequences.suites import load_suite

SUITE = "uav123"


def write_result_forms(tracker_count: int) -> Path:
    """Write text/, text.zip and mat/ for `tracker_count` trackers, and return the annotations' directory."""
    annotations, directories = extract_published_results(SUITE, tracker_count)
    suite, rng = load_suite(SUITE, annotations), np.random.default_rng(0)
    Path("mat").mkdir(exist_ok=True)
    for directory in directories:
        for sequence in suite.sequences:
            [result] = ResultDirectory(directory, suite).read_results(sequence, "one-pass")
            path = Path("text", directory.name, f"{sequence.name}.txt")
            write_result(path, result.boxes, confidence=rng.random(len(sequence)))
            runs = np.array([{"res": result.boxes, "type": "rect"}], dtype=object)
            savemat(f"mat/{sequence.name}_{directory.name}.mat", {"results": runs}, do_compression=True)
    make_archive("text", "zip", "text")
    return annotations


def write_long_term_suite(annotations: Path) -> Path:
    """Write the annotations in VOT's layout, whose `sequence` files give the frame size."""
    root, sequences = Path("long-term"), load_suite(SUITE, annotations).sequences
    for sequence in sequences:
        (root / sequence.name).mkdir(parents=True, exist_ok=True)
        np.savetxt(root / sequence.name / "groundtruth.txt", sequence.ground_truth, "%g", ",")
        (root / sequence.name / "sequence").write_text("width=1280\nheight=720\n")
    (root / "list.txt").write_text("\n".join(sequence.name for sequence in sequences))
    return root


def time_score(timer: BenchmarkTimer, suite_name: str, data: Path, path: str) -> tuple[float, float]:
    """Return the seconds through the command line, and through Python."""

    def score_in_process() -> None:
        suite = load_suite(suite_name, data)
        score_results(suite, find_trackers([path], suite))

    return (
        timer.time_command(*CSWIN_COMMAND, "score", suite_name, "--data", data, path, repeat_count=2),
        timer.time_call(score_in_process, repeat_count=2),
    )


def compare_forms(timer: BenchmarkTimer) -> Rows:
    for count in timer.select_size((1, 10), (1,)):
        annotations = write_result_forms(count)
        baselines = time_score(timer, SUITE, annotations, "text")
        cases = {
            "A zip archive": (SUITE, annotations, "text.zip"),
            "MAT-files": (SUITE, annotations, "mat"),
            "The long-term rule": ("vot2019-lt", write_long_term_suite(annotations), "text"),
        }
        for name, arguments in cases.items():
            case = f"{name}, {count} {'tracker' if count == 1 else 'trackers'}"
            times = time_score(timer, *arguments)
            for suffix, seconds, baseline in zip(("", ", Python"), times, baselines, strict=True):
                yield ComparisonRow(case + suffix, seconds, "directories", baseline)


CASES = {"forms": compare_forms}
