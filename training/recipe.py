"""Recipes: TOML files that specify a network, its sampling and its training stages."""

from collections.abc import Mapping
from copy import replace
from pathlib import Path
from typing import Any, Literal

from msgspec import field

from cswin.core.text import read_toml
from cswin.sequences.errors import WrongCall
from cswin.trackers.settings import (
    Fraction,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ProperFraction,
    ValidatedStruct,
    convert_value,
    merge_overrides,
    override,
)
from cswin.training.sampling.settings import SamplingSettings

RECIPES_DIRECTORY = Path(__file__).parent / "recipes"
RECIPE_VERSION = 1
NETWORK_KEYS = ("template_size", "search_size", "aspect_margin", "masks")


class TrainingStage(ValidatedStruct, frozen=True):
    """One run of an optimizer.

    `warmup`, `step_at`, `decay` and `unfreeze_at` are fractions of the stage. `first_rate`, `last_rate` and
    `backbone_rate` are multiples of the learning rate `rate`.
    """

    samples: PositiveInt = 10_000
    batch: PositiveInt = 32  # over all processes
    optimiser: Literal["adamw", "sgd"] = "adamw"
    muon: tuple[str, ...] = ()  # name prefixes of the weight matrices that Muon trains
    rate: PositiveFloat = 1e-4
    momentum: ProperFraction = 0.9
    weight_decay: NonNegativeFloat = 1e-4
    decay_biases: bool = False  # whether biases and the scales of norms decay too
    clip: PositiveFloat = 1.0  # maximum gradient norm
    schedule: Literal["cosine", "step", "exponential", "constant"] = "cosine"
    warmup: ProperFraction = 0.0
    first_rate: NonNegativeFloat = 0.0  # at the start of the warm-up
    last_rate: NonNegativeFloat = 0.0
    step_at: ProperFraction = 0.8  # when the step schedule falls to `last_rate`
    decay: Fraction = 0.0  # the final fraction of a constant schedule, which falls linearly to `last_rate`
    backbone_rate: NonNegativeFloat = 0.1  # 0 keeps the backbone frozen
    unfreeze_at: ProperFraction = 0.0
    only: tuple[str, ...] = ()  # if set, the name prefixes of the only parameters to train
    average: ProperFraction = 0.0  # per-step decay of the weights' EMA, which is the stage's result; 0 is off
    distinct: NonNegativeInt = 0  # if set, cycle through this many samples
    validations: NonNegativeInt = 10
    sampling: dict[str, Any] = field(default_factory=dict)  # overrides of the recipe's sampling

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.schedule in ("step", "exponential") and self.last_rate == 0:
            raise WrongCall(f"last_rate must be > 0 for the {self.schedule} schedule, got 0")

    @property
    def step_count(self) -> int:
        return -(-self.samples // self.batch)


class Recipe(ValidatedStruct, frozen=True):
    """A validated recipe. docs/training.md describes each key."""

    preset: str = "cswintt-lite"
    seed: NonNegativeInt = 0
    start: Literal["backbone", "shipped", "random"] = "backbone"  # which pretrained weights to load
    compact: bool = False  # whether the weights are stored in 8 bits
    # The fraction of samples drawn from static images; None weights datasets regardless of their kind.
    stills: Fraction | None = None
    dataset_weights: dict[str, float] = field(default_factory=dict)  # by dataset name; the default is 1
    held_out: ProperFraction = 0.02  # the fraction of each dataset kept for validation
    validation_samples: NonNegativeInt = 256
    checkpoint_seconds: NonNegativeFloat = 60.0
    settings: dict[str, Any] = field(default_factory=dict)  # overrides of the preset's settings
    sampling: dict[str, Any] = field(default_factory=dict)
    stages: dict[str, TrainingStage] = field(default_factory=dict)  # run in order

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, weight in self.dataset_weights.items():
            convert_value(weight, PositiveFloat, f"dataset_weights.{name}")
        for stage in self.stages:
            self.get_stage_sampling(stage)  # validates it before any stage runs

    @property
    def sample_count(self) -> int:
        return sum(stage.step_count * stage.batch for stage in self.stages.values())

    def get_stage_sampling(self, stage: str, settings: ValidatedStruct | None = None) -> SamplingSettings:
        """Return the sampling settings of `stage`, with NETWORK_KEYS taken from the network's `settings`.

        A stage that is named after a subnetwork, such as `refiner`, takes them from that subnetwork.
        """
        if hasattr(subnetwork := getattr(settings, stage, None), "search_size"):
            settings = subnetwork
        network_values = {name: getattr(settings, name) for name in NETWORK_KEYS if hasattr(settings, name)}
        common = override(SamplingSettings(**network_values), self.sampling, "sampling.")
        sampling = override(common, self.stages[stage].sampling, f"stages.{stage}.sampling.")
        for name, value in network_values.items():
            if getattr(sampling, name) != value:
                raise WrongCall(
                    f"sampling.{name} is {getattr(sampling, name)}, but the network takes {value}"
                )
        return sampling

    def with_budget(self, samples: int) -> Recipe:
        """Scale all stages by one factor, to about `samples` in total."""
        scale = samples / sum(stage.samples for stage in self.stages.values())
        stages = {
            name: replace(stage, samples=max(1, round(stage.samples * scale)))
            for name, stage in self.stages.items()
        }
        return replace(self, stages=stages)


def load_recipe(name_or_path: str | Path, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """Read a built-in recipe or a TOML file, and apply nested `overrides`.

    Overrides of stage `*` apply to every stage. A stage with 0 samples is dropped.
    """
    table = _read_recipe_table(str(name_or_path), Path(), ())
    names = _get_stage_tables(table, name_or_path).keys()
    table = merge_overrides(table, overrides or {})
    stages = _get_stage_tables(table, name_or_path)
    common_overrides = stages.pop("*", {})
    if unknown := stages.keys() - names:
        raise WrongCall(f"recipe {name_or_path} has no stage {min(unknown)}, only {', '.join(names)}")
    stages = {
        name: merge_overrides(stage, common_overrides)
        for name, stage in stages.items()
        if stage.get("samples") != 0
    }
    if not stages:
        raise WrongCall(f"every stage of recipe {name_or_path} has 0 samples")
    return build_recipe(table | {"stages": stages})


def build_recipe(table: dict[str, Any]) -> Recipe:
    """Validate a nested table that extends no other recipe."""
    stages = {
        name: override(TrainingStage(), stage, f"stages.{name}.") for name, stage in table["stages"].items()
    }
    return override(Recipe(), table | {"stages": stages})


def _get_stage_tables(table: dict[str, Any], recipe: str | Path) -> dict[str, Any]:
    stages = table.get("stages")
    if not (
        stages and isinstance(stages, dict) and all(isinstance(stage, dict) for stage in stages.values())
    ):
        raise WrongCall(f"recipe {recipe} needs a table for each stage, such as [stages.box]")
    return dict(stages)


def _read_recipe_table(name: str, directory: Path, descendants: tuple[Path, ...]) -> dict[str, Any]:
    built_in = {path.stem: path for path in RECIPES_DIRECTORY.glob("*.toml")}
    path = built_in.get(name, directory / name)
    if not path.is_file():
        raise WrongCall(f"no recipe {name}: give a TOML file, or one of {', '.join(sorted(built_in))}")
    if path.resolve() in descendants:
        raise WrongCall(f"recipe {path} extends itself")
    table = dict(read_toml(path))
    if table.pop("version", RECIPE_VERSION) != RECIPE_VERSION:
        raise WrongCall(f"{path} is not a recipe of version {RECIPE_VERSION}, the one that this cswin reads")
    if "extends" not in table:
        return table
    return merge_overrides(
        _read_recipe_table(str(table.pop("extends")), path.parent, (*descendants, path.resolve())), table
    )
