"""Resolving studies into trials. Every invalid variant is rejected here."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from cswin.core.hardware import count_usable_cores
from cswin.core.hashing import hash_description
from cswin.core.overrides import format_assignments
from cswin.evaluation.ablation.options import AblationOptions
from cswin.evaluation.ablation.study import Study, broadcast_overrides, split_tracking_overrides
from cswin.evaluation.ablation.trials import VARIANT_LABEL, Evaluation, Trial, darken_suite
from cswin.evaluation.execution.placement import get_default_worker_count
from cswin.evaluation.fingerprints import compute_fingerprint
from cswin.evaluation.scoring import select_scoring_rule
from cswin.sequences.errors import WrongCall
from cswin.sequences.sequence import Suite
from cswin.sequences.suites import load_suite
from cswin.sequences.synthetic import generate_suite
from cswin.trackers.engines.config import resolve_device, resolve_engine_config
from cswin.trackers.model import TrackerModel
from cswin.trackers.presets import PRESETS, hash_tracker_code
from cswin.trackers.settings import merge_overrides, override
from cswin.trackers.spec import TrackerSpec
from cswin.training.datasets.image_cache import TEMPORARY_CACHE_DIRNAME
from cswin.training.recipe import load_recipe

if TYPE_CHECKING:
    from cswin.training.datasets.splits import TrainingData
    from cswin.training.trainer import Trainer

MAX_PARALLEL_JOBS = 8  # each holds a network, its optimizer state and its batches


class StudyPlan(NamedTuple):
    study: Study
    identity: dict[str, Any]  # everything that decides the results
    trials: dict[str, Trial]  # by variant; empty in a cost study
    evaluations: dict[float, dict[str, Evaluation]]  # by gain and variant; empty in a cost study
    settings: dict[str, Any]  # the network settings by variant, in a cost study


class Ablation:
    """The plans of several studies. Variants that would get the same weights share one trial."""

    def __init__(self, studies: Sequence[Study], options: AblationOptions, temporary_directory: Path) -> None:
        self.options, self.temporary_directory = options, temporary_directory
        self.device = resolve_device(options.device)
        self.job_count = options.jobs or min(get_default_worker_count(self.device), MAX_PARALLEL_JOBS)
        self.trials: dict[Path, Trial] = {}  # by directory
        self._training_data: dict[float, TrainingData] = {}  # by held-out fraction

        resolved = [options.resolve_study(study) for study in studies]
        self.is_quick = any(self.options.is_quick_run(study, model) for study, model in resolved)
        self.output_directory = options.output_directory or Path(
            "runs/ablate-quick" if self.is_quick else "runs/ablate"
        )
        self.plans = [
            self._plan_cost_study(study)
            if study.measure == "cost"
            else self._plan_accuracy_study(study, model)
            for study, model in resolved
        ]

    def list_pending_trials(self) -> list[Trial]:
        return [trial for trial in self.trials.values() if trial.list_pending_evaluations()]

    def count_parallel_jobs(self) -> tuple[int, int]:
        """Return how many of the pending trials run at once, and the CPU threads of each."""
        job_count = max(1, min(self.job_count, len(self.list_pending_trials())))
        return job_count, max(1, count_usable_cores() // job_count)

    def load_training_data(self, trainer: Trainer) -> TrainingData:
        """Return `trainer`'s data, which is read once for all variants."""
        if trainer.recipe.held_out not in self._training_data:
            self._training_data[trainer.recipe.held_out] = trainer.load_data()
        return self._training_data[trainer.recipe.held_out]

    @cached_property
    def suite(self) -> Suite:
        options = self.options
        location = options.suite or generate_suite(
            self.temporary_directory / "synthetic", sequence_count=8, frame_count=80
        )
        suite = load_suite(location, options.suite_data, options.sequence_names)
        if suite.is_ground_truth_withheld:
            raise WrongCall(f"a study needs ground truth, which {suite.name} withholds")
        return suite

    @cached_property
    def _suite_fingerprints(self) -> dict[str, str]:
        return {sequence.name: compute_fingerprint(sequence) for sequence in self.suite.sequences}

    @cached_property
    def _data_paths(self) -> Sequence[Path]:
        # A synthetic clip has one object, so training needs many short ones. Seed 1 differs from the suite's.
        return self.options.data or [
            generate_suite(
                self.temporary_directory / "synthetic clips", sequence_count=64, frame_count=8, seed=1
            )
        ]

    def _plan_cost_study(self, study: Study) -> StudyPlan:
        if study.recipe not in PRESETS:
            raise WrongCall(
                f"{study.name} times a preset, and {study.recipe} is not one of {', '.join(PRESETS)}"
            )
        base, settings = PRESETS[study.recipe].settings, {}
        for name, overrides in study.variants.items():
            table = merge_overrides(self.options.overrides, overrides).get("settings", {})
            settings[name] = override(base, broadcast_overrides(table, base), "settings.")
        identity = {"device": self.device, "settings": {name: repr(item) for name, item in settings.items()}}
        return StudyPlan(study, identity, {}, {}, settings)

    def _plan_accuracy_study(self, study: Study, existing_model: TrackerModel | None) -> StudyPlan:
        trials: dict[str, Trial] = {}
        evaluations: dict[float, dict[str, Evaluation]] = {gain: {} for gain in (1, *study.gains)}
        for name, variant_overrides in study.variants.items():
            try:
                training_overrides, tracking_overrides = split_tracking_overrides(
                    merge_overrides(self.options.overrides, variant_overrides)
                )
                trial, model = (
                    self._plan_existing_weights(name, existing_model)
                    if existing_model
                    else self._plan_training(name, study, training_overrides)
                )
                override(model.settings, tracking_overrides, "settings.")  # validates them
            except WrongCall as error:
                raise WrongCall(f"{study.name}, variant {name!r}: {error}") from None
            trials[name] = trial = self.trials.setdefault(trial.directory, trial)
            for gain, by_variant in evaluations.items():
                by_variant[name] = self._plan_evaluation(study, trial, model, tracking_overrides, gain)
                trial.evaluations[by_variant[name].directory] = by_variant[name]
        identity = {
            "quick": self.options.is_quick_run(study, existing_model),
            "weights": {name: trial.directory.name for name, trial in trials.items()},
            "exams": [
                item.directory.name for by_variant in evaluations.values() for item in by_variant.values()
            ],
        }
        return StudyPlan(study, identity, trials, evaluations, {})

    def _plan_existing_weights(self, name: str, model: TrackerModel) -> tuple[Trial, TrackerModel]:
        key = hash_description([model.weights_hash, model.settings_to_dict()], 12)
        description = f"the weights {model.weights.name} (SHA-256 {model.weights_hash[:12]})"
        directory = self.output_directory / "trained" / key
        return Trial(name, directory, model.weights, self._append_overrides(description), None), model

    def _plan_training(
        self, name: str, study: Study, overrides: dict[str, Any]
    ) -> tuple[Trial, TrackerModel]:
        from cswin.training.initialization import ModelInitializer
        from cswin.training.trainer import Trainer

        options = self.options
        # The lengths of tuple settings come from the recipe with --set applied.
        common_overrides, _ = split_tracking_overrides(options.overrides)
        base = ModelInitializer.from_recipe(load_recipe(study.recipe, common_overrides)).settings
        overrides = overrides | {"settings": broadcast_overrides(overrides.get("settings", {}), base)}
        recipe = load_recipe(study.recipe, overrides).with_budget(study.budget)
        workers = options.workers
        if workers is None and self.device != "cpu":
            workers = max(1, count_usable_cores() // self.job_count)
        cache = options.cache or self.output_directory / TEMPORARY_CACHE_DIRNAME
        trainer = Trainer(
            recipe, self._data_paths, self.device, backbone=options.backbone, workers=workers, cache=cache
        )
        data = self.load_training_data(trainer)
        description = self._append_overrides(
            f"recipe {Path(study.recipe).stem}, {recipe.sample_count:,} samples from "
            f"{' and '.join(dataset.name for dataset in data.datasets)}, seed {recipe.seed}"
        )
        directory = self.output_directory / "trained" / trainer.hash_run(data)
        model = TrackerModel(
            trainer.initializer.method, trainer.initializer.settings, directory / "weights.safetensors"
        )
        return Trial(name, directory, model.weights, description, trainer), model

    def _append_overrides(self, description: str) -> str:
        overrides = {key: value for key, value in self.options.overrides.items() if key != "seed"}
        return ", ".join([description, *format_assignments(overrides)])

    def _plan_evaluation(
        self, study: Study, trial: Trial, model: TrackerModel, overrides: dict[str, Any], gain: float
    ) -> Evaluation:
        options, protocol = self.options, study.protocol or self.suite.protocol
        eao_range = None if protocol == "one-pass" else options.eao_range
        select_scoring_rule(self.suite, protocol, eao_range)
        engine, precision, device = resolve_engine_config(
            model, options.engine, options.precision, self.device
        )
        description = {
            "suite": [self.suite.label, self._suite_fingerprints, float(gain)],
            "protocol": [protocol, eao_range],
            "overrides": sorted(format_assignments(overrides)),
            "engine": [engine, precision, device.partition(":")[0]],
            "code": hash_tracker_code([model.method], [engine]),
        }
        preset = load_recipe(study.recipe).preset if trial.trainer is None else trial.trainer.recipe.preset
        spec = TrackerSpec(
            preset, trial.weights, engine, precision, device, label=VARIANT_LABEL, overrides=overrides
        )
        directory = trial.directory / hash_description(description, 12)
        return Evaluation(darken_suite(self.suite, gain), spec, directory, protocol, eao_range)
