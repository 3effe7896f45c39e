"""Reading trajectories from boxes.csv, keyframe files and result files."""

import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cswin.core.spreadsheet import format_csv_cell
from cswin.sequences.annotations.trajectories import read_trajectories
from cswin.sequences.errors import CswinError

NAN = float("nan")


def read_text_as_trajectories(directory, text, filename="boxes.csv", **options):
    (directory / filename).write_text(text, encoding="utf-8")
    return read_trajectories(directory / filename, **options)


def test_read_trajectories_groups_and_sorts_sparse_rows(tmp_path):
    (tmp_path / "boxes.csv").write_text(
        "frame,time,object,x,y,w,h,score,visible\n"
        "9,0.3,car,5,6,7,8,0.1,0\n4,0.1,1,1,1,2,2,0.8,1\n3,0.1,car,1,2,3,4,0.9,1\n12,0.4,car,,,,,,\n"
    )
    car, unnamed = read_trajectories(tmp_path)
    assert (car.name, unnamed.name) == ("car", "1")
    assert car.frame_indices.tolist() == [3, 9, 12]
    assert car.visible.tolist() == [True, False, False]
    np.testing.assert_array_equal(car.boxes, [[1, 2, 3, 4], [5, 6, 7, 8], [NAN] * 4])
    np.testing.assert_array_equal(car.scores, [0.9, 0.1, NAN])
    assert np.flatnonzero(np.isfinite(car.to_dense_boxes(10)[:, 0])).tolist() == [3]
    assert np.flatnonzero(np.isfinite(car.to_dense_boxes(10, visible_only=False)[:, 0])).tolist() == [3, 9]


@pytest.mark.parametrize(
    "text",
    [
        "frame,x,y,w,h\n652,1.5,2,3,4\n",
        "frame,x,y,w,h\n1:05.2,1.5,2,3,4\n",
        "time,x,y,w,h\n65.2,1.5,2,3,4\n",
        "frame x y w h\n65.2s  1.5 2 3 4\n",
        "```csv\nframe,x,y,w,h\n,px,px,px,px\n652,1.5,2,3,4\n```\n",
        "My keyframes\n\nFrame;Left;Top;Width;Height;Visible\n# first\n652;1,5;2;3;4;TRUE\n;;;;;\n",
    ],
)
def test_read_trajectories_accepts_hand_written_keyframes(tmp_path, text):
    (trajectory,) = read_text_as_trajectories(tmp_path, text, time_to_frame=lambda time: round(10 * time))
    assert (trajectory.name, trajectory.frame_indices.tolist()) == ("0", [652])
    assert (trajectory.boxes.tolist(), trajectory.visible.tolist()) == ([[1.5, 2, 3, 4]], [True])


def test_read_trajectories_reads_result_file(tmp_path):
    (trajectory,) = read_text_as_trajectories(tmp_path, "1,2,3,4\nnan,nan,nan,nan\n5,6,7,8\n", "kcf.txt")
    assert (trajectory.name, trajectory.frame_indices.tolist()) == ("kcf", [0, 1, 2])
    assert trajectory.visible.tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("", "contains no boxes"),
        ("1.5,a,1,2,3,4", "line 2: frame must be an index"),
        ("-1,a,1,2,3,4", "line 2: frame must be an index"),
        ("0:01,a,1,2,3,4", "got the time '0:01'"),
        ("0,a,1,2,3", "expected the header's 6 columns, got 5"),
        ("0,a,1,2,,4", "must all be numbers"),
        ("0,a,1,2,-3,4", "must not be negative"),
        ("0,,1,2,3,4", "'object' is empty"),
        ("0,a,1,2,3,4\n0,a,2,2,3,4", "'a' has different rows for frame index 0"),
    ],
)
def test_read_trajectories_rejects_invalid_row(tmp_path, rows, message):
    with pytest.raises(CswinError, match=message):
        read_text_as_trajectories(tmp_path, f"frame,object,x,y,w,h\n{rows}\n")


@given(st.text("=+-@'\",;#\t\n a1é", min_size=1).map(str.strip).filter(bool))
def test_object_name_round_trips_through_csv(name):
    cell = format_csv_cell(name)
    assert cell.lstrip('"')[:1] not in list("=+-@") or name.startswith('"')
    with tempfile.TemporaryDirectory() as directory:
        (trajectory,) = read_text_as_trajectories(
            Path(directory), f"object,frame,x,y,w,h\n{cell},0,1,2,3,4\n"
        )
    assert trajectory.name == name


@pytest.mark.parametrize("header", ["", "frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z\n"])
def test_read_trajectories_converts_mot_origin_and_marks_exits(tmp_path, header):
    rows = [(1, 7), (2, 7), (5, 7), (8, 7), (9, 7), (1, 3)]
    text = header + "".join(f"{frame},{id_},11,21,30,40,0.5,-1,-1,-1\n" for frame, id_ in rows)
    keyframe, track = read_text_as_trajectories(tmp_path, text, "result.txt")
    assert (keyframe.name, keyframe.frame_indices.tolist()) == ("3", [0])
    assert (keyframe.boxes.tolist(), keyframe.scores.tolist()) == ([[10, 20, 30, 40]], [0.5])
    assert track.frame_indices.tolist() == [0, 1, 2, 4, 7, 8]
    assert track.visible.tolist() == [True, True, False, True, True, True]


