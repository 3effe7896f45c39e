"""Results in the forms that their authors publish score the same as plain directories of text files."""

import json
import shutil
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from scipy.io import savemat

from cswin.evaluation.results import ResultDirectory, archives, write_result
from cswin.evaluation.scores import Scores
from cswin.evaluation.scoring import score_results

BOX, DISTANT = [10, 10, 20, 20], [200, 200, 20, 20]
GOOD, POOR = np.array([BOX] * 4), np.array([BOX] * 2 + [DISTANT] * 2)
NAMES = ["Car2", "Car24", "Jogging-1"]
SCORE = ["score", "OTB2015", "--data", "anno", "--sequences", ",".join(NAMES)]


@pytest.fixture
def score_precision(run_cswin):
    for name in NAMES:
        write_result(Path(f"anno/{name}.txt"), GOOD)

    def score(*arguments):
        trackers = json.loads(run_cswin(*SCORE, *arguments, "--json").stdout)["trackers"]
        return {label: metrics["precision"] for label, metrics in trackers.items()}

    return score


def write_tracker(directory, boxes):
    for name in NAMES:
        write_result(Path(directory, f"{name}.txt"), boxes)


def write_mat_tracker(directory, suffix, boxes, **fields):
    Path(directory).mkdir(exist_ok=True)
    runs = np.array([{"res": boxes, "type": "rect", **fields}], dtype=object)
    for name in ("car2", "Car24", "jogging_1"):
        savemat(f"{directory}/{name}{suffix}.mat", {"results": runs, "seq": "unrelated"})


@pytest.mark.parametrize("as_zip", [False, True])
@pytest.mark.parametrize(
    ("good", "poor", "labels"),
    [
        ("A", "B", ["A", "B"]),
        ("raw/A_tracking_result", "raw/B_tracking_result", ["A", "B"]),
        ("OTB100/A", "OTB100/B", ["A", "B"]),
        ("A/otb", "B/otb", ["A-otb", "B-otb"]),
        ("A/OTB-100", "B/otb2015", ["A", "B"]),
        ("dimp/default", "atom/default", ["dimp-default", "atom-default"]),
    ],
)
def test_parent_directory_gives_each_tracker(score_precision, good, poor, labels, as_zip):
    write_tracker(f"all/{good}", GOOD)
    write_tracker(f"all/{poor}", POOR)
    path = shutil.make_archive("archive", "zip", ".", "all") if as_zip else "all"
    assert score_precision(path) == dict(zip(labels, [1, 0.5], strict=True))


def test_results_of_another_benchmark_are_not_scored(score_precision):
    write_tracker("A/OTB100", GOOD)
    write_tracker("A/DTB70", POOR)
    assert score_precision("A") == {"A": 1}


def test_parent_directory_names_skipped_and_incomplete_trackers(score_precision, run_cswin, caplog):
    write_tracker("all/A", GOOD)
    Path("all/plots").mkdir()
    assert score_precision("all") == {"A": 1}
    assert "no result for otb100: plots" in caplog.text
    write_result(Path("all/B/Car2.txt"), GOOD)
    assert "all/B has no usable result for 2 of 3" in run_cswin(*SCORE, "all", status=1).stderr


def test_label_renames_one_tracker(score_precision, run_cswin):
    write_tracker("x/lr=0.1", GOOD)
    write_tracker("y/lr=0.1", POOR)
    assert score_precision("x/lr=0.1", "Other (2024)=y/lr=0.1") == {"lr=0.1": 1, "Other (2024)": 0.5}
    assert score_precision("Nested=y") == {"Nested": 0.5}
    assert "LABEL=PATH" in run_cswin(*SCORE, "x", "y", status=2).stderr
    assert "LABEL=PATH" in run_cswin(*SCORE, "=x", status=2).stderr
    shutil.move("y", "x")
    assert "holds 2" in run_cswin(*SCORE, "Both=x", status=2).stderr


def test_zip_results_reopen_from_stored_scores(score_precision):
    write_tracker("text", POOR)
    Path("downloads").mkdir()
    with ZipFile("downloads/ATOM.zip", "w") as archive:
        archive.writestr("__MACOSX/._Car2.txt", b"\0\5")
        for name in NAMES:
            archive.write(f"text/{name}.txt", f"OTB100\\{name}.txt")
    assert (
        score_precision("downloads") == score_precision("downloads/ATOM.zip", "--out", "run") == {"ATOM": 0.5}
    )
    scores = Scores.load(Path("run"))
    suite, path = scores.load_suite(), Path(scores.trackers["ATOM"].results)
    assert path == Path("downloads/ATOM.zip/OTB100").absolute()
    [result] = ResultDirectory(path, suite).read_results(suite.sequences[0], "one-pass")
    assert result.boxes.tolist() == POOR.tolist()
    assert score_results(suite, {"t": Path("downloads/ATOM.zip")}).trackers["t"].metrics["precision"] == 0.5


