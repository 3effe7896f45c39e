import json
import pickle

import numpy as np
import pytest

from cswin.sequences.errors import CswinError
from cswin.training.datasets.image_cache import ImageCache
from cswin.training.datasets.splits import load_training_data
from cswin.training.recipe import Recipe

BOXES = np.array([[10 + 25 * frame, 20 + 10 * frame, 24, 30] for frame in range(4)], float)
ABSENT_INDEX = 2  # the frame that layouts with visibility labels mark as absent


@pytest.fixture
def layouts(write_box_image, write_sequence, encode_video):
    """Writers by layout. Each writes two training tracks, and returns the number of boxes to skip."""

    def write_lasot(root):
        for name in ("airplane-1", "airplane-2", "bear-1"):  # the first is in the test split
            directory = write_sequence(root / name.partition("-")[0] / name, BOXES, "img/{:08}.jpg")
            (directory / "full_occlusion.txt").write_text("0,0,1,0")
            (directory / "out_of_view.txt").write_text("0,0,0,0")
        return 2

    def write_got10k(root):
        for name in ("train/GOT-10k_Train_000001", "train/GOT-10k_Train_000002", "val/GOT-10k_Val_000001"):
            (write_sequence(root / name, BOXES) / "cover.label").write_text("8\n8\n0\n8\n")
        return 2

    def write_trackingnet(root):
        for chunk in ("TRAIN_0", "TRAIN_11", "TEST"):
            for number, box in enumerate(BOXES):
                write_box_image(root / chunk / "frames/-a_0" / f"{number}.jpg", box)
            (root / chunk / "anno").mkdir()
            np.savetxt(root / chunk / "anno/-a_0.txt", BOXES, "%.2f", ", ")
        return 0

    def write_coco(root):
        (root / "annotations").mkdir(parents=True)
        for split in ("train2017", "val2017"):
            images = [{"id": 7 + n, "file_name": f"{n}.jpg"} for n in range(4)]
            annotations = [{"image_id": 7 + n, "bbox": list(BOXES[n]), "iscrowd": n == 3} for n in range(4)]
            annotations[ABSENT_INDEX]["bbox"] = [5, 5, 0, 9]
            for image, box in zip(images, BOXES, strict=True):
                write_box_image(root / split / image["file_name"], box)
            content = json.dumps({"images": images, "annotations": annotations})
            (root / f"annotations/instances_{split}.json").write_text(content)
        return 1

    def write_directories(root):
        write_sequence(root / "png-clip", BOXES, "img/frame{}.png")
        frames = [np.zeros((120, 160, 3), np.uint8) for _ in BOXES]
        for frame, (x, y, width, height) in zip(frames, BOXES.astype(int), strict=True):
            frame[y : y + height, x : x + width] = 255
        (root / "mp4-clip").mkdir()
        encode_video(root / "mp4-clip/clip.mp4", frames)
        np.savetxt(root / "mp4-clip/groundtruth.txt", BOXES, "%g", "\t")
        return 0

    def write_mot(root):
        frames = [np.zeros((120, 160, 3), np.uint8) for _ in range(5)]
        rows = ["1,1,1,1,50,50,1,1,0.1"]  # occluded
        for number, (x, y, width, height) in enumerate(BOXES.astype(int), 2):
            frames[number - 1][y : y + height, x : x + width] = 255
            write_box_image(root / f"images/img1/{number:06}.jpg", BOXES[number - 2])
            rows += [f"{number},1,{x + 1},{y + 1},{width},{height},1,1,1", f"{number},2,9,9,50,50,0,7,1"]
        write_box_image(root / "images/img1/000001.jpg", BOXES[3])
        for name in ("images", "video"):
            (root / name / "gt").mkdir(parents=True)
            (root / name / "gt/gt.txt").write_text("\n".join(reversed(rows)))
        encode_video(root / "video/video.mp4", frames)
        return 2

    writers = (write_lasot, write_got10k, write_trackingnet, write_coco, write_directories, write_mot)
    return {write.__name__.removeprefix("write_"): write for write in writers}


@pytest.mark.parametrize("layout", ["lasot", "got10k", "trackingnet", "coco", "directories", "mot"])
def test_layout_pairs_boxes_with_images(layout, layouts, tmp_path):
    skipped_count = layouts[layout](tmp_path / layout)
    [dataset] = load_training_data([tmp_path / layout], [], 0).datasets
    assert (dataset.name, len(dataset.training_tracks)) == (layout, 2)
    assert dataset.skipped_box_count == skipped_count
    # Loader processes receive the cache by pickle, except on Linux.
    image_cache = pickle.loads(pickle.dumps(ImageCache(dataset.all_tracks, tmp_path / "cache")))
    for track in dataset.all_tracks:
        assert len(track.images) == len(track.boxes) == {"coco": 1, "mot": 5}.get(layout, len(BOXES))
        for frame in np.flatnonzero(np.isfinite(track.boxes[:, 0])):
            rows, columns = np.nonzero(image_cache.read_image(track.images[frame])[..., 1] > 128)
            drawn_box = [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]
            assert drawn_box == track.boxes[frame].tolist()


