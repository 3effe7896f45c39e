"""The tracking loop of the lite trackers."""

import cv2
import numpy as np

from cswin.sequences.boxes import Box, Frame, box_center, cxcywh_to_xywh, xywh_to_xyxy, xyxy_to_xywh
from cswin.trackers.components.crops import CropRegion, compute_crop_unit, compute_square_side
from cswin.trackers.components.redetection import Point, Redetector
from cswin.trackers.cswintt_lite.online_filter import FloatArray, OnlineFilter
from cswin.trackers.cswintt_lite.refinement import SearchSkipState, encode_refiner_template, refine_box
from cswin.trackers.cswintt_lite.settings import Settings
from cswin.trackers.inference import Engine, InferenceCoroutine, InferenceRequest, NamedArrays, NetworkTracker
from cswin.trackers.interface import Estimate

FULL_SIZE_RATE_SCORE = 0.8  # below this score, the size rate falls proportionally
FILTER_MIN_SCORE = 0.6  # for a search to update the online filter
FILTER_INTERVAL = 2  # searches per filter update
FILTER_INITIAL_WEIGHT = 5.0  # sample weight of the initial frame, whose box is certain
FILTER_LABEL_SIGMA = 0.3  # in box sides
REFINER_SCORE_WEIGHT = 0.4
# Skipping starts after a search with high scores and little motion, in box sides.
SKIP_MIN_SCORE, SKIP_MAX_MOTION = 0.7, 0.25
# It ends when the refiner's score drops or the velocity changes, in box sides.
SKIP_MAX_SCORE_DROP, SKIP_MAX_MOTION_ERROR = 0.05, 0.15


