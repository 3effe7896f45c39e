"""Training images, decoded once into a file that all loader processes memory-map."""

import json
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import Any

import cv2
import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from cswin.core.files import write_text_atomic
from cswin.core.hashing import hash_description
from cswin.sequences.boxes import Frame
from cswin.sequences.errors import CswinError
from cswin.sequences.frames import open_footage, read_image
from cswin.training.datasets.tracks import ImageRef, ObjectTrack

TEMPORARY_CACHE_DIRNAME = ".image-cache"  # in the output directory, and deleted after the run
PYRAMID_LEVEL_COUNT = 3  # full, half and quarter resolution
MAX_CACHE_BYTES = 16 << 30
MAX_CACHED_FILES = 100_000  # a larger dataset is read from its own files


class ImageCache:
    """Random access to the images of `tracks`.

    Decoding costs several times all other work on a sample, so small datasets are decoded into `directory`,
    which runs on the same data may share. Past the size limit, video frames are stored as JPEG.
    """

    def __init__(self, tracks: Iterable[ObjectTrack], directory: Path) -> None:
        images = _select_cached_images(list(tracks))
        modification_times = [
            (str(path), path.stat().st_mtime_ns) for path in dict.fromkeys(image.path for image in images)
        ]
        key = hash_description([modification_times, [image.frame_index for image in images]])
        self._file = directory / f"{key}.pixels"
        index_path = self._file.with_suffix(".json")
        directory.mkdir(parents=True, exist_ok=True)
        with FileLock(self._file.with_suffix(".lock")):
            if not index_path.exists():
                locations = _write_cache(images, self._file)
                write_text_atomic(index_path, json.dumps([locations.get(image) for image in images]))
        self._locations = dict(zip(images, json.loads(index_path.read_bytes()), strict=True))

    def __getstate__(self) -> dict[str, Any]:
        return {"_file": self._file, "_locations": self._locations}

    @cached_property
    def _bytes(self) -> NDArray[np.uint8]:
        return np.asarray(np.memmap(self._file, np.uint8, "r"))

    def read_image(self, image: ImageRef, level: int = 0) -> Frame:
        """Return the image as RGB uint8 [H, W, 3], downscaled by 2 ** `level`."""
        locations = self._locations.get(image)
        if locations is None:
            return _build_pyramid(read_image(image.path), level + 1)[level]
        start, end, shape = locations[level]
        stored = self._bytes[start:end]
        return stored.reshape(shape) if shape else np.asarray(cv2.imdecode(stored, cv2.IMREAD_COLOR))


def _select_cached_images(tracks: list[ObjectTrack]) -> list[ImageRef]:
    video_tracks = [track for track in tracks if track.images[0].frame_index is not None]
    is_small = (
        sum(len(track.images) for track in tracks if track.images[0].frame_index is None) <= MAX_CACHED_FILES
    )
    images = {image for track in (tracks if is_small else video_tracks) for image in track.images}
    return sorted(images, key=lambda image: (str(image.path), image.frame_index or 0))


def _write_cache(images: list[ImageRef], file: Path) -> dict[ImageRef, list[Any]]:
    """Write the images' pyramids consecutively, and return each level's start, end and shape."""
    frames_by_path: dict[Path, set[int | None]] = defaultdict(set)
    for image in images:
        frames_by_path[image.path].add(image.frame_index)
    max_bytes = min(MAX_CACHE_BYTES, shutil.disk_usage(file.parent).free // 2)
    locations: dict[ImageRef, list[Any]] = defaultdict(list)
    write_lock = Lock()

    def cache_file(path: Path) -> None:
        if None in frames_by_path[path] and output.tell() > max_bytes:
            return
        for image, frame in _decode_frames(path, frames_by_path[path]):
            for level in _build_pyramid(frame, PYRAMID_LEVEL_COUNT):
                is_raw = output.tell() <= max_bytes or image.frame_index is None
                stored = np.ascontiguousarray(level) if is_raw else cv2.imencode(".jpg", level)[1]
                with write_lock:
                    start = output.tell()
                    output.write(stored.data)
                    locations[image].append((start, start + stored.size, level.shape if is_raw else None))

    with file.open("wb") as output, ThreadPoolExecutor() as pool:
        list(pool.map(cache_file, frames_by_path))
    return locations


def _decode_frames(path: Path, frames: set[int | None]) -> Iterator[tuple[ImageRef, Frame]]:
    if None in frames:
        yield ImageRef(path), read_image(path)
        return
    remaining = set(frames)
    with closing(iter(open_footage(path))) as source:
        for frame_index, _, frame in source:
            if frame_index in remaining:
                remaining.remove(frame_index)
                yield ImageRef(path, frame_index), frame
            if not remaining:
                return
    raise CswinError(f"{path} has fewer frames than its annotations have rows")


def _build_pyramid(frame: Frame, level_count: int) -> list[Frame]:
    pyramid = [frame]
    while len(pyramid) < level_count:
        last = pyramid[-1]
        halved = (
            cv2.resize(last, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            if min(last.shape[:2]) > 1
            else last
        )
        pyramid.append(np.asarray(halved, np.uint8))
    return pyramid
