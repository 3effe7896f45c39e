"""The user's stored weights, for the presets that ship without any."""

import filecmp
import shutil
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import asdict

from cswin.core.files import atomic_write
from cswin.sequences.errors import CswinError, WrongCall
from cswin.trackers.checkpoints.weights_file import is_safetensors, save_weights
from cswin.trackers.model import TrackerModel, resolve_model
from cswin.trackers.presets import PRESETS, SHIPPED_PRESETS, find_default_weights, get_stored_weights_path


class WeightsStatus(NamedTuple):
    tracker: str
    status: Literal["shipped", "stored", "missing"]
    path: Path | None
    size_bytes: int | None


def store_weights(preset: str, source: Path, overwrite: bool = False) -> Path:
    """Validate the weights file `source`, store it as the default of `preset`, and return the stored path.

    A torch checkpoint is converted to safetensors. Replacing different weights requires `overwrite`.
    """
    if preset in SHIPPED_PRESETS:
        raise WrongCall(f"{preset} ships with weights; to use others, pass --weights {source}")
    model = resolve_model(preset, source)
    _check_architecture(model, preset)
    network, path = model.load_network(), get_stored_weights_path(preset)
    with atomic_write(path) as temporary_path:
        if is_safetensors(source):
            shutil.copyfile(source, temporary_path)
        else:
            provenance = {"checkpoint_sha256": model.weights_hash}
            save_weights(temporary_path, model.method, model.settings, network.state_dict(), provenance)
        if path.exists() and not overwrite and not filecmp.cmp(path, temporary_path, shallow=False):
            raise CswinError(
                f"other weights for {preset} are stored in {path}; pass --overwrite to replace them"
            )
    return path


def get_weights_status(preset: str) -> WeightsStatus:
    """Return which weights `preset` uses without --weights."""
    path = find_default_weights(preset)
    if path is None:
        return WeightsStatus(preset, "missing", None, None)
    return WeightsStatus(
        preset, "shipped" if preset in SHIPPED_PRESETS else "stored", path, path.stat().st_size
    )


def _check_architecture(model: TrackerModel, preset: str) -> None:
    """Reject the network of another preset: the file's settings would make it run under the wrong name."""
    network_settings = asdict(model.settings) | {"loop": None}
    for name, other in PRESETS.items():
        if name != preset and asdict(other.settings) | {"loop": None} == network_settings:
            raise WrongCall(f"{model.weights} holds weights for {name}, not for {preset}")