class Tracker(NetworkTracker):
    """One target's state. docs/lite.md describes the steps of the loop."""

    search_region: Box  # of the latest search
    features: FloatArray  # the backbone's tokens in that search
    refiner_templates: list[NamedArrays]  # the initial one, then the dynamic one if there is one
    skip_state: SearchSkipState | None

    def __init__(self, engine: Engine, settings: Settings) -> None:
        super().__init__(engine)
        self.settings, self.loop = settings, settings.loop
        self.side = settings.map_sizes[-1]
        steps = np.arange(self.side) + 0.5
        self.cells = np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2) / self.side
        distances = np.square((self.cells - 0.5) * self.loop.search_factor).sum(1)
        self.motion_prior = -np.sqrt(distances + 0.1) / self.loop.spread

    def start_coroutine(self, frame: Frame, box: Box) -> InferenceCoroutine[None]:
        self.box = self._clip_to_frame(box, frame)
        self.average_size = self.box[2:]
        self.initial_shape = self.average_size / compute_square_side(self.average_size)
        self.initial_template = self.dynamic_template = yield from self._encode_template(frame)
        self.redetector = Redetector(self.loop.recovery, frame, self.box)
        self.template_age = self.search_count = 0
        self.refiner_templates, self.skip_state = [], None
        if self.settings.refiner.enabled and self.loop.refiner_share:
            self.refiner_templates = [(yield from encode_refiner_template(frame, self.box, self.settings))]
        self.online_filter = OnlineFilter.create_empty(self.settings.backbone.width)
        if self.loop.filter_weight:
            yield from self._localize(frame, box_center(self.box), self.box[2:])
            self._update_filter(FILTER_INITIAL_WEIGHT)

    def update_coroutine(self, frame: Frame) -> InferenceCoroutine[Estimate]:
        self.template_age += 1
        estimate = (yield from self._update_with_refiner(frame)) or (
            yield from self._update_with_search(frame)
        )
        return estimate._replace(visible=estimate.visible and estimate.score >= self.loop.visible_above)

    def _update_with_refiner(self, frame: Frame) -> InferenceCoroutine[Estimate | None]:
        """Update with the refiner only. Return None if skipping is not permitted or its checks fail."""
        skip_state, self.skip_state = self.skip_state, None
        if not (skip_state and skip_state.remaining_skips):
            return None
        center, size = box_center(self.box), self.box[2:]
        [refined] = yield from refine_box(
            frame, center + skip_state.velocity, size, self.refiner_templates[:1], self.settings
        )
        estimate = skip_state.apply_search_offset(refined)
        velocity = box_center(estimate.box) - center
        if (
            refined.score < skip_state.refiner_estimate.score - SKIP_MAX_SCORE_DROP
            or np.abs((velocity - skip_state.velocity) / size).max() > SKIP_MAX_MOTION_ERROR
        ):
            return None
        self.skip_state = skip_state._replace(
            remaining_skips=skip_state.remaining_skips - 1, velocity=velocity
        )
        self.box = self._clip_to_frame(cxcywh_to_xywh(center + velocity, self._smooth_size(estimate)), frame)
        self.average_size = _interpolate_size(self.average_size, self.box[2:], self.loop.usual_rate)
        return estimate._replace(box=self.box)

    def _update_with_search(self, frame: Frame) -> InferenceCoroutine[Estimate]:
        loop, center, size = self.loop, box_center(self.box), self.box[2:]
        local = yield from self._localize(frame, center, size)
        if np.abs(box_center(local.box) - center).max() > loop.look_again * compute_square_side(size):
            local = yield from self._localize(frame, box_center(local.box), size)
        estimate = yield from self.redetector.redetect_if_lost(
            frame, local, self.average_size, lambda center: self._localize(frame, center, self.average_size)
        )
        if estimate.visible and self.refiner_templates:
            estimate = yield from self._refine_estimate(frame, estimate)
        if estimate.visible or estimate.score > loop.follow_above:
            center = box_center(estimate.box)
        self.box = self._clip_to_frame(
            cxcywh_to_xywh(center, self._smooth_size(estimate) if estimate.visible else self.average_size),
            frame,
        )
        self.search_count += 1
        if estimate.visible:
            yield from self._update_appearance(frame, estimate.score)
        return estimate._replace(box=self.box)

    def _refine_estimate(self, frame: Frame, estimate: Estimate) -> InferenceCoroutine[Estimate]:
        """Average the matcher's box and the refiner's boxes, whose errors are partly independent."""
        box, center, size = estimate.box, box_center(estimate.box), self._smooth_size(estimate)
        refined, *dynamic = yield from refine_box(frame, center, size, self.refiner_templates, self.settings)
        if dynamic:
            box = _interpolate_boxes(box, dynamic[0].box, 0.5)
        score = estimate.score + REFINER_SCORE_WEIGHT * (refined.score - estimate.score)
        estimate = Estimate(_interpolate_boxes(box, refined.box, self.loop.refiner_share), score)
        velocity = box_center(estimate.box) - box_center(self.box)
        if (
            min(estimate.score, refined.score) > SKIP_MIN_SCORE
            and np.abs(velocity / self.box[2:]).max() < SKIP_MAX_MOTION
        ):
            self.skip_state = SearchSkipState(self.loop.glances, velocity, estimate, refined)
        return estimate

    def _update_appearance(self, frame: Frame, score: float) -> InferenceCoroutine[None]:
        """Update the online filter, the average size and the dynamic templates, as far as `score` permits."""
        loop = self.loop
        is_due = self.search_count % FILTER_INTERVAL == 0 or (
            self.skip_state and self.skip_state.remaining_skips
        )
        if loop.filter_weight and is_due and score > FILTER_MIN_SCORE:
            self._update_filter()
        if score > loop.refresh_above:
            self.average_size = _interpolate_size(self.average_size, self.box[2:], loop.usual_rate)
            if 0 < loop.refresh_every <= self.template_age:
                self.dynamic_template, self.template_age = (yield from self._encode_template(frame)), 0
                if self.refiner_templates:
                    template = yield from encode_refiner_template(frame, self.box, self.settings)
                    self.refiner_templates = [self.refiner_templates[0], template]

    def _smooth_size(self, estimate: Estimate) -> Point:
        """Damp the predicted size. It sets the next crop's scale, so undamped errors would accumulate."""
        loop = self.loop
        size = _interpolate_size(
            self.box[2:], estimate.box[2:], loop.size_rate * min(estimate.score / FULL_SIZE_RATE_SCORE, 1)
        )
        size = _interpolate_size(size, self.initial_shape * compute_square_side(size), loop.keep_shape)
        return _interpolate_size(size, self.average_size, loop.keep_size)

    def _update_filter(self, sample_weight: float = 1.0) -> None:
        """Add the latest search's tokens to the online filter, labeled by the current box."""
        offsets = self.search_region[:2] + self.cells * self.search_region[2:] - box_center(self.box)
        labels = np.exp(-np.square(offsets / (FILTER_LABEL_SIGMA * self.box[2:])).sum(1) / 2)
        self.online_filter = self.online_filter.update(self.features, labels, sample_weight)

    def _encode_template(self, frame: Frame) -> InferenceCoroutine[NamedArrays]:
        settings, size = self.settings, self.box[2:]
        side = self._compute_search_side(size) * settings.template_size / settings.search_size
        crop = CropRegion(box_center(self.box), side).crop(frame, settings.template_size)
        return (yield InferenceRequest("template", {"crop": crop, "size": (size / side).astype(np.float32)}))

    def _localize(self, frame: Frame, center: Point, size: Point) -> InferenceCoroutine[Estimate]:
        """Run the matcher around `center` at the scale of `size`, and return the most likely box."""
        region = CropRegion(center, self._compute_search_side(size))
        self.search_region = region.to_frame_coordinates(np.array([0.0, 0, 1, 1]))
        inputs = {"crop": region.crop(frame, self.settings.search_size)}
        for prefix, template in (("first", self.initial_template), ("second", self.dynamic_template)):
            inputs |= {f"{prefix}_{name}": array for name, array in template.items()}
        outputs = yield InferenceRequest("step", inputs)
        maps, self.features = outputs["maps"].reshape(6, -1).T.astype(np.float64), outputs["features"]
        response = self.online_filter.compute_response(self.features).reshape(self.side, self.side)
        maps[:, 0] += self.loop.filter_weight * cv2.GaussianBlur(response, (3, 3), 0.7).ravel()
        peak = np.argmax(maps[:, 0] + self.motion_prior)
        is_near = np.abs(self.cells - self.cells[peak]).max(1) < 1.5 / self.side
        weights = np.exp(maps[is_near, 0] - maps[is_near, 0].max())
        weights /= weights.sum()
        _, quality, *offset, log_width, log_height = weights @ maps[is_near]
        relative_center = weights @ self.cells[is_near] + np.array(offset) / self.side
        box = cxcywh_to_xywh(relative_center, np.exp([log_width, log_height]) / 4)
        return Estimate(region.to_frame_coordinates(box), float(1 / (1 + np.exp(-quality))))

    def _compute_search_side(self, size: Point) -> float:
        return self.loop.search_factor * compute_crop_unit(size, self.settings.aspect_margin)

    def _clip_to_frame(self, box: Box, frame: Frame) -> Box:
        """Clip `box` to the frame, keeping each side at least `least_side` pixels."""
        frame_size = np.array(frame.shape[1::-1], float)
        clipped = xyxy_to_xywh(np.clip(xywh_to_xyxy(box), 0, np.tile(frame_size, 2)))
        return cxcywh_to_xywh(box_center(clipped), np.maximum(clipped[2:], self.loop.least_side))


def _interpolate_boxes(box: Box, other: Box, weight: float) -> Box:
    return cxcywh_to_xywh(
        box_center(box) + weight * (box_center(other) - box_center(box)),
        _interpolate_size(box[2:], other[2:], weight),
    )


def _interpolate_size(size: Point, other: Point, weight: float) -> Point:
    return size * (other / size) ** weight
