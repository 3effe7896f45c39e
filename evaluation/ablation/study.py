"""An ablation study: variants of one recipe, described in a TOML file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from cswin.core.versioned import read_versioned_table
from cswin.sequences.errors import CswinError, WrongCall
from cswin.sequences.sequence import ProtocolName
from cswin.trackers.settings import PositiveInt

STUDIES_DIRECTORY = Path(__file__).parent / "studies"
STUDY_VERSION = 1


class Study(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    title: str
    variants: Annotated[dict[str, dict[str, Any]], Meta(min_length=2)]  # recipe overrides by variant name
    reference: str  # the variant that the others are compared with
    measure: Literal["accuracy", "cost"] = "accuracy"  # "cost" trains nothing, and `recipe` is then a preset
    recipe: str = "cswintt-lite"
    quick_recipe: str = ""  # replaces `recipe` in a run without training data
    budget: PositiveInt = 40_000  # training samples per variant
    protocol: ProtocolName | None = None  # None selects the suite's protocol
    speed: bool = False  # whether each variant's tracker is timed
    gains: tuple[Annotated[float, Meta(gt=0, lt=1)], ...] = ()  # pixel multipliers of darkened suites
    paper_note: str = ""
    paper: dict[str, dict[str, int | float]] = {}  # published values by column and variant

    def __post_init__(self) -> None:
        names = {self.reference, *(name for column in self.paper.values() for name in column)}
        if unknown := names - self.variants.keys():
            raise ValueError(f"there is no variant {min(unknown)!r}, only {', '.join(self.variants)}")
        for name, overrides in self.variants.items():
            if self.measure == "cost" and overrides.keys() - {"settings"}:
                raise ValueError(f'variant {name!r} can override only settings, since measure is "cost"')


def list_builtin_studies() -> dict[str, Path]:
    """Return the paths of the shipped studies by name."""
    return {path.stem: path for path in sorted(STUDIES_DIRECTORY.glob("*.toml"))}


def load_study(name_or_path: str) -> Study:
    """Read a built-in study or a TOML file. Recipe paths in a file are relative to that file."""
    builtin_studies = list_builtin_studies()
    path = builtin_studies.get(name_or_path, Path(name_or_path))
    if not (path.is_file() and path.suffix.lower() == ".toml"):
        raise WrongCall(f"no study {name_or_path}: give a .toml file, or one of {', '.join(builtin_studies)}")
    try:
        table = read_versioned_table(path, STUDY_VERSION)
    except CswinError as error:
        raise WrongCall(str(error)) from None
    for key in ("recipe", "quick_recipe"):
        if str(table.get(key)).endswith(".toml"):
            table[key] = str(path.parent / table[key])
    variants = table.get("variants")
    defaults = {
        "title": path.stem,
        "reference": next(reversed(variants), "") if isinstance(variants, dict) else "",
    }
    try:
        return msgspec.convert(defaults | table | {"name": path.stem}, Study)
    except msgspec.ValidationError as error:
        raise WrongCall(f"{path}: {error}") from None


def broadcast_overrides(overrides: Any, settings: object) -> Any:
    """Return `overrides` with each number that replaces a tuple of `settings` repeated to its length."""
    if isinstance(settings, Struct) and isinstance(overrides, Mapping):
        return {
            name: broadcast_overrides(value, getattr(settings, name, None))
            for name, value in overrides.items()
        }
    if isinstance(settings, tuple) and isinstance(overrides, int | float):
        return [overrides] * len(settings)
    return overrides


def split_tracking_overrides(overrides: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split recipe overrides into those that affect training, and settings overrides under `loop`.

    Training never reads the `loop` settings, so variants that differ only there can share their weights.
    """
    training = dict(overrides)
    settings = training.pop("settings", {})
    if not isinstance(settings, Mapping):
        raise WrongCall(f"setting settings must be a table, got {settings!r}")
    if network_settings := {name: value for name, value in settings.items() if name != "loop"}:
        training["settings"] = network_settings
    return training, {"loop": settings["loop"]} if "loop" in settings else {}
