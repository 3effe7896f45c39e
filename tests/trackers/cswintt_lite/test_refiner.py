from itertools import islice

import numpy as np
import pytest

from cswin.sequences.boxes import box_center, box_iou, cxcywh_to_xywh
from cswin.sequences.errors import WrongCall
from cswin.sequences.suites import load_suite
from cswin.sequences.synthetic import generate_clip
from cswin.trackers.cswintt_lite.refinement import encode_refiner_template, refine_box
from cswin.trackers.cswintt_lite.settings import RefinerSettings
from cswin.trackers.engines.openvino.calibration import RecordingEngine
from cswin.trackers.inference import run_batched
from cswin.trackers.spec import TrackerSpec


def start_recorded_tracker(frame, box, **loop):
    """A tracker, and the calls that it makes from now on, by graph."""
    tracker = TrackerSpec(threads=1, overrides={"loop": loop}).load_factory()()
    tracker.start(frame, box)
    tracker.engine = RecordingEngine(tracker.engine)
    return tracker, tracker.engine.samples


def test_refiner_improves_jittered_boxes_on_real_video(shared_directory):
    tracker, random, overlaps = TrackerSpec(threads=1).load_factory()(), np.random.default_rng(0), []
    for sequence in load_suite(str(shared_directory / "data/dev")).sequences[::3]:
        first, *_, frame = islice(sequence.read_frames(), 5)
        ground_truth = sequence.ground_truth[4]
        [template] = run_batched(
            tracker.engine, [encode_refiner_template(first, sequence.ground_truth[0], tracker.settings)]
        )
        for shift, stretch in random.normal(0, [[0.1], [0.25]], (5, 2, 2)):
            jittered = cxcywh_to_xywh(
                box_center(ground_truth) + shift * ground_truth[2:], ground_truth[2:] * np.exp(stretch)
            )
            coroutine = refine_box(frame, box_center(jittered), jittered[2:], [template], tracker.settings)
            [[refined]] = run_batched(tracker.engine, [coroutine])
            overlaps.append([box_iou(jittered, ground_truth), box_iou(refined.box, ground_truth)])
    before, after = np.mean(overlaps, 0)
    assert after > before + 0.15


@pytest.mark.parametrize(
    ("loop", "searches", "refinements"), [({}, 2, 6), ({"glances": 0}, 6, 6), ({"refiner_share": 0}, 6, 0)]
)
def test_static_target_skips_searches(loop, searches, refinements):
    frame, box = next(generate_clip(frame_count=1, seed=2))
    tracker, calls = start_recorded_tracker(frame, box, **loop)
    assert all(box_iou(tracker.update(frame).box, box) > 0.7 for _ in range(6))
    assert (len(calls["step"]), len(calls["refine"])) == (searches, refinements)


@pytest.mark.parametrize("sides", [0.3, 0.6, 1.0])
def test_jump_ends_search_skipping(sides):
    frame, box = next(generate_clip(frame_count=1, seed=2))
    tracker, calls = start_recorded_tracker(frame, box)
    tracker.update(frame)
    assert tracker.skip_state.remaining_skips
    jump = round(sides * box[2]) * (1 if box_center(box)[0] < frame.shape[1] / 2 else -1)
    assert box_iou(tracker.update(np.roll(frame, jump, 1)).box, box + np.array([jump, 0, 0, 0])) > 0.7
    assert len(calls["step"]) > 1


def test_settings_reject_size_not_multiple_of_16():
    with pytest.raises(WrongCall, match="multiple of 16, got 120"):
        RefinerSettings(search_size=120)