def test_all_layouts_train_together(layouts, run_cswin, tmp_path):
    for name, write in layouts.items():
        write(tmp_path / "sets" / name)
    result = json.loads(run_cswin("train", "tiny.toml", "--data", "sets", "--json").stdout)
    assert {dataset["name"]: dataset["tracks"] for dataset in result["data"]} == dict.fromkeys(layouts, 2)


def test_mixture_follows_recipe_weights(layouts, tmp_path):
    for name in ("coco", "directories", "lasot"):
        layouts[name](tmp_path / name)
    data = load_training_data([tmp_path], [], 0)
    assert data.get_training_mixture(Recipe()).weights == pytest.approx([1 / 3] * 3)
    assert data.get_training_mixture(Recipe(stills=0.8)).weights == pytest.approx([0.8, 0.1, 0.1])
    weighted = Recipe(stills=0.6, dataset_weights={data.datasets[1].name: 3, "absent": 9})
    assert data.get_training_mixture(weighted).weights == pytest.approx([0.6, 0.3, 0.1])


@pytest.mark.parametrize(("layout", "split"), [("got10k", "val"), ("trackingnet", "TEST")])
def test_scored_split_is_rejected(layout, split, layouts, tmp_path):
    layouts[layout](tmp_path)
    with pytest.raises(CswinError, match="found nothing to train on"):
        load_training_data([tmp_path / split], [], 0)


def test_invalid_boxes_are_skipped_and_counted(run_cswin, write_sequence, tmp_path):
    invalid = [[np.nan] * 4, [0, 0, 0, 0], [5, 5, -3, 9], [5, 5, np.inf, 9]]
    write_sequence(tmp_path / "own/some", [*invalid, *BOXES])
    write_sequence(tmp_path / "own/none", invalid)
    result = run_cswin("train", "tiny.toml", "--data", "own")
    assert "own: 1 tracks (0 held out), 4 boxes; skipped 8 hidden, empty or invalid" in result.stderr

    rejected = run_cswin("train", "tiny.toml", "--data", "own/none", "--out", "rejected", status=1)
    assert "none has no valid box: all 4" in rejected.stderr
    assert not (tmp_path / "rejected").exists()


@pytest.mark.parametrize("failure", ["missing", "corrupt"])
@pytest.mark.parametrize("layout", ["lasot", "coco", "directories"])
def test_error_names_missing_or_corrupt_image(layout, failure, layouts, run_cswin, tmp_path):
    layouts[layout](tmp_path / "set")
    name = {"lasot": "bear/bear-1/img/00000002.jpg", "coco": "train2017/1.jpg"}
    image = tmp_path / "set" / name.get(layout, "png-clip/img/frame2.png")
    image.unlink() if failure == "missing" else image.write_bytes(b"not an image")
    error = run_cswin("train", "tiny.toml", "--data", "set", status=1).stderr.splitlines()[-1]
    is_count_mismatch = (layout, failure) == ("directories", "missing")  # no fixed file names
    assert error.startswith("Error: ") and ("png-clip" if is_count_mismatch else image.name) in error


def test_held_out_tracks_are_not_trained_on(synthetic_clips, write_sequence, tmp_path):
    def get_source_paths(mixture):
        return {track.images[0].path for tracks in mixture.datasets for track in tracks}

    data = load_training_data([synthetic_clips], [], 0.25)
    training, validation = (
        get_source_paths(data.get_training_mixture(Recipe())),
        get_source_paths(data.get_validation_mixture(Recipe())),
    )
    assert (len(training), len(validation), training & validation) == (3, 1, set())

    data = load_training_data([synthetic_clips], [write_sequence(tmp_path / "own", BOXES)], 0.25)
    assert get_source_paths(data.get_training_mixture(Recipe())) == training | validation
    assert get_source_paths(data.get_validation_mixture(Recipe())) == {tmp_path / "own/00000001.jpg"}


def test_exclude_leaves_out_listed_sequences(layouts, tmp_path):
    layouts["got10k"](tmp_path / "data")
    exclude = tmp_path / "prohibited.txt"
    exclude.write_text("GOT-10k_Train_000001\r\nGOT-10k_Train_009999\r\n", "utf-8-sig")
    [track] = load_training_data([tmp_path / "data"], [], 0, exclude).iter_tracks()
    assert track.images[0].path.parent.name == "GOT-10k_Train_000002"
    exclude.write_text("Train_000001")
    with pytest.raises(CswinError, match="names no sequence"):
        load_training_data([tmp_path / "data"], [], 0, exclude)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0,1,5,5,20,20", "frame must be an integer"),
        ("1,1,5,5", "got 4 columns"),
        ("9,1,5,5,20,20", "frame 6"),
    ],
)
def test_mot_reader_rejects_invalid_rows(row, message, layouts, tmp_path):
    layouts["mot"](tmp_path)
    (tmp_path / "images/gt/gt.txt").write_text(row)
    with pytest.raises(CswinError, match=message):
        load_training_data([tmp_path], [], 0)


def test_nested_sequences_are_not_skipped(write_sequence, tmp_path):
    for name in ("single", "multiple/first", "multiple/second"):
        write_sequence(tmp_path / name, BOXES)
    [dataset] = load_training_data([tmp_path], [], 0).datasets
    assert len(dataset.all_tracks) == 3
