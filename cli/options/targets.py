"""The options that select targets and frames: --box, --box-format, --start and --end."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click
import numpy as np

from cswin.sequences.boxes import Boxes, cxcywh_to_xywh, xyxy_to_xywh
from cswin.sequences.errors import WrongCall
from cswin.trackers.keyframes import FramePosition, Keyframe, ResolvedKeyframe, parse_frame_position
from cswin.trackers.validation import validate_boxes

BOX_CONVERTERS: dict[str, Callable[[Boxes], Boxes]] = {
    "xywh": lambda boxes: boxes,
    "xyxy": xyxy_to_xywh,
    "cxcywh": lambda boxes: cxcywh_to_xywh(boxes[:, :2], boxes[:, 2:]),
}
KEYFRAME_PATTERN = re.compile(r"(?P<name>.+)@(?P<frame>[^@]+):(?P<box>[^:]*)", re.DOTALL)


class FramePositionType(click.ParamType[FramePosition]):
    """Converts to an int for a frame index; a time stays text, for `resolve_frame_index`."""

    name = "frame"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> FramePosition:
        try:
            position = parse_frame_position(value)
        except WrongCall as error:
            self.fail(str(error), param, ctx)
        return position if isinstance(position, int) else str(value)


box_format_option = click.option(
    "--box-format",
    type=click.Choice(list(BOX_CONVERTERS)),
    default="xywh",
    show_default=True,
    help="The format of --box: top left and size, two corners, or center and size.",
)
start_option = click.option(
    "--start", type=FramePositionType(), help="The first frame: an index from 0, or a time such as 1:05.2."
)
end_option = click.option("--end", type=FramePositionType(), help="The last frame: an index or a time.")


def parse_boxes(texts: Sequence[str], box_format: str = "xywh") -> Boxes:
    """Parse X,Y,W,H values of --box, in `box_format`, as validated x, y, w, h boxes [N, 4]."""
    rows = []
    for text in texts:
        try:
            x, y, w, h = map(float, re.split(r"\s*[,;]\s*|\s+", text.strip(" []()\r\n")))
        except ValueError:
            raise WrongCall(f"--box takes four numbers, such as 120,80,60,90, got {text!r}") from None
        rows.append([x, y, w, h])
    with np.errstate(all="ignore"):
        return validate_boxes(BOX_CONVERTERS[box_format](np.array(rows)))


def parse_keyframes(texts: Sequence[str], box_format: str) -> tuple[list[Keyframe], list[Keyframe], Boxes]:
    """Parse the values of --box. Return the keyframes to add, those to delete, and the plain boxes [N, 4]."""
    added: list[Keyframe] = []
    deleted: list[Keyframe] = []
    plain_texts = []
    for text in texts:
        if not (match := KEYFRAME_PATTERN.fullmatch(text)):
            if "@" in text or ":" in text:
                raise WrongCall(f"--box takes X,Y,W,H or NAME@FRAME:X,Y,W,H, got {text!r}")
            plain_texts.append(text)
            continue
        keyword = match["box"].strip().lower()
        box = None if keyword in ("gone", "delete") else parse_boxes([match["box"]], box_format)[0]
        (deleted if keyword == "delete" else added).append(Keyframe(match["name"], match["frame"], box))
    return added, deleted, parse_boxes(plain_texts, box_format) if plain_texts else np.empty((0, 4))


def format_box_values(box: Iterable[float] | None) -> str:
    return "gone" if box is None else "{:.10g},{:.10g},{:.10g},{:.10g}".format(*box)


def format_keyframe(keyframe: ResolvedKeyframe) -> str:
    """Format `keyframe` as a value of --box."""
    return f"{keyframe.name}@{keyframe.frame_index}:{format_box_values(keyframe.box)}"
