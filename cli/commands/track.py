"""`cswin track`."""

from typing import Any

import click
from click.core import ParameterSource

from cswin.cli.options.common import (
    FILE_TYPE,
    json_option,
    output_directory_option,
    overwrite_option,
    set_option,
)
from cswin.cli.options.targets import box_format_option, end_option, start_option
from cswin.cli.options.trackers import tracker_spec_options
from cswin.cli.shutdown import skip_final_collection
from cswin.cli.tracking.job_setup import PLOT_FILENAMES, TrackOptions
from cswin.cli.tracking.run import TrackRun
from cswin.cli.tracking.summary import print_summary
from cswin.core.overrides import format_assignments
from cswin.trackers.external import is_user_tracker
from cswin.trackers.job.plan import DIRECTIONS
from cswin.trackers.job.spans import DEFAULT_MIN_SCORE
from cswin.trackers.output_files import BOXES_FILENAME, VIDEO_FILENAME
from cswin.trackers.overrides import apply_spec_overrides
from cswin.trackers.spec import TrackerSpec
from cswin.trackers.user_code import get_source_recorder


@click.command("track")
@click.argument("source", type=click.Path(readable=False))
@click.option(
    "--box",
    "box_texts",
    multiple=True,
    metavar="[NAME@FRAME:]X,Y,W,H",
    help="A bounding box in pixels; repeatable. A new NAME adds an object at FRAME, and a known one corrects "
    "it from there on. NAME@FRAME:gone marks it as gone, and NAME@FRAME:delete removes a keyframe. "
    "Plain boxes are on the --start frame, and are named 0, 1 and so on.",
)
@box_format_option
@click.option(
    "--keyframes",
    "keyframes_path",
    type=FILE_TYPE,
    help="Read keyframes from a CSV (frame,object,x,y,w,h), a MOTChallenge file or CVAT XML.",
)
@click.option(
    "--direction",
    type=click.Choice(DIRECTIONS),
    help="Track from each keyframe in this direction; both takes the better pass.  [default: forward]",
)
@start_option
@end_option
@click.option("--fps", type=float, help="The frame rate of an image directory.  [default: 30]")
@click.option(
    "--show", is_flag=True, help="Play in a window, where you can pause, step back and redraw a box."
)
@output_directory_option("a new directory under runs/")
@click.option(
    "--boxes",
    "boxes_path",
    type=FILE_TYPE,
    metavar="CSV",
    help=f"Instead of OUT/{BOXES_FILENAME}; - is standard output.",
)
@click.option(
    "--video", "video_path", type=FILE_TYPE, metavar="MP4", help=f"Instead of OUT/{VIDEO_FILENAME}."
)
@click.option("--no-video", is_flag=True, help="Write no video.")
@click.option("--plot", is_flag=True, help=f"Plot the trajectories and scores in OUT/{PLOT_FILENAMES[0]}.")
@click.option(
    "--min-score",
    type=float,
    default=DEFAULT_MIN_SCORE,
    show_default=True,
    help="The summary lists the frames that score lower as low confidence.",
)
@overwrite_option
@tracker_spec_options()
@set_option
@json_option
def command(spec: TrackerSpec, overrides: dict[str, Any], as_json: bool, **arguments: Any) -> None:
    """Track objects through SOURCE: a video, an image directory, a stream's URL or a camera index.

    Writes the bounding boxes as CSV and a video that shows them, and lists the frames that need review.
    Without --box, you draw the targets in a window. Ctrl-C keeps the finished frames.

    To correct a result, run again with the same --out and another keyframe. The earlier keyframes are kept,
    and only the affected frames are tracked again.

    \b
    Examples:
      cswin track clip.mp4 --box 120,80,60,90
      cswin track clip.mp4 --box ball@0:120,80,60,90 --out job --plot
      cswin track clip.mp4 --box ball@1:05.2:300,90,55,80 --box ball@2400:gone --out job
      cswin track clip.mp4 --keyframes keyframes.csv --direction both
      cswin track frames/ --box 10,10,40,40 --box 90,30,25,60 --start 100 --end 400
      cswin track clip.mov --box 120,80,180,170 --box-format xyxy --boxes ball.csv --no-video
      cswin track clip.mp4 --box 120,80,60,90 --set loop.refresh_every=0
      cswin track 0 --show
    """
    if is_user_tracker(spec.name):
        get_source_recorder()  # starts recording, before the tracker is imported
    else:
        skip_final_collection()
    [spec] = apply_spec_overrides([spec], overrides)
    run = TrackRun(TrackOptions(spec=spec, tracker_arguments=_list_tracker_arguments(), **arguments))
    print_summary(run.execute(), as_json)
    if run.stop_event.is_set():
        raise KeyboardInterrupt


def _list_tracker_arguments() -> list[str]:
    """List the --tracker, --weights and --set arguments of the current command line."""
    context = click.get_current_context()
    is_default = context.get_parameter_source("trackers") is ParameterSource.DEFAULT
    return [
        *(f"--tracker={name}" for name in context.params["trackers"] if not is_default),
        *(f"--weights={path}" for path in context.params["weights"]),
        *(f"--set={text}" for text in format_assignments(context.params["overrides"])),
    ]
