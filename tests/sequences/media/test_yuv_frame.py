import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cswin.sequences.frames import open_footage
from cswin.sequences.media.drawing import (
    BOX_COLORS,
    BoxOverlay,
    draw_overlays,
    format_box_label,
    format_frame_caption,
)
from cswin.sequences.media.video_writer import VideoWriter
from cswin.sequences.media.yuv_frame import YuvFrame
from cswin.trackers.components.crops import CropRegion
from cswin.trackers.spec import TrackerSpec
from cswin.trackers.tracker_input import get_tracker_input

COLOR_TAGS = [(1, 1), (1, 2), (2, 1), (6, 2), (9, 1)]  # colorspace, color range


def create_noise_frame(width=70, height=50, colorspace=1, color_range=1):
    """Return a YuvFrame, and FFmpeg's conversion of the whole frame."""
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    frame = av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(format="yuv420p")
    frame.colorspace, frame.color_range = colorspace, color_range
    return YuvFrame.from_video_frame(frame), frame.to_ndarray(format="rgb24", threads=1)


@given(st.integers(8, 40), st.integers(1, 30), st.sampled_from(COLOR_TAGS), st.slices(60), st.slices(80))
def test_partial_conversion_matches_whole_frame(half_width, half_height, tags, rows, columns):
    frame, expected = create_noise_frame(2 * half_width, 2 * half_height, *tags)
    assert frame.shape == expected.shape
    assert np.array_equal(frame[rows, columns], expected[rows, columns])
    assert np.array_equal(frame, expected)


@given(st.floats(-60, 130), st.floats(-60, 110), st.floats(0.5, 150))
def test_crop_of_yuv_frame_matches_crop_of_rgb(x, y, side):
    frame, rgb = create_noise_frame()
    frame.convert_rows(0, 0)[:] = 0  # a reused allocation could hold the right pixels by chance
    region = CropRegion(np.array([x, y]), side)
    assert np.array_equal(region.crop(frame, 16), region.crop(rgb, 16))


def test_crop_converts_only_nearby_rows():
    frame, _ = create_noise_frame()
    rgb = frame.convert_rows(0, 0)
    rgb[:] = 0
    CropRegion(np.array([30.0, 25.0]), 10).crop(frame, 16)
    assert rgb[20:30].any() and not rgb[:14].any() and not rgb[36:].any()


@pytest.mark.parametrize("name", ["kcf", "cswintt-lite"])
def test_tracker_gives_same_boxes_on_native_frames(tmp_path, synthetic_clip, encode_video, name):
    frames, boxes = synthetic_clip
    # The blank frames make the tracker lose the target and search the whole frame.
    source = open_footage(encode_video(tmp_path / "a.mp4", [*frames[:4], *np.zeros_like(frames[:8])]))
    create_tracker = TrackerSpec(name, engine="eager", precision="float32", device="cpu").load_factory()
    results = []
    for first, *others in (source.read_frames(), source.read_native_frames()):
        tracker = create_tracker()
        tracker.start(np.asarray(first.frame), boxes[0].copy())
        results.append([tracker.update(get_tracker_input(tracker, other.frame)).box for other in others])
    assert isinstance(first.frame, YuvFrame)
    assert np.array_equal(*results)


@pytest.mark.parametrize(("colorspace", "color_range"), COLOR_TAGS)
def test_writer_draws_on_copy_in_source_colors(tmp_path, colorspace, color_range):
    planes = (np.full((120, 160), 90, np.uint8), *np.full((2, 60, 80), 100, np.uint8))
    frame = YuvFrame(planes, colorspace, color_range)
    overlays = [BoxOverlay(np.array([40.0, 60, 50, 40]), BOX_COLORS[2], " " * 12)]
    with VideoWriter(tmp_path / "a.mp4", quantizer=5) as writer:
        writer.write(frame, 0, overlays, "frame 0")
        writer.write(np.asarray(frame), 1, overlays, "frame 0")
    assert (planes[0] == 90).all()
    expected = draw_overlays(frame, overlays, "frame 0").astype(int)
    assert tuple(expected[54, 50]) == BOX_COLORS[2]
    for decoded in open_footage(tmp_path / "a.mp4"):
        errors = np.abs(decoded.frame - expected)
        assert errors[54, 50].max() <= 5 and errors[80, 60].max() <= 5 and errors.mean() < 6


def test_labels_of_equal_boxes_do_not_overlap():
    overlays = [BoxOverlay(np.array([40.0, 20, 50, 40]), color, "name") for color in BOX_COLORS[:4]]
    frame = draw_overlays(np.zeros((120, 160, 3), np.uint8), overlays)
    assert all((frame == color).all(-1).sum() > 100 for color in BOX_COLORS[:4])


def test_label_does_not_cover_box_at_top_edge():
    frame, box = np.zeros((120, 160, 3), np.uint8), np.array([60.0, 2, 14, 14])
    labeled, unlabeled = (draw_overlays(frame, [BoxOverlay(box, label=label)]) for label in ("ball", ""))
    assert np.array_equal(labeled[:16], unlabeled[:16]) and not np.array_equal(labeled, unlabeled)


def test_label_formats():
    assert format_box_label("ball", 0.123, False) == "ball 0.12 lost"
    assert format_box_label("ball", float("nan"), True) == "ball"
    assert format_frame_caption(3599, 119.999) == "frame 3599  2:00.00"
