"""`cswin render`."""

import re
from collections.abc import Sequence
from pathlib import Path

import click

from cswin.cli.options.common import FILE_TYPE, PATH_TYPE, json_option, overwrite_option
from cswin.cli.options.targets import end_option, start_option
from cswin.cli.output import print_json, print_status, show_progress
from cswin.core.output_paths import check_output_paths, lock_output_paths
from cswin.sequences.annotations.trajectories import find_annotation_file
from cswin.sequences.errors import WrongCall, format_name_list
from cswin.sequences.frames import is_stream_or_camera, open_footage
from cswin.sequences.media.frame_renderer import RenderOptions
from cswin.sequences.media.rendering import (
    RenderSummary,
    get_frame_span,
    load_named_trajectories,
    render_video,
)
from cswin.sequences.media.video_writer import CONTAINER_FORMATS
from cswin.trackers.job.spans import DEFAULT_MIN_SCORE
from cswin.trackers.keyframes import FramePosition, resolve_frame_index

MIN_CROP_SIDE, MAX_CROP_SIDE = 16, 4096


def _parse_crop_size(ctx: click.Context, option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"([0-9]{1,4})x([0-9]{1,4})", text.lower())
    if not match or any(
        int(side) % 2 or not MIN_CROP_SIDE <= int(side) <= MAX_CROP_SIDE for side in match.groups()
    ):
        raise click.BadParameter(
            f"must be WxH with even sides in [{MIN_CROP_SIDE}, {MAX_CROP_SIDE}], got {text!r}"
        )
    return int(match[1]), int(match[2])


@click.command("render")
@click.argument("location", metavar="SOURCE", type=click.Path(readable=False))
@click.argument("box_paths", metavar="BOXES...", nargs=-1, required=True, type=PATH_TYPE)
@click.option(
    "--out",
    "output_path",
    type=FILE_TYPE,
    required=True,
    metavar="VIDEO",
    help=f"The video to write: {', '.join(CONTAINER_FORMATS)}.",
)
@click.option(
    "--object", "object_names", multiple=True, metavar="NAME", help="Only this object; repeat for more."
)
@start_option
@end_option
@click.option(
    "--blur",
    "blurs",
    is_flag=True,
    help="Hide the objects, with a wider margin where the tracker is uncertain.",
)
@click.option(
    "--min-score",
    type=float,
    default=DEFAULT_MIN_SCORE,
    show_default=True,
    help="For --blur: a lower score is uncertain.",
)
@click.option(
    "--crop", "crops", is_flag=True, help="Make a stabilized clip that follows the first file's object."
)
@click.option(
    "--crop-size",
    metavar="WxH",
    callback=_parse_crop_size,
    help="The clip's size in pixels; implies --crop.  [default: a square]",
)
@click.option(
    "--boxes/--no-boxes",
    "draws_boxes",
    default=None,
    help="Draw boxes, trails and labels.  [default: unless --blur or --crop]",
)
@click.option(
    "--trail",
    "trail_frame_count",
    type=click.IntRange(0, 100_000),
    default=30,
    show_default=True,
    metavar="FRAMES",
    help="The length of each box's trail.",
)
@click.option("--no-labels", is_flag=True, help="Omit the frame index, names and scores.")
@click.option("--no-audio", is_flag=True, help="Omit the source's audio.")
@click.option(
    "--crf",
    type=click.IntRange(1, 51),
    default=26,
    show_default=True,
    help="x264's rate factor; 6 more halves the file size.",
)
@click.option("--fps", type=float, help="The frame rate of an image directory.  [default: 30]")
@overwrite_option
@json_option
def command(
    location: str,
    box_paths: Sequence[Path],
    output_path: Path,
    object_names: Sequence[str],
    start: FramePosition | None,
    end: FramePosition | None,
    blurs: bool,
    min_score: float,
    crops: bool,
    crop_size: tuple[int, int] | None,
    draws_boxes: bool | None,
    trail_frame_count: int,
    no_labels: bool,
    no_audio: bool,
    crf: int,
    fps: float | None,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Make a video of SOURCE with the saved bounding boxes in BOXES, without tracking.

    BOXES is the CSV or output directory of `cswin track`, a MOT or CVAT file, or a result or ground truth
    file. Several are overlaid. With --blur or --crop, the video covers by default only the frames that BOXES
    covers.

    \b
    Examples:
      cswin render clip.mp4 runs/clip --out boxes.mp4
      cswin render clip.mp4 ours.csv csrt.txt groundtruth.txt --out comparison.mp4
      cswin render clip.mp4 runs/clip --blur --object face --out hidden.mp4
      cswin render clip.mp4 runs/clip --crop --start 0:10 --end 0:25 --out close-up.mp4
    """
    if output_path.suffix.lower() not in CONTAINER_FORMATS or (
        output_path.exists() and not output_path.is_file()
    ):
        raise WrongCall(
            f"--out must be a file that ends in one of {', '.join(CONTAINER_FORMATS)}, got {output_path}"
        )
    if is_stream_or_camera(location) or not (source := open_footage(location, fps)).is_rereadable:
        raise WrongCall("SOURCE must be a video file or an image directory; save a stream to a file first")
    check_output_paths([output_path], [*source.files, *map(find_annotation_file, box_paths)], overwrite)
    groups = load_named_trajectories(box_paths, source, object_names)
    trajectories = [trajectory for group in groups for trajectory in group]
    crops = crops or crop_size is not None
    if crops and len(groups[0]) > 1:
        names = format_name_list([trajectory.name for trajectory in groups[0]])
        raise WrongCall(
            f"--crop follows one object, but there are several ({names}); select one with --object"
        )

    # Frames outside the boxes' span would show the object unblurred.
    first_index, last_index = (
        get_frame_span(trajectories if blurs else groups[0]) if blurs or crops else (0, None)
    )
    first_index = first_index if start is None else resolve_frame_index(start, source)
    last_index = last_index if end is None else resolve_frame_index(end, source)
    options = RenderOptions(
        draws_boxes=not (blurs or crops) if draws_boxes is None else draws_boxes,
        draws_labels=not no_labels,
        trail_frame_count=trail_frame_count,
        blurs=blurs,
        min_score=min_score,
        crops=crops,
        crop_size=crop_size,
        keeps_audio=not no_audio,
        crf=crf,
    )
    with (
        lock_output_paths([output_path]),
        show_progress("Rendering", source.estimate_frame_count(first_index, last_index)) as on_progress,
    ):
        summary = render_video(
            source, trajectories, output_path, (first_index, last_index), options, on_progress
        )
    _print_summary(summary, output_path, as_json)


def _print_summary(summary: RenderSummary, path: Path, as_json: bool) -> None:
    for gap in summary.gaps:
        print_status(f"The source is corrupt: skipped {gap}")
    if summary.unblurred_frame_count:
        print_status(
            f"Nothing is blurred on {summary.unblurred_frame_count} frames, where no object has a box."
        )
    byte_count = path.stat().st_size
    if as_json:
        print_json(
            {
                "video": path,
                "frames": summary.frame_count,
                "start": summary.first_index,
                "end": summary.last_index,
                "audio": summary.has_audio,
                "bytes": byte_count,
                "unblurred_frames": summary.unblurred_frame_count,
                "gaps": summary.gaps,
            }
        )
    else:
        audio = "with" if summary.has_audio else "without"
        click.echo(f"Rendered frames {summary.first_index} to {summary.last_index}, {audio} audio.")
        click.echo(f"Video: {path} ({byte_count / 1e6:.2f} MB)")
