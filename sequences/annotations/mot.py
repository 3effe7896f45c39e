"""Reading MOTChallenge files: rows of frame, id, left, top, width, height, confidence, class, visibility."""

from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from cswin.core.versioned import load_versioned
from cswin.sequences.annotations.trajectory import MAX_FRAME_INDEX, Trajectory

MOT_BOX_OFFSET = (1, 1, 0, 0)  # frames, IDs and pixels all count from 1
MOT_GROUND_TRUTH_FILENAME = "gt.txt"
MOT_NAMES_FILENAME, MOT_NAMES_VERSION = "names.json", 1


class MotNames(msgspec.Struct):
    """The object name of each ID, stored beside gt.txt because the format has no column for it."""

    names: dict[str, str]


def is_mot_table(table: NDArray[np.float64]) -> bool:
    """Whether an [N, columns] table is MOT. 8 columns are a VOT polygon unless the 7th is a confidence."""
    return table.shape[1] in (6, 7, 9, 10) or (table.shape[1] == 8 and bool((abs(table[:, 6]) <= 1).all()))


def find_mot_error(table: NDArray[np.float64], max_frame: int = MAX_FRAME_INDEX) -> str | None:
    """Describe the first invalid frame number or ID in `table`, or its lack of columns, if any."""
    if table.shape[-1] < 6:
        return f"rows must start with frame,id,left,top,width,height, got {table.shape[-1]} columns"
    for column, name, low, high in ((0, "frame", 1, max_frame), (1, "id", 0, MAX_FRAME_INDEX)):
        values = table[:, column]
        if len(invalid := values[(values < low) | (values > high) | (values != values.round())]):
            return f"{name} must be an integer from {low} to {high:,}, got {invalid[0]:g}"
    return None


def parse_mot_table(path: Path, table: NDArray[np.float64]) -> list[Trajectory]:
    """Return a trajectory for each ID in `table`, the rows of `path`. Invalid rows raise ValueError."""
    if error := find_mot_error(table):
        raise ValueError(
            f"read as MOT, whose {error}; any other table needs a header such as frame,object,x,y,w,h"
        )
    if not (is_finite := np.isfinite(table[:, 2:6]).all(axis=1)).all():
        raise ValueError(f"the box on frame {table[~is_finite][0, 0]:.0f} is not finite")
    column_count, last_frame_index = table.shape[1], table[:, 0].max() - 1
    table = np.pad(table, ((0, 0), (0, 10 - column_count)), constant_values=-1)
    is_ground_truth = path.name == MOT_GROUND_TRUTH_FILENAME
    if is_ground_truth or column_count == 9:  # the confidence is a flag, and 0 means ignore the row
        table = table[table[:, 6] != 0]
        table[:, 6] = -1
    scores = np.where(table[:, 6] == -1, np.nan, table[:, 6])
    visible = (table[:, 8] != 0) | (column_count != 9)  # ten columns end in world coordinates
    rows = np.column_stack([table[:, 0] - 1, table[:, 2:6] - MOT_BOX_OFFSET, scores, visible])

    names_path = path.with_name(MOT_NAMES_FILENAME)
    has_names = is_ground_truth and names_path.is_file()
    names = load_versioned(names_path, MotNames, MOT_NAMES_VERSION).names if has_names else {}
    order = np.argsort(table[:, 1], kind="stable")
    ids, starts = np.unique(table[order, 1].astype(int), return_index=True)
    return [
        Trajectory.from_rows(names.get(str(id_), str(id_)), _add_exit_rows(id_rows, last_frame_index))
        for id_, id_rows in zip(ids, np.split(rows[order], starts[1:]), strict=False)
    ]


def _add_exit_rows(rows: NDArray[np.float64], last_frame_index: float) -> NDArray[np.float64]:
    """Add a row with no box after each run of consecutive frames. An isolated box is a keyframe."""
    frames = np.unique(rows[:, 0])
    is_run_end = np.isin(frames - 1, frames) & ~np.isin(frames + 1, frames) & (frames < last_frame_index)
    exit_rows = np.full((is_run_end.sum(), rows.shape[1]), np.nan)
    exit_rows[:, 0] = frames[is_run_end] + 1
    return np.vstack([rows, exit_rows])