def test_read_trajectories_applies_mot_ignore_flag_and_visibility(tmp_path):
    text = "1,1,1,1,5,5,1,1,0.4\n2,1,1,1,5,5,1,1,0\n1,2,1,1,5,5,0,7,1\n"
    (trajectory,) = read_text_as_trajectories(tmp_path, text, "gt.txt")
    assert trajectory.visible.tolist() == [True, False]


def test_read_trajectories_reads_eight_columns_as_vot_polygon(tmp_path):
    (trajectory,) = read_text_as_trajectories(tmp_path, "10,20,40,20,40,60,10,60\n", "groundtruth.txt")
    assert trajectory.boxes.tolist() == [[10, 20, 30, 40]]


CVAT_XML = """<?xml version="1.0" encoding="utf-8"?>
<annotations><version>1.1</version>
  <track id="0" label="car">
    <box frame="0" keyframe="1" outside="0" xtl="10" ytl="20" xbr="40" ybr="60"/>
    <box frame="1" keyframe="0" outside="0" xtl="11" ytl="20" xbr="41" ybr="60"/>
    <box frame="2" keyframe="1" outside="1" xtl="12" ytl="20" xbr="42" ybr="60"/>
  </track>
  <track id="1" label="car"><box frame="4" xtl="0" ytl="10" xbr="40" ybr="30" rotation="90"/></track>
  <track id="2" label="dog"><box frame="4" xtl="0" ytl="0" xbr="1" ybr="1"/></track>
  <track id="3" label="road"><polygon frame="0" points="0,0;1,1;2,0"/></track>
  <image id="6"><box label="cat" xtl="1" ytl="2" xbr="4" ybr="6"/></image>
</annotations>
"""


def test_read_trajectories_reads_cvat_archive(tmp_path, caplog):
    with zipfile.ZipFile(tmp_path / "task.zip", "w") as archive:
        archive.writestr("annotations.xml", CVAT_XML)
    first, rotated, dog, cat = read_trajectories(tmp_path / "task.zip")
    assert [first.name, rotated.name, dog.name, cat.name] == ["car-0", "car-1", "dog", "cat"]
    assert first.visible.tolist() == [True, True, False]
    np.testing.assert_allclose(rotated.boxes, [[10, 0, 20, 40]], atol=1e-9)
    assert (cat.frame_indices.tolist(), cat.boxes.tolist()) == ([6], [[1, 2, 3, 4]])
    assert "not boxes: polygon" in caplog.text
    assert read_trajectories(tmp_path / "task.zip", keyframes_only=True)[0].frame_indices.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "0,0,10,20,30,40\n",
            "frame must be an integer from 1 to 100,000,000, got 0; any other table needs a header",
        ),
        ("1,-1,10,20,30,40,0.9\n", "id must be an integer from 0 to 100,000,000, got -1"),
        ("1,1,nan,20,30,40\n", "frame 1 is not finite"),
        ("1,1,1,1,5,5,0,1,1\n", "contains no boxes"),
        ("", "contains no boxes"),
        ('{"images": []}', "JSON cannot be read"),
        (CVAT_XML[:200], "invalid XML"),
        ("<annotation/>", "got <annotation>"),
        (CVAT_XML.replace('xtl="10"', 'xtl="ten"'), "frame 0 needs numeric"),
        (CVAT_XML.replace('xtl="10"', 'xtl="50"'), "xtl <= xbr"),
        (CVAT_XML.replace('frame="1"', 'frame="-1"'), "got '-1'"),
        (CVAT_XML.replace("<track id", "<track task_id"), "several CVAT tasks"),
    ],
    ids=lambda value: value[:20],
)
def test_read_trajectories_rejects_invalid_file(tmp_path, text, message):
    with pytest.raises(CswinError, match=message):
        read_text_as_trajectories(tmp_path, text, "boxes.txt")


def test_read_trajectories_merges_names_that_look_identical(tmp_path):
    text = "frame,object,x,y,w,h\n0,red car,1,2,3,4\n1,red\N{NO-BREAK SPACE}car,1,2,3,4\n"
    (trajectory,) = read_text_as_trajectories(tmp_path, text)
    assert (trajectory.name, len(trajectory)) == ("red car", 2)


def test_read_trajectories_rejects_corrupt_archive(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "task.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("annotations.xml", CVAT_XML)
    data = path.read_bytes()
    path.write_bytes(data[:45] + b"\xff" * 8 + data[53:])  # the start of the compressed stream
    with pytest.raises(CswinError, match=r"task\.zip: cannot extract annotations\.xml"):
        read_trajectories(path)
