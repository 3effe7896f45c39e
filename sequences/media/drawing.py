"""Drawing boxes, trails and labels on RGB arrays or directly on YUV planes."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from cswin.sequences.boxes import Box, Frame, xywh_to_xyxy
from cswin.sequences.media.yuv_frame import PLANE_SHIFTS, Color, NativeFrame, Plane, YuvFrame

# Okabe and Ito's colorblind-safe palette.
BOX_COLORS: tuple[Color, ...] = (
    (240, 228, 66),
    (86, 180, 233),
    (213, 94, 0),
    (0, 158, 115),
    (204, 121, 167),
    (0, 114, 178),
    (230, 159, 0),
    (255, 255, 255),
)
BLACK, WHITE = (0, 0, 0), (255, 255, 255)
FONT = cv2.FONT_HERSHEY_SIMPLEX

type _Label = tuple[str, Color, int, int, int]  # text, background color, and its box's left, top and bottom


class BoxOverlay(NamedTuple):
    """What to draw for one object in one frame."""

    box: Box
    color: Color = BOX_COLORS[0]
    label: str = ""
    is_thin: bool = False
    trail: NDArray[np.float64] | None = None  # [N, 2]: x, y in pixels, joined by a line


def get_box_color(index: int) -> Color:
    return BOX_COLORS[index % len(BOX_COLORS)]


def format_box_label(name: str, score: float, is_visible: bool) -> str:
    """Return a label such as "ball 0.12 lost". An empty `name` or a NaN `score` is omitted."""
    parts = [name, "" if math.isnan(score) else f"{score:z.2f}", "" if is_visible else "lost"]
    return " ".join(filter(None, parts))


def format_frame_caption(index: int, seconds: float) -> str:
    """Return a caption such as "frame 1956  1:05.20"."""
    minutes, centiseconds = divmod(round(seconds * 100), 6000)
    return f"frame {index}  {minutes}:{centiseconds / 100:05.2f}"


def draw_box(
    frame: Frame, box: Box, color: Color = BOX_COLORS[0], label: str = "", thin: bool = False
) -> None:
    """Draw one x, y, w, h box in place."""
    draw_in_place(frame, [BoxOverlay(box, color, label, thin)])


def draw_overlays(frame: NativeFrame, overlays: Iterable[BoxOverlay], caption: str = "") -> Frame:
    """Return an RGB copy of `frame` with the overlays and the caption drawn."""
    rgb = np.array(frame)
    draw_in_place(rgb, overlays, caption)
    return rgb


def draw_in_place(frame: NativeFrame, overlays: Iterable[BoxOverlay], caption: str = "") -> None:
    """Draw the overlays, and `caption` at the top left, scaled to the frame. Non-finite boxes are skipped."""
    height, width = frame.shape[:2]
    thickness = max(2, round(min(height, width) / 300))
    max_coordinate = 2 * max(height, width)
    labels: list[_Label] = [(caption, WHITE, 0, 0, 0)]
    for box, color, label, is_thin, trail in overlays:
        if not np.isfinite(box).all():
            continue
        left, top, right, bottom = map(round, xywh_to_xyxy(box).clip(-max_coordinate, max_coordinate))
        for plane, value, shift in _iter_planes(frame, color):
            line_width = 1 if is_thin else thickness >> shift
            cv2.rectangle(
                plane, (left >> shift, top >> shift), (right >> shift, bottom >> shift), value, line_width
            )
            if trail is not None:
                points = trail.clip(-max_coordinate, max_coordinate).astype(np.int32) >> shift
                cv2.polylines(plane, [points], False, value, thickness >> shift)
        labels.append((label, color, left, top, bottom))
    _draw_labels(frame, [label for label in labels if label[0]], thickness)


def _draw_labels(frame: NativeFrame, labels: list[_Label], padding: int) -> None:
    """Draw each label inside the frame and clear of the earlier ones: above its box, or else below it."""
    height, width = frame.shape[:2]
    font_scale = padding / 4.5
    occupied: list[tuple[int, int, int]] = []  # the left, right and bottom of each label
    for text, color, left, box_top, box_bottom in labels:
        (text_width, text_height), _ = cv2.getTextSize(text, FONT, font_scale, 1)
        label_width, label_height = text_width + 2 * padding, text_height + 2 * padding
        left = max(0, min(left, width - label_width))
        is_below = box_top < label_height and box_bottom + label_height <= height
        bottom = box_bottom + label_height if is_below else box_top
        right, bottom = left + label_width, min(max(bottom, label_height), height)
        blocked = [y for other_left, other_right, y in occupied if other_left < right and left < other_right]
        bottom = _find_free_row(bottom, blocked, label_height, height)
        occupied.append((left, right, bottom))
        for plane, value, shift in _iter_planes(frame, color):
            plane[
                max(bottom - label_height, 0) >> shift : bottom >> shift, left >> shift : right >> shift
            ] = value
        plane, black, _ = next(_iter_planes(frame, BLACK))  # luma alone makes text legible
        cv2.putText(
            plane, text, (left + padding, bottom - 2 * padding), FONT, font_scale, black, 1, cv2.LINE_AA
        )


def _find_free_row(bottom: int, blocked: list[int], label_height: int, frame_height: int) -> int:
    """Return `bottom`, moved up or else down until a label there overlaps none that ends at `blocked`."""
    for direction in (-1, 1):
        row = bottom
        for other in sorted(blocked, reverse=direction < 0):
            if abs(other - row) < label_height:
                row = other + direction * label_height
        if label_height <= row <= frame_height:
            return row
    return bottom


def _iter_planes(frame: NativeFrame, color: Color) -> Iterator[tuple[Plane, tuple[int, ...], int]]:
    """Yield each array to draw on, the value of `color` in it, and the log2 of its subsampling."""
    if isinstance(frame, YuvFrame):
        yield from zip(frame.planes, zip(frame.convert_color(color)), PLANE_SHIFTS, strict=True)
    else:
        yield frame, color, 0
