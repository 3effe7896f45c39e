import json
from copy import replace

import numpy as np
import pytest
import torch
from click.testing import CliRunner

from cswin.cli.main import main
from cswin.reports.attention import (
    DEFAULT_COLUMN_COUNT,
    AttentionGrid,
    render_search_region,
    render_side_by_side,
)
from cswin.reports.attention_recorder import AttentionMap, AttentionRecorder
from cswin.sequences.frames import open_footage, read_image
from cswin.sequences.media.video_writer import VideoWriter
from cswin.sequences.synthetic import generate_clip
from cswin.trackers.checkpoints.weights_file import save_weights
from cswin.trackers.cswintt.settings import AttentionSettings
from cswin.trackers.interface import Estimate
from cswin.trackers.presets import PRESETS, build_network
from cswin.trackers.spec import TrackerSpec

BOX = "60,40,30,30"


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory, tiny_cswintt_settings):
    directory = tmp_path_factory.mktemp("attention")
    with VideoWriter(directory / "clip.mp4") as video:
        for frame, _ in generate_clip(frame_count=5, size=(160, 120)):
            video.write(frame)
    torch.manual_seed(0)
    for name, (method, settings) in {
        "cswintt": ("cswintt", tiny_cswintt_settings),
        "pixel": ("cswintt", replace(tiny_cswintt_settings, attention=AttentionSettings((1, 1)))),
        "cswintt-lite": PRESETS["cswintt-lite"][:2],
        "siamfb-lite": PRESETS["siamfb-lite"][:2],
    }.items():
        state = build_network(method, settings).state_dict()
        save_weights(directory / f"{name}.safetensors", method, settings, state, {})
    return directory


def run_attention(input_directory, *arguments, trackers=("cswintt", "pixel")):
    tracker_options = [
        f"--{part}"
        for name in trackers
        for part in (f"tracker={name}", f"weights={input_directory / name}.safetensors")
    ]
    box = [] if "--box" in arguments else ["--box", BOX]
    return CliRunner().invoke(
        main, ["attention", str(input_directory / "clip.mp4"), *box, *tracker_options, *map(str, arguments)]
    )


def test_attention_writes_video_and_figure(input_directory, tmp_path):
    result = run_attention(input_directory, "--out", tmp_path, "--frames", "3,1", "--json")
    assert result.exit_code == 0, result.output
    output = json.loads(result.stdout)
    assert output["frames"] == [1, 3]
    assert [decoded.frame.shape for decoded in open_footage(output["video"])] == [(120, 320, 3)] * 3
    assert read_image(tmp_path / "attention.png").std() > 10
    assert (tmp_path / "attention.pdf").read_bytes().startswith(b"%PDF")
    second_result = run_attention(input_directory, "--out", tmp_path)
    assert second_result.exit_code == 2 and "--overwrite" in second_result.stderr


def test_attention_defaults_to_two_trackers(input_directory, tmp_path):
    result = run_attention(input_directory, "--out", tmp_path, trackers=())
    assert result.exit_code == 0, result.output
    assert [decoded.frame.shape for decoded in open_footage(tmp_path / "attention.mp4")] == [
        (120, 320, 3)
    ] * 4


@pytest.mark.parametrize(
    ("arguments", "trackers", "message"),
    [
        ((), ["siamfb-lite"], "no window attention"),
        (("--tracker", "csrt"), [], "not one of cswin's networks"),
        (("--frames", "0"), ["pixel"], "must be after --start"),
        (("--frames", "3", "--end", "2"), ["pixel"], "not after --end"),
        (("--frames", "3", "--end", "0s"), ["pixel"], "not after --end 0"),
        (("--frames", "x"), ["pixel"], "not a valid integer"),
        (("--start", "4"), ["pixel"], "no frame follows"),
        (("--box", "500,0,9,9"), ["pixel"], "outside"),
    ],
)
def test_attention_rejects_invalid_arguments_without_output(
    input_directory, tmp_path, arguments, trackers, message
):
    result = run_attention(input_directory, "--out", tmp_path, *arguments, trackers=trackers)
    assert result.exit_code and message in result.stderr
    assert not list(tmp_path.iterdir())


def test_attention_reports_frame_past_end_and_keeps_output(input_directory, tmp_path):
    result = run_attention(input_directory, "--out", tmp_path, "--frames", "2,40", trackers=["pixel"])
    assert result.exit_code == 1 and "has no frame 40" in result.stderr
    assert (tmp_path / "attention.png").exists()


@pytest.mark.parametrize("name", ["cswintt", "cswintt-lite"])
def test_recorder_does_not_change_boxes(input_directory, name):
    spec = TrackerSpec(name, input_directory / f"{name}.safetensors", engine="eager", device="cpu")
    recorder, tracker = AttentionRecorder(spec), spec.load_factory()()
    (first, box), *remaining_frames = generate_clip(frame_count=3, size=(160, 120))
    recorder.start(first, box)
    tracker.start(first, box)
    for frame, _ in remaining_frames:
        attention_map = recorder.update(frame)
        np.testing.assert_array_equal(attention_map.estimate.box, tracker.update(frame).box)
        assert attention_map.attention.min() >= 0 and 0 < attention_map.attention.sum() <= 1


def create_single_peak_map():
    """Attention on the token at x 100..120, y 20..40 of the frame, with a NaN box."""
    weights = np.zeros((8, 8), np.float32)
    weights[2, 3] = 0.01
    return AttentionMap(Estimate(np.full(4, np.nan)), np.array([40.0, -20, 160, 160]), weights)


def test_heatmap_peak_matches_token_position():
    def find_peak(image):
        y, x = np.nonzero(image[..., 1] == image[..., 1].max())
        return x.mean() + 0.5, y.mean() + 0.5

    frame = np.zeros((320, 1280, 3), np.uint8)
    np.testing.assert_allclose(
        find_peak(render_search_region(frame, create_single_peak_map())), (140, 100), atol=1
    )
    np.testing.assert_allclose(
        find_peak(render_side_by_side(frame, [create_single_peak_map()], [""])[:, 10:]), (45, 15), atol=1
    )


def test_attention_grid_samples_long_run_in_bounded_memory():
    grid = AttentionGrid([])
    for index in range(5000):
        grid.add_frame(index, None, [])
    assert len(grid.columns) <= 8 * DEFAULT_COLUMN_COUNT
    np.testing.assert_allclose(
        [column.frame_index for column in grid.select_columns()], range(0, 5001, 1000), atol=200
    )
