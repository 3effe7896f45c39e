"""Reader for MOTChallenge's layout: NAME/gt/gt.txt beside NAME/img1/ or a video file."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from cswin.sequences.annotations.mot import MOT_BOX_OFFSET, find_mot_error
from cswin.sequences.annotations.tables import read_number_table
from cswin.sequences.errors import CswinError
from cswin.sequences.frames import VIDEO_SUFFIXES
from cswin.sequences.media.images import list_visible_files
from cswin.training.datasets.tracks import ImageRef, ObjectTrack

GROUND_TRUTH = "gt/gt.txt"
MIN_VISIBILITY = 0.3
MIN_SIDE, MIN_AREA = 3, 100  # pixels
MIN_BOX_COUNT = 4
MAX_FRAME_COUNT = 1_000_000


def read_mot_tracks(directory: Path, category: str) -> Iterator[ObjectTrack]:
    """Yield one track per object of a sequence, without its ignored, occluded and tiny boxes."""
    rows = read_number_table(directory / GROUND_TRUTH)
    if error := find_mot_error(rows, MAX_FRAME_COUNT):
        raise CswinError(f"{directory / GROUND_TRUTH}: {error}")
    frames = _list_frames(directory, int(rows[:, 0].max()))
    is_usable = (rows[:, 4:6].min(1) >= MIN_SIDE) & (rows[:, 4:6].prod(1) >= MIN_AREA)
    if rows.shape[1] > 6:
        is_usable &= rows[:, 6] != 0
    if rows.shape[1] == 9:  # MOT15's ten columns end in world coordinates, not in class and visibility
        is_usable &= (rows[:, 8] >= MIN_VISIBILITY) | (rows[:, 8] < 0)
    rows = rows[is_usable]
    rows = rows[np.argsort(rows[:, 1], kind="stable")]
    for object_rows in np.split(rows, np.flatnonzero(np.diff(rows[:, 1])) + 1):
        if len(object_rows) >= MIN_BOX_COUNT:
            boxes = np.full((len(frames), 4), np.nan)
            boxes[object_rows[:, 0].astype(int) - 1] = object_rows[:, 2:6] - MOT_BOX_OFFSET
            yield ObjectTrack(frames, boxes, None, category)


def _list_frames(directory: Path, frame_count: int) -> Sequence[ImageRef]:
    if (directory / "img1").is_dir():
        images = {int(path.stem): path for path in (directory / "img1").iterdir() if path.stem.isdecimal()}
        if missing := set(range(1, frame_count + 1)) - images.keys():
            raise CswinError(f"{directory / 'img1'} has no image for frame {min(missing)}")
        return [ImageRef(images[number]) for number in range(1, frame_count + 1)]
    videos = list_visible_files(directory, VIDEO_SUFFIXES)
    if len(videos) != 1:
        raise CswinError(f"{directory} must contain img1/ or exactly one video, found {len(videos)} videos")
    return [ImageRef(videos[0], index) for index in range(frame_count)]
