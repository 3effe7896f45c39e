"""The table of presets. A method is a subpackage with settings.py, network.py and tracker.py."""

import os
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

from platformdirs import user_data_path

from cswin.trackers.settings import ValidatedStruct
from cswin.trackers.source_hash import compute_source_hash

if TYPE_CHECKING:
    from cswin.trackers.graphs import TrackingNetwork

TRACKERS_DIRECTORY = Path(__file__).parent
DEFAULT_PRESET = "cswintt-lite"
METHODS = ("cswintt", "cswintt_lite", "siamfb")
CHECKPOINT_CONVERTERS = {
    "cswintt": "cswin.trackers.cswintt.checkpoint_conversion",
    "siamfb": "cswin.trackers.siamfb.checkpoint_conversion",
}
# The published checkpoint of a preset: its download page, its name there, and its file name.
PUBLISHED_CHECKPOINTS = {
    "cswintt": (
        "https://drive.google.com/drive/folders/159MAdPTJrSFbt1RLveiksk-qe_qssfPw",
        "the authors' model",
        "CSWinTT.pth",
    ),
    "siamrpn++": (
        "https://github.com/STVIR/pysot/blob/master/MODEL_ZOO.md",
        "pysot's siamrpn_r50_l234_dwxcorr",
        "model.pth",
    ),
}
ENGINE_MODULES = {
    "openvino": "cswin.trackers.engines.openvino.engine",
    "cuda": "cswin.trackers.engines.cuda.engine",
    "eager": "cswin.trackers.engines.eager",
}


class Preset(NamedTuple):
    method: str
    settings: ValidatedStruct
    weights: Path | None  # the shipped weights file, if any


def method_module(method: str, name: str) -> ModuleType:
    """Import the module `name` (settings, network or tracker) of `method`."""
    return import_module(f"cswin.trackers.{method}.{name}")


def build_network(method: str, settings: ValidatedStruct) -> TrackingNetwork:
    """Build the network of `method` with random weights."""
    network: TrackingNetwork = method_module(method, "network").Network(settings)
    return network


def get_method_modules(method: str, include_tracker: bool = True) -> list[str]:
    """Return the names of the modules that build and load the network and, optionally, run the loop."""
    modules = ["cswin.trackers.model", f"cswin.trackers.{method}.network"]
    if method in CHECKPOINT_CONVERTERS:
        modules.append(CHECKPOINT_CONVERTERS[method])
    if include_tracker:
        modules.append(f"cswin.trackers.{method}.tracker")
    return modules


def hash_tracker_code(methods: Iterable[str] = METHODS, engines: Iterable[str] = ENGINE_MODULES) -> str:
    """Hash the code that decides the boxes of `methods` on `engines`."""
    modules = [module for method in methods for module in get_method_modules(method)]
    return compute_source_hash(modules + [ENGINE_MODULES[engine] for engine in engines])


def get_stored_weights_path(preset: str) -> Path:
    """Return the path at which `cswin weights add` stores the weights of `preset`."""
    directory = os.environ.get("CSWIN_WEIGHTS") or user_data_path("cswin", appauthor=False) / "weights"
    return Path(directory).expanduser().absolute() / f"{preset}.safetensors"


def find_default_weights(preset: str) -> Path | None:
    """Return the shipped weights file of `preset`, or else the stored one, or else None."""
    stored_path = get_stored_weights_path(preset)
    return PRESETS[preset].weights or (stored_path if stored_path.is_file() else None)


def describe_missing_weights(preset: str) -> str:
    """Return the error message that says how to get weights for `preset`."""
    if preset in PUBLISHED_CHECKPOINTS:
        url, description, filename = PUBLISHED_CHECKPOINTS[preset]
        source = f"Download {description} from\n  {url}\nand store it"
    else:
        filename = "FILE"
        source = f"None are published: train them with `cswin train {preset}`, and store the result"
    return (
        f"{preset} ships without weights. {source} with\n  cswin weights add {preset} {filename}\n"
        f"or pass --weights {filename}."
    )


def _find_shipped_weights(preset: str) -> Path | None:
    path = TRACKERS_DIRECTORY / "weights" / f"{preset}.safetensors"
    return path if path.exists() else None


PRESETS = {
    name: Preset(method, settings, _find_shipped_weights(name))
    for method in METHODS
    for name, settings in method_module(method, "settings").PRESETS.items()
}
SHIPPED_PRESETS = tuple(name for name, preset in PRESETS.items() if preset.weights)
