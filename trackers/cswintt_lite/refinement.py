"""The tracking loop's requests to the refiner, and the state for frames that skip the search."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cswin.sequences.boxes import Box, Frame, box_center, cxcywh_to_xywh, xyxy_to_xywh
from cswin.trackers.components.crops import CropRegion, compute_square_side
from cswin.trackers.components.redetection import Point
from cswin.trackers.cswintt_lite.settings import Settings
from cswin.trackers.inference import InferenceCoroutine, InferenceRequest, NamedArrays
from cswin.trackers.interface import Estimate

CONTEXT = 0.5  # context margin, so that an elongated box fits in the crop


def encode_refiner_template(frame: Frame, box: Box, settings: Settings) -> InferenceCoroutine[NamedArrays]:
    """Return the refiner's keys and values for the target at `box` in `frame`."""
    refiner, side = settings.refiner, settings.loop.refiner_factor * compute_square_side(box[2:], CONTEXT)
    region = CropRegion(box_center(box), side * refiner.template_size / refiner.search_size)
    crop, size = region.crop(frame, refiner.template_size), (box[2:] / side).astype(np.float32)
    return (yield InferenceRequest("refiner_template", {"crop": crop, "size": size}))


def refine_box(
    frame: Frame, center: Point, size: Point, templates: Sequence[NamedArrays], settings: Settings
) -> InferenceCoroutine[list[Estimate]]:
    """Return a box and its predicted IoU for each template, given a rough `center` and `size` in pixels."""
    region = CropRegion(center, settings.loop.refiner_factor * compute_square_side(size, CONTEXT))
    crop = region.crop(frame, settings.refiner.search_size)
    estimates = []
    for template in templates:
        outputs = yield InferenceRequest("refine", {"crop": crop, **template})
        box = region.to_frame_coordinates(xyxy_to_xywh(outputs["box"].astype(np.float64) + 0.5))
        box[2:] = np.maximum(box[2:], 1)
        estimates.append(Estimate(box, 1 / (1 + float(np.exp(-outputs["quality"][0])))))
    return estimates


class SearchSkipState(NamedTuple):
    """Permits refiner-only updates after a search in which the target was slow and both scores were high."""

    remaining_skips: int  # frames that may still go without a search
    velocity: Point  # pixels per frame
    search_estimate: Estimate  # the final estimate of the last search
    refiner_estimate: Estimate  # the refiner's estimate in that frame

    def apply_search_offset(self, refined: Estimate) -> Estimate:
        """Apply the last search's offset from its refiner estimate to `refined`, which avoids jitter."""
        shift = box_center(self.search_estimate.box) - box_center(self.refiner_estimate.box)
        size = refined.box[2:] * self.search_estimate.box[2:] / self.refiner_estimate.box[2:]
        return Estimate(cxcywh_to_xywh(box_center(refined.box) + shift, size), self.search_estimate.score)
