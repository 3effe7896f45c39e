"""Reading VOT region files, in which each row is a status code, a box, a polygon or a mask."""

import re
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cswin.core.text import read_text
from cswin.sequences.annotations.tables import read_number_rows, read_numbered_lines
from cswin.sequences.boxes import Boxes, xyxy_to_xywh
from cswin.sequences.errors import CswinError

REGULAR_VALUE_COUNTS = {1, 4, 8}  # status code, box and quadrilateral
MASK_PREFIX = re.compile(r"\s*m[-\d]")


class RleMask(NamedTuple):
    x: int
    y: int
    width: int
    height: int
    run_lengths: tuple[int, ...]  # row-major, starting with a run of zeros

    def decode(self) -> NDArray[np.bool_]:
        """Return the [height, width] mask."""
        runs = [*self.run_lengths] + [0] * (len(self.run_lengths) % 2)
        runs.append(self.width * self.height - sum(runs))  # trailing zeros may be omitted
        return np.resize([False, True], len(runs)).repeat(runs).reshape(self.height, self.width)

    def compute_bounds(self) -> tuple[int, int, int, int] | None:
        """Return the xyxy bounding box of the foreground pixels, or None if the mask is empty."""
        pixels = self.decode()
        xs, ys = np.flatnonzero(pixels.any(axis=0)), np.flatnonzero(pixels.any(axis=1))
        if not len(xs):
            return None
        return self.x + int(xs[0]), self.y + int(ys[0]), self.x + int(xs[-1]) + 1, self.y + int(ys[-1]) + 1


# One number is a code, four are a box, and more are a polygon's x, y pairs.
type VotRegion = tuple[float, ...] | RleMask


@dataclass(frozen=True, eq=False)
class RegionArray:
    """A region for each frame. Status codes, boxes and quadrilaterals are packed into one array."""

    values: NDArray[np.float64]  # [N, 8], padded with NaN
    value_counts: NDArray[np.int64]  # [N]: 1, 4 or 8, or 0 for an irregular region
    irregular_regions: Mapping[int, VotRegion] = field(default_factory=dict)

    @classmethod
    def from_regions(cls, rows: list[VotRegion]) -> RegionArray:
        # An RleMask has length 5, so it is irregular.
        irregular = {index: row for index, row in enumerate(rows) if len(row) not in REGULAR_VALUE_COUNTS}
        regular = [() if index in irregular else row for index, row in enumerate(rows)]
        return cls._from_flat_values(
            [value for row in regular for value in row], list(map(len, regular)), irregular
        )

    @classmethod
    def from_boxes(cls, boxes: Boxes) -> RegionArray:
        return cls._from_flat_values(boxes.ravel(), [4] * len(boxes), {})

    @classmethod
    def _from_flat_values(
        cls, values: Any, counts: list[int], irregular: Mapping[int, VotRegion]
    ) -> RegionArray:
        regions = cls(np.full((len(counts), 8), np.nan), np.array(counts, dtype=np.int64), irregular)
        regions.values[np.arange(8) < regions.value_counts[:, None]] = values
        return regions

    def __len__(self) -> int:
        return len(self.value_counts)

    def __getitem__(self, index: int) -> VotRegion:
        return self.irregular_regions.get(index) or tuple(
            self.values[index, : self.value_counts[index]].tolist()
        )

    def to_corners(self, frames: slice = slice(None)) -> NDArray[np.float64]:
        """Return [4, xy, N] quadrilateral corners; NaN for status codes and irregular regions."""
        values = self.values[frames].T.copy()
        x, y, w, h = values[:4]
        box_corners = [x, y, x + w, y, x + w, y + h, x, y + h]
        return np.where(self.value_counts[frames] == 8, values, box_corners).reshape(4, 2, -1)

    def to_bounding_boxes(self) -> Boxes:
        """Return [N, 4] xywh boxes; NaN for status codes and empty masks."""
        corners = self.to_corners()
        extents = np.vstack([corners.min(axis=0), corners.max(axis=0)]).T
        for index, region in self.irregular_regions.items():
            if isinstance(region, RleMask):
                extents[index] = region.compute_bounds() or np.nan
            else:
                extents[index] = min(region[::2]), min(region[1::2]), max(region[::2]), max(region[1::2])
        return np.where(self.value_counts[:, None] == 4, self.values[:, :4], xyxy_to_xywh(extents))


def read_regions(path: Path) -> RegionArray:
    """Read a text file, or the .bin that newer versions of vot-toolkit write."""
    if path.suffix == ".bin":
        try:
            return RegionArray.from_regions(list(_parse_binary_regions(path.read_bytes())))
        except (struct.error, ValueError) as error:
            raise CswinError(f"{path} is not a valid binary region file: {error}") from None
    lines = read_text(path).rstrip().split("\n")
    counts = [line.count(",") + 1 for line in lines]
    if set(counts) <= REGULAR_VALUE_COUNTS and all(lines):
        with suppress(ValueError):  # fast path; the line-by-line parser below reports the invalid line
            return RegionArray._from_flat_values(
                np.loadtxt([",".join(lines)], delimiter=",", comments=None), counts, {}
            )
    if any(map(MASK_PREFIX.match, lines)):
        return RegionArray.from_regions(
            [_parse_toolkit_line(path, line_number, line) for line_number, line in read_numbered_lines(path)]
        )
    return RegionArray.from_regions(
        [_validate_region_row(path, line_number, tuple(row)) for line_number, row in read_number_rows(path)]
    )


def _parse_toolkit_line(path: Path, line_number: int, line: str) -> VotRegion:
    """Parse a line of a file with masks. Only toolkits write those, so the syntax is strict."""
    try:
        if not MASK_PREFIX.match(line):
            return _validate_region_row(path, line_number, tuple(map(float, line.split(","))))
        x, y, width, height, *runs = map(int, line[1:].split(","))
        return _create_mask(x, y, width, height, tuple(runs))
    except ValueError:
        raise CswinError(
            f"{path}, line {line_number}: expected numbers, or a mask as mX,Y,W,H with valid run lengths"
        ) from None


def _validate_region_row(path: Path, line_number: int, row: tuple[float, ...]) -> VotRegion:
    if len(row) != 1 and (len(row) < 4 or len(row) % 2):
        raise CswinError(
            f"{path}, line {line_number}: expected a code, box or polygon, got {len(row)} numbers"
        )
    return row


def _create_mask(x: int, y: int, width: int, height: int, runs: tuple[int, ...]) -> RleMask:
    if min(width, height, *runs) < 0 or sum(runs) > width * height or max(width, height) >= 2**14:
        raise ValueError(f"invalid run lengths for a mask of {width}x{height} pixels")
    return RleMask(x, y, width, height, runs)


def _parse_binary_regions(data: bytes) -> Iterator[VotRegion]:
    offset = 0

    def read_values(layout: str) -> tuple[int, ...]:
        nonlocal offset
        values = struct.unpack_from("<" + layout, data, offset)
        offset += struct.calcsize("<" + layout)
        return values

    _version, count = read_values("hI")
    for _ in range(count):
        match read_values("B")[0]:
            case 0:
                yield read_values("I")
            case 1:
                yield read_values("4f")
            case 2:
                yield read_values(f"{2 * read_values('H')[0]}f")
            case 3:
                x, y, width, height, run_count = read_values("hhHHH")
                yield _create_mask(x, y, width, height, read_values(f"{run_count}H"))
            case region_type:
                raise ValueError(f"unknown region type {region_type}")