def test_invalid_archives_are_named(score_precision, run_cswin, monkeypatch):
    write_tracker("text", GOOD)
    path = Path(shutil.make_archive("whole", "zip", "text"))
    Path("cut.zip").write_bytes(path.read_bytes()[:100])
    assert "cannot extract" in run_cswin(*SCORE, "cut.zip", status=1).stderr
    assert "does not exist" in run_cswin(*SCORE, "missing.zip", status=1).stderr
    assert "a directory or a zip archive" in run_cswin(*SCORE, "text/Car2.txt", status=1).stderr
    monkeypatch.setattr(archives, "MAX_MEMBER_COUNT", 2)
    assert "exceeds the limit" in run_cswin(*SCORE, path, status=1).stderr


def test_mat_label_does_not_repeat_directory_name(score_precision):
    Path("results").mkdir()
    write_mat_tracker("results/ECO", "_ECO", GOOD)
    write_tracker("results/ATOM", POOR)
    assert score_precision("results") == {"ECO": 1, "ATOM": 0.5}


def test_mat_directory_gives_each_tracker(score_precision, run_cswin):
    write_mat_tracker("OPE", "_ECO", GOOD)
    write_mat_tracker("OPE", "_ECO_HC", POOR.astype(np.uint8))
    write_mat_tracker("unnamed", "", POOR)
    assert score_precision("OPE", "unnamed") == {"ECO": 1, "ECO_HC": 0.5, "unnamed": 0.5}
    assert score_precision(shutil.make_archive("OPE", "zip", "OPE")) == {"ECO": 1, "ECO_HC": 0.5}
    assert score_precision(*Path("OPE").glob("*_HC.mat"), "Mine=OPE/*_ECO.mat") == {"ECO_HC": 0.5, "Mine": 1}
    Path("OPE/Car24_ECO.mat").unlink()
    assert "Car24_ECO.mat is missing" in run_cswin(*SCORE, "OPE", status=1).stderr


@pytest.mark.parametrize(
    ("boxes", "fields", "message"),
    [
        (GOOD, {"type": "ivtAff"}, "got 'ivtAff'"),
        (GOOD, {"shiftType": "left"}, "SRE"),
        (GOOD[:, :2], {}, "rows of x, y, w, h"),
        (GOOD[:3], {}, "3 rows for 4 frames"),
        (None, {}, "not a MAT-file"),
    ],
)
def test_invalid_mat_file_is_named(score_precision, run_cswin, boxes, fields, message):
    write_mat_tracker("OPE", "_KCF", GOOD if boxes is None else boxes, **fields)
    if boxes is None:
        Path("OPE/car2_KCF.mat").write_text("10,10,20,20\n")
    error = run_cswin(*SCORE, "OPE", status=1).stderr
    assert "car2_KCF.mat" in error and message in error


def test_mat_file_with_tre_runs_gives_first_run(score_precision):
    write_mat_tracker("TRE", "_KCF", GOOD)
    runs = np.array([{"res": boxes, "type": "rect"} for boxes in (GOOD, POOR[1:])], dtype=object)
    savemat("TRE/car2_KCF.mat", {"results": runs})
    assert score_precision("TRE") == {"KCF": 1}


def test_track_output_scores_like_eval(run_cswin, write_sequence, synthetic_clip):
    frames, ground_truth = synthetic_clip
    box = ",".join(map(str, ground_truth[0].round()))
    for name in ("a", "b"):
        write_sequence(Path("clips", name), ground_truth[:6].round(), frames)
        run_cswin(
            "track", f"clips/{name}", "--box", box, "--tracker", "kcf", "--no-video", "--out", f"out/{name}"
        )
    run_cswin("eval", "clips", "--tracker", "kcf", "--workers", 1, "--out", "run")

    def score(*arguments):
        [metrics] = json.loads(run_cswin("score", *arguments, "--json").stdout)["trackers"].values()
        return {name: value for name, value in metrics.items() if name != "fps"}

    expected = score("clips", "run/kcf")
    assert (
        score("clips", "out") == score("clips/a", "out/a") == score("clips/a", "out/a/boxes.csv") == expected
    )
    assert score("clips", "out", "--rule", "long-term")["f_score"] > 0
    assert "--sequences" in run_cswin("score", "clips", "out/a", status=1).stderr

    for name, boxes in (("two", ["1,1,20,20", box]), ("twins", [box, box])):
        options = [f"--box={text}" for text in boxes]
        run_cswin("track", "clips/a", *options, "--tracker", "kcf", "--no-video", "--out", name)
    assert score("clips/a", "two") == expected
    assert "of which 2 start" in run_cswin("score", "clips/a", "twins", status=1).stderr

    path = Path("out/a/boxes.csv")
    header, _, *rows = path.read_text().splitlines(keepends=True)
    path.write_text("".join([header, *rows]))
    assert "from frame 1 to 5" in run_cswin("score", "clips", "out", status=1).stderr
    path.write_text("frame,object,x,y,w,h\n0,a,1,1,5,5\n0,b,1,1,5,5\n")
    assert "2 objects, of which 0 start" in run_cswin("score", "clips", "out", status=1).stderr
