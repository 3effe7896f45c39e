"""The weights format: safetensors whose header names the method and its settings."""

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from msgspec import to_builtins
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from cswin.core.files import atomic_write
from cswin.sequences.errors import CswinError
from cswin.trackers.settings import ValidatedStruct

if TYPE_CHECKING:
    from torch import Tensor

WEIGHTS_VERSION = 1
_HEADER_KEY = "cswin"
_SCALE_SUFFIX = "@scale"  # ends the name of an int8 tensor's row scales
_MIN_COMPACT_SIZE = 4096  # tensors with fewer values are not worth compacting


class WeightsHeader(NamedTuple):
    method: str
    settings: dict[str, Any]
    provenance: dict[str, Any]
    checksum: int


def is_safetensors(path: Path) -> bool:
    return path.suffix.lower() == ".safetensors"


def save_weights(
    path: Path,
    method: str,
    settings: ValidatedStruct,
    state_dict: Mapping[str, Tensor],
    provenance: dict[str, Any],
    compact: bool = False,
) -> None:
    """Write `state_dict` atomically. `compact` stores large tensors as int8, at a quarter of the size."""
    arrays: dict[str, NDArray[Any]] = {}
    for name, tensor in state_dict.items():
        array = (tensor.float() if tensor.is_floating_point() else tensor).numpy(force=True).copy()
        arrays |= _compact_array(name, array) if compact else {name: array}
    header = WeightsHeader(method, to_builtins(settings), provenance, _compute_checksum(arrays))
    text = json.dumps({"format": WEIGHTS_VERSION, **header._asdict()}, default=str)
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(save(arrays, {_HEADER_KEY: text}))


def read_weights_header(path: Path) -> WeightsHeader:
    """Read the header of a weights file without loading its tensors."""
    with _report_corruption(path), safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
        if _HEADER_KEY not in metadata:
            raise CswinError(f"{path} was not made by `cswin train`: its header names no tracker")
        header = json.loads(metadata[_HEADER_KEY])
        if header["format"] > WEIGHTS_VERSION:
            raise CswinError(
                f"{path} has weights format {header['format']}, newer than {WEIGHTS_VERSION}: upgrade cswin"
            )
        return WeightsHeader(*(header[name] for name in WeightsHeader._fields))


def load_weight_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """Verify the checksum and return the state dict as NumPy arrays, floating-point ones in float32."""
    header = read_weights_header(path)
    with _report_corruption(path):
        arrays = load_file(path)
        if _compute_checksum(arrays) != header.checksum:
            raise ValueError("checksum mismatch")
    state = {}
    for name, array in arrays.items():
        if name + _SCALE_SUFFIX in arrays:
            state[name] = array * arrays[name + _SCALE_SUFFIX]
        elif not name.endswith(_SCALE_SUFFIX):
            state[name] = array.astype(np.float32) if array.dtype.kind == "f" else array
    return state


def load_weights(path: Path) -> dict[str, Tensor]:
    """Return the state dict of `load_weight_arrays` as torch tensors."""
    import torch

    return {name: torch.from_numpy(array) for name, array in load_weight_arrays(path).items()}


def _compact_array(name: str, array: NDArray[Any]) -> dict[str, NDArray[Any]]:
    if array.dtype.kind != "f" or array.ndim < 2 or array.size < _MIN_COMPACT_SIZE:
        return {name: array}
    if not name.endswith("weight"):  # position tables and the like, whose rows are not output channels
        return {name: array.astype(np.float16)}
    scale = np.abs(array).max(axis=tuple(range(1, array.ndim)), keepdims=True).clip(min=1e-30) / 127
    return {name: np.rint(array / scale).astype(np.int8), name + _SCALE_SUFFIX: scale}


def _compute_checksum(arrays: Mapping[str, NDArray[Any]]) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].tobytes(), checksum)
    return checksum


@contextmanager
def _report_corruption(path: Path) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise CswinError(
            f"the weights in {path} are corrupt ({error}): download or train them again"
        ) from error
