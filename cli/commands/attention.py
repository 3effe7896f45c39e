"""`cswin attention`."""

from collections.abc import Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path

import click

from cswin.cli.options.common import device_option, json_option, output_directory_option, overwrite_option
from cswin.cli.options.targets import box_format_option, end_option, parse_boxes, start_option
from cswin.cli.options.trackers import build_tracker_specs, tracker_option
from cswin.cli.output import print_json, print_status, show_progress
from cswin.core.files import create_unique_directory
from cswin.core.output_paths import check_output_paths, lock_output_paths
from cswin.sequences.errors import CswinError, WrongCall
from cswin.sequences.frames import open_footage
from cswin.sequences.media.source_names import redact_source
from cswin.trackers.keyframes import FramePosition, resolve_frame_index
from cswin.trackers.validation import check_boxes_in_frame

OUTPUT_FILENAMES = {"video": "attention.mp4", "png": "attention.png", "pdf": "attention.pdf"}
MAX_FIGURE_FRAMES = 24


def _parse_frame_indices(ctx: click.Context, option: click.Parameter, text: str | None) -> set[int]:
    indices = {int(click.INT(part, option, ctx)) for part in text.split(",")} if text else set()
    if len(indices) > MAX_FIGURE_FRAMES:
        raise click.BadParameter(f"expected at most {MAX_FIGURE_FRAMES} frames, got {len(indices)}")
    return indices


@click.command("attention")
@click.argument("source", type=click.Path(readable=False))
@click.option("--box", required=True, metavar="X,Y,W,H", help="The target's bounding box, in pixels.")
@box_format_option
@start_option
@end_option
@click.option(
    "--frames",
    "frame_indices",
    metavar="N,N,...",
    callback=_parse_frame_indices,
    help="Frames of the figure; --end defaults to the last one.  [default: six, evenly spaced]",
)
@click.option(
    "--queries",
    type=click.Choice(["target", "all"]),
    default="target",
    show_default=True,
    help="Query tokens: those of the target in the initial template, or all.",
)
@tracker_option(("cswintt-lite", "pixel-lite"), multiple=True)
@device_option
@output_directory_option("a new directory under runs/")
@overwrite_option
@json_option
def command(
    source: str,
    box: str,
    box_format: str,
    start: FramePosition | None,
    end: FramePosition | None,
    frame_indices: set[int],
    queries: str,
    trackers: Sequence[str],
    weights: Sequence[str],
    device: str,
    output_directory: Path | None,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Track a target through SOURCE, and draw heat maps of each tracker's last attention layer.

    Writes a video with the trackers side by side, and a figure of a few frames as PNG and PDF.

    \b
    Examples:
      cswin attention clip.mp4 --box 120,80,60,90
      cswin attention clip.mp4 --box 120,80,60,90 --frames 20,45,60
      cswin attention clip.mp4 --box 120,80,60,90 --tracker cswintt-lite --tracker pixel --weights W
    """
    boxes, specs = parse_boxes([box], box_format), build_tracker_specs(trackers, weights, device=device)
    frame_source = open_footage(source)
    start = resolve_frame_index(start or 0, frame_source)
    end = max(frame_indices, default=None) if end is None else resolve_frame_index(end, frame_source)
    if any(not start < index <= (end or 0) for index in frame_indices):
        raise WrongCall(
            f"--frames must be after --start {start} and not after --end {end}, got {sorted(frame_indices)}"
        )
    if output_directory:
        check_output_paths(
            [output_directory / name for name in OUTPUT_FILENAMES.values()], frame_source.files, overwrite
        )
    with closing(
        frame_source.read_frames(
            start, end, lambda gap: print_status(f"{frame_source.name} is corrupt: skipped {gap}")
        )
    ) as decoded_frames:
        first, second = next(decoded_frames), next(decoded_frames, None)
        check_boxes_in_frame(boxes, first.frame)
        if second is None:
            raise CswinError(f"no frame follows --start {start}, so there is no attention to draw")

        from cswin.reports.attention import write_attention_maps
        from cswin.reports.attention_recorder import AttentionRecorder

        recorders = [AttentionRecorder(spec, queries) for spec in specs]
        for recorder in recorders:
            recorder.start(first.frame, boxes[0])
        output_directory = output_directory or create_unique_directory(Path("runs/attention"))
        paths = {key: output_directory / name for key, name in OUTPUT_FILENAMES.items()}
        with (
            lock_output_paths(list(paths.values())),
            show_progress("Tracking", frame_source.estimate_frame_count(start + 1, end)) as on_progress,
        ):
            drawn_indices = write_attention_maps(
                chain([second], decoded_frames),
                frame_source.fps,
                recorders,
                output_directory / "attention",
                frame_indices,
                on_progress,
                frame_source.get_pixel_aspect_ratio(),
            )
    if missing_indices := sorted(frame_indices - set(drawn_indices)):
        raise CswinError(
            f"{redact_source(source)} has no frame {missing_indices[0]}; the output is in {output_directory}"
        )
    if as_json:
        return print_json({"frames": drawn_indices, **paths})
    click.echo("Video: {video}\nFigure: {png}, {pdf}".format_map(paths))
