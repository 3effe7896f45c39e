"""Composing one sample: the layers of its template scenes and its search scene."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from cswin.sequences.boxes import Box, box_center, cxcywh_to_xywh, has_area
from cswin.trackers.components.crops import compute_square_side
from cswin.training.datasets.image_cache import ImageCache
from cswin.training.datasets.tracks import ImageRef, ObjectTrack, Polygon
from cswin.training.sampling.compositing import SceneLayer, Warp
from cswin.training.sampling.settings import SamplingSettings

# Replaces a missing outline: under rotation its bounding box grows about as a real object's does.
OCTAGON = np.array([(0.2, 0), (0.8, 0), (1, 0.2), (1, 0.8), (0.8, 1), (0.2, 1), (0, 0.8), (0, 0.2)])
MIN_CUTOUT_SIDE = 32  # pixels


class Scene(NamedTuple):
    """One view of a target. A target layer with an outline is pasted; otherwise its whole image shows."""

    target: SceneLayer
    target_points: Polygon  # image points whose bounding box is the target's
    background: SceneLayer | None = None
    distractors: Sequence[SceneLayer] = ()
    occluders: Sequence[SceneLayer] = ()
    present: bool = True
    silhouette: Sequence[Polygon] | None = None  # the target's outline, whether or not it is pasted


class SceneGenerator:
    """Samples tracks from weighted datasets, and composes scenes from them."""

    def __init__(
        self,
        datasets: Sequence[Sequence[ObjectTrack]],
        weights: Sequence[float],
        sampling: SamplingSettings,
        image_cache: ImageCache,
    ) -> None:
        self.sampling, self.staging, self.image_cache = sampling, sampling.staging, image_cache
        self.tracks = [track for tracks in datasets for track in tracks]
        probabilities = [
            weight * _compute_track_probabilities(tracks, sampling)
            for tracks, weight in zip(datasets, weights, strict=True)
        ]
        self._cumulative_probabilities = np.cumsum(np.concatenate(probabilities))
        self._tracks_by_category: dict[str, list[ObjectTrack]] = defaultdict(list)
        self._cutouts: dict[str | None, list[ObjectTrack]] = defaultdict(list)
        self._tracks_by_source: dict[ImageRef, list[ObjectTrack]] = defaultdict(list)
        for track in self.tracks:
            self._tracks_by_source[track.images[0]].append(track)
            self._tracks_by_category[track.category].append(track)
            if track.outline and compute_square_side(track.boxes[0, 2:]) >= MIN_CUTOUT_SIDE:
                self._cutouts[track.category].append(track)
                self._cutouts[None].append(track)

    def sample_scenes(self, rng: Generator) -> list[Scene]:
        """Return one scene for each template, followed by the search scene."""
        track = self._sample_track(rng)
        frame_indices = self._sample_frame_indices(rng, track)
        is_static = len(track.images) == 1
        part = _sample_part_box(rng, track) if is_static and rng.random() < self.staging.parts else None
        views = self._warp_targets(
            rng, track, [_create_scene(track, frame_index, part) for frame_index in frame_indices]
        )
        views = self._add_layers(rng, track, views)
        if len(views) > 2 and rng.random() < self.staging.stale:
            views[-2] = self._add_occluder(rng, self._sample_negative(rng, track, views[-2]))
        if rng.random() < self.sampling.negatives:
            views[-1] = self._sample_negative(rng, track, views[-1])
        if len(views) > 2 and self.staging.drift:
            views[-2] = self._drift_template(rng, views)
        return views

    def _drift_template(self, rng: Generator, views: list[Scene]) -> Scene:
        """Return the dynamic template, at times as an imperfect tracker would have left it."""
        initial, *_, dynamic, search = views
        draw = rng.random() / self.staging.drift
        if not search.present and rng.random() < 2 * self.staging.drift:  # updated on the wrong object
            return _replace_warp(search, search.target.warp.perturb(rng, 0.5))
        if draw < 0.75:  # not updated yet
            return initial
        if draw < 1:  # updated beside the target
            offset = rng.uniform(0.6, 1.4) * dynamic.target.pixels_per_unit * _sample_direction(rng)
            return dynamic._replace(target_points=dynamic.target_points + offset)
        return dynamic

    def _sample_track(self, rng: Generator) -> ObjectTrack:
        index = np.searchsorted(
            self._cumulative_probabilities, rng.random() * self._cumulative_probabilities[-1], "right"
        )
        return self.tracks[int(index)]

    def _sample_frame_indices(self, rng: Generator, track: ObjectTrack) -> list[int]:
        usable_indices = np.flatnonzero(has_area(track.boxes))
        search = _choose_index(rng, usable_indices)
        gaps = [self.sampling.first_gap] + [self.sampling.refresh_gap] * (self.sampling.templates - 1)
        return [
            _choose_index(
                rng, usable_indices if gap is None else usable_indices[abs(usable_indices - search) <= gap]
            )
            for gap in gaps
        ] + [search]

    def _warp_targets(self, rng: Generator, track: ObjectTrack, views: list[Scene]) -> list[Scene]:
        """Warp the initial template strongly relative to the search, and dynamic templates less."""
        strength = self.staging.pose * (1 if len(track.images) == 1 else 0.5)
        is_elongated = len(track.images) == 1 and _sample_event(rng, self.staging.elongation)
        search = (_sample_elongation(rng, track) if is_elongated else Warp()).perturb(rng, strength * 0.7)
        if rng.random() < self.sampling.flip:
            search = search.flip_horizontal()
        is_rotating = track.outline and strength and rng.random() < 0.1
        initial = search.perturb(
            rng, strength * rng.uniform(0.3, 2), rng.normal(0, 1.2) if is_rotating else 0
        )
        if rng.random() < self.sampling.flip_apart:
            initial = initial.flip_horizontal()
        dynamic = [
            search.perturb(rng, strength * rng.uniform(0.3, 1.3), rng.normal(0, 0.3) if is_rotating else 0)
            for _ in views[2:]
        ]
        # Without large pose changes, a rigid alignment of the template solves most samples.
        if track.outline and _sample_event(rng, self.staging.large_warp):
            search = search.perturb(rng, 1.0, rng.uniform(-np.pi, np.pi) * (rng.random() < 0.4))
            angle = rng.uniform(-np.pi, np.pi) if rng.random() < 0.5 else rng.normal(0, 0.6)
            initial = search.perturb(rng, 2.2, angle)
            dynamic = [search.perturb(rng, 1.8, rng.normal(0, 0.5)) for _ in dynamic]
        elif not track.outline and _sample_event(rng, self.staging.quarter_turn):
            initial = initial.perturb(rng, 1.0, rng.choice([-1, 1]) * np.pi / 2)
        return [
            _replace_warp(view, pose) for view, pose in zip(views, [initial, *dynamic, search], strict=True)
        ]

    def _add_layers(self, rng: Generator, track: ObjectTrack, views: list[Scene]) -> list[Scene]:
        """Add backgrounds, distractors and occluders."""
        staging = self.staging
        if not (staging.paste or staging.distractors or staging.occlusion):
            return views
        outline = track.outline if track.outline and rng.random() < staging.paste else None
        background = self._sample_background(rng) if outline or rng.random() < 0.5 else None
        count = rng.poisson(staging.distractors * (1 if outline else 0.4))
        distractors = [self._sample_distractor(rng, track) for _ in range(count)] if self._cutouts else []
        scenes = []
        for index, view in enumerate(views):
            if index == 0 and rng.random() < 0.6:  # the initial template is old, so its surroundings differ
                has_new_background = outline is not None and rng.random() < 0.6
                target = view.target._replace(outline=outline if has_new_background else None)
                scenes.append(
                    view._replace(
                        target=target, background=self._sample_background(rng) if has_new_background else None
                    )
                )
                continue
            drift = rng.uniform(0.05, 0.6)
            view = view._replace(
                target=view.target._replace(outline=outline),
                background=background and _perturb_layer(rng, background, drift, 0.2),
                distractors=[_perturb_layer(rng, layer, drift / 2, staging.pose) for layer in distractors],
            )
            probabilities = staging.occlusion * (1 if index == len(views) - 1 else 0.25 * (index > 0))
            scenes.append(self._add_occluder(rng, view) if rng.random() < probabilities else view)
        return scenes

    def _sample_background(self, rng: Generator) -> SceneLayer:
        """Sample a region near a random object, at a plausible scale for a background."""
        track = self._sample_track(rng)
        layer = _create_scene(track, self._sample_frame_indices(rng, track)[-1]).target
        is_plain = _sample_event(rng, self.staging.plain_background)  # a few pixels, magnified
        unit = rng.uniform(2, 10) if is_plain else rng.uniform(25, 90)
        return layer._replace(pixels_per_unit=unit, position=rng.normal(0, 1.2, 2))

    def _sample_distractor(self, rng: Generator, track: ObjectTrack) -> SceneLayer:
        """Sample a recolored copy of the target, another object of its category, or any object."""
        kind = rng.random()
        is_copy = bool(track.outline) and kind < 0.25
        pool = self._cutouts.get(track.category if kind < 0.8 else None) or self._cutouts[None]
        other = track if is_copy else pool[rng.integers(len(pool))]
        layer = _create_scene(other, 0).target
        position = _sample_direction(rng) * rng.uniform(0.5, 1.9)
        pose = Warp().perturb(rng, 1.5)
        return layer._replace(
            outline=other.outline,
            pixels_per_unit=layer.pixels_per_unit * np.exp(rng.normal(0, 0.2)),
            position=position,
            warp=pose.flip_horizontal() if rng.random() < 0.5 else pose,
            color_matrix=np.eye(3)[rng.permutation(3)] * rng.choice([0.55, 1.6]) ** rng.uniform(0.3, 1, 3)
            if other is track
            else None,
        )

    def _add_occluder(self, rng: Generator, view: Scene) -> Scene:
        """Put an object, or a textured block or bar, in front of the target."""
        if self._cutouts and rng.random() < 0.55:
            other = self._cutouts[None][rng.integers(len(self._cutouts[None]))]
            layer = _create_scene(other, 0).target
            layer = layer._replace(
                outline=other.outline, pixels_per_unit=layer.pixels_per_unit * rng.uniform(0.6, 1.5)
            )
        else:
            layer = self._sample_background(rng)
            size = (rng.uniform(0.1, 0.6), 5) if rng.random() < 0.5 else rng.uniform(0.5, 2, 2)
            polygon = (
                OCTAGON - 0.5 + rng.normal(0, 0.05, OCTAGON.shape)
            ) * size * layer.pixels_per_unit + layer.anchor
            layer = layer._replace(outline=[polygon], warp=Warp().perturb(rng, 2, rng.normal(0, 0.6)))
        return view._replace(occluders=[layer._replace(position=rng.normal(0, 0.45, 2))])

    def _sample_negative(self, rng: Generator, track: ObjectTrack, view: Scene) -> Scene:
        """Return another region of the frame, the scene without its target, or a same-category object."""
        if _sample_event(rng, self.staging.same_frame_negatives) and (
            region := self._find_region(rng, track, view)
        ):
            return region._replace(present=False)
        if view.target.outline is not None and rng.random() < 0.6:
            return view._replace(present=False)
        candidates = self._tracks_by_category[track.category]
        other = candidates[rng.integers(len(candidates))]
        if other.images[0] == track.images[0]:  # the target would be visible
            return view
        return _create_scene(other, self._sample_frame_indices(rng, other)[-1])._replace(present=False)

    def _find_region(self, rng: Generator, track: ObjectTrack, view: Scene) -> Scene | None:
        """Draw another object or region of the same frame, so far away that the crop excludes the target."""
        target, neighbors = view.target, self._tracks_by_source[track.images[0]]
        frame_index = target.image.frame_index
        if frame_index is None:
            frame_index = track.images.index(target.image)
        box = track.boxes[frame_index]
        sampling = self.sampling
        min_gap = 1.1 * (sampling.search_factor * (0.5 + sampling.context) + sampling.search_jitter.shift)
        for _ in range(4):
            other = neighbors[rng.integers(len(neighbors))]
            if other is not track and has_area(other.boxes[frame_index]) and rng.random() < 0.8:
                candidate = _create_scene(other, frame_index)
            else:
                point = rng.random(2) * self.image_cache.read_image(target.image).shape[1::-1]
                candidate = _create_scene(track, frame_index, cxcywh_to_xywh(point, box[2:]))
            gap = (np.abs(candidate.target.anchor - box_center(box)) - box[2:] / 2).max()
            if gap > min_gap * candidate.target.pixels_per_unit and candidate.target.pixels_per_unit > 10:
                return candidate
        return None


def _sample_event(rng: Generator, probability: float) -> bool:
    """A probability of 0 consumes no random number, so a disabled setting leaves all samples as they were."""
    return probability > 0 and rng.random() < probability


def _sample_direction(rng: Generator) -> np.ndarray:
    angle = rng.uniform(0, 2 * np.pi)
    return np.array([np.cos(angle), np.sin(angle)])


def _sample_elongation(rng: Generator, track: ObjectTrack) -> Warp:
    """Stretch the object along its longer side at a constant area."""
    width, height = track.boxes[0, 2:]
    stretch = rng.uniform(1.2, 1.9) ** (1 if width > height else -1)
    return Warp(np.diag([stretch, 1 / stretch]))


def _replace_warp(view: Scene, pose: Warp) -> Scene:
    return view._replace(target=view.target._replace(warp=pose))


def _compute_track_probabilities(tracks: Sequence[ObjectTrack], sampling: SamplingSettings) -> np.ndarray:
    """Return each track's probability within its dataset.

    Crowded images count less, and tiny objects not at all.
    """
    object_counts = Counter(track.images[0] for track in tracks)
    probabilities = np.array([object_counts[track.images[0]] ** -0.5 for track in tracks])
    probabilities *= [
        1 if track.outline or len(track.images) > 1 else sampling.staging.maskless_weight for track in tracks
    ]
    is_large = np.array(
        [
            len(track.images) > 1 or compute_square_side(track.boxes[0, 2:]) >= sampling.smallest
            for track in tracks
        ],
        bool,
    )
    probabilities = probabilities * is_large if is_large.any() else probabilities
    return np.asarray(probabilities / probabilities.sum())


def _choose_index(rng: Generator, frame_indices: np.ndarray) -> int:
    return int(frame_indices[rng.integers(len(frame_indices))])


def _create_scene(track: ObjectTrack, frame_index: int, part: Box | None = None) -> Scene:
    box = track.boxes[frame_index] if part is None else part
    outline = track.outline if part is None else None
    shape = np.concatenate(outline) if outline else OCTAGON * box[2:] + box[:2]
    return Scene(
        SceneLayer(track.images[frame_index], box_center(box), compute_square_side(box[2:])),
        shape,
        silhouette=outline,
    )


def _perturb_layer(rng: Generator, layer: SceneLayer, drift: float, pose: float) -> SceneLayer:
    return layer._replace(
        position=layer.position + rng.normal(0, drift, 2), warp=layer.warp.perturb(rng, pose)
    )


def _sample_part_box(rng: Generator, track: ObjectTrack) -> Box | None:
    """Sample the top of a large object, which is often a head, or a patch near its center."""
    box = track.boxes[0]
    size = compute_square_side(box[2:])
    if size < 70:
        return None
    if track.outline and rng.random() < 0.6:
        points = np.concatenate(track.outline)
        height = size * rng.uniform(0.22, 0.45)
        top = points[points[:, 1] < box[1] + height, 0]
        if len(top) > 2 and 0.5 < np.ptp(top) / height < 1.5:
            inset = rng.uniform(0, 0.2) * height
            return np.array([top.min() + inset / 2, box[1] + inset, np.ptp(top) - inset, height - inset])
    return cxcywh_to_xywh(
        box_center(box) + rng.uniform(-0.2, 0.2, 2) * box[2:], size * rng.uniform(0.25, 0.5, 2)
    )
