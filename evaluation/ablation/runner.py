"""Running an ablation's trials and timings, and reusing what an earlier run stored."""

import json
import re
import shutil
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from cswin.core.locking import lock_directory
from cswin.core.progress import ProgressCallback
from cswin.core.workers import TaskCrash, run_on_workers
from cswin.evaluation.ablation.planning import Ablation, StudyPlan
from cswin.evaluation.ablation.results import STUDY_RESULTS_FILENAME, StudyResults
from cswin.evaluation.ablation.trials import run_trial
from cswin.evaluation.execution.placement import create_workers, get_default_worker_count
from cswin.evaluation.profiling.speed import SpeedTestConfig, measure_tracker_speed
from cswin.evaluation.scores import Scores
from cswin.sequences.errors import CswinError
from cswin.trackers.presets import PRESETS
from cswin.training.datasets.image_cache import TEMPORARY_CACHE_DIRNAME

QUICK_RUN_NOTE = (
    "A quick run on synthetic clips: it demonstrates the study, and says little about real video."
)
INTERVALS_NOTE = "Brackets are 95% intervals over sequences, not over seeds, and paired for differences."
SPEED_TEST_CONFIG = SpeedTestConfig(frame_count=60)


def run_ablation(
    ablation: Ablation, overwrite: bool, on_progress: ProgressCallback, print_status: Callable[[str], None]
) -> tuple[list[StudyResults], list[str]]:
    """Run what the output directory lacks. Return the finished studies, and the errors of failed trials."""
    directory = ablation.output_directory
    with lock_directory(directory):
        finished = {
            plan.study.name: results
            for plan in ablation.plans
            if not overwrite and (results := _load_stored_results(plan, directory / plan.study.name))
        }

        def store_results(results: StudyResults) -> None:
            results.save(directory / results.study.name)
            finished[results.study.name] = results

        print_status(_describe_reuse(ablation, list(finished.values())))
        errors = _run_pending_trials(ablation, on_progress)
        for plan in ablation.plans:
            evaluations = [item for by_variant in plan.evaluations.values() for item in by_variant.values()]
            if (
                plan.trials
                and plan.study.name not in finished
                and all(item.is_complete for item in evaluations)
            ):
                store_results(_collect_scores(plan))
        # Timing comes last, when all scores are stored and no trial competes for the CPU.
        for plan in ablation.plans:
            results = finished.get(plan.study.name)
            if plan.settings and not results:
                on_progress(0, status=f"timing {plan.study.name}")
                store_results(_measure_network_costs(plan, ablation.device))
            elif results and plan.study.speed and not results.costs:
                on_progress(0, status=f"timing {plan.study.name}")
                store_results(_add_tracker_speeds(plan, results))
    return list(finished.values()), errors


def _load_stored_results(plan: StudyPlan, directory: Path) -> StudyResults | None:
    if not (directory / STUDY_RESULTS_FILENAME).exists():
        return None
    stored = StudyResults.load(directory)
    if _normalize_identity(stored.plan) != _normalize_identity(plan.identity):
        raise CswinError(f"{directory} holds another run of this study; give another --out, or --overwrite")
    return replace(stored, study=plan.study)


def _normalize_identity(identity: dict[str, Any]) -> str:
    """A cost study's identity holds the repr of its settings. Drop the class names, which may change."""
    return re.sub(r"(?<==)\w+\(", "(", json.dumps(identity, sort_keys=True))


def _describe_reuse(ablation: Ablation, stored_results: list[StudyResults]) -> str:
    trials = ablation.trials.values()
    result_counts = [item.count_results() for trial in trials for item in trial.evaluations.values()]
    counts: dict[str, list[tuple[int, int]]] = {
        "trained networks": [(not trial.needs_training, 1) for trial in trials if trial.trainer],
        "results": result_counts,
        "timings": [
            *(
                (len(results.costs), 0)
                for results in stored_results
                if results.study.speed or not results.scores
            ),
            *((0, len(plan.study.variants)) for plan in ablation.plans if plan.settings or plan.study.speed),
        ],
    }
    parts = [
        f"{sum(reused for reused, _ in pairs)} of {sum(total for _, total in pairs)} {noun}"
        for noun, pairs in counts.items()
        if pairs
    ]
    return f"{', '.join(plan.study.name for plan in ablation.plans)}: reused {', '.join(parts)}"


def _run_pending_trials(ablation: Ablation, on_progress: ProgressCallback) -> list[str]:
    """Return one message for each distinct error."""
    if not (trials := ablation.list_pending_trials()):
        return []
    on_progress(0, total=sum(trial.count_pending_steps() for trial in trials))
    job_count, thread_count = ablation.count_parallel_jobs()
    workers = create_workers(ablation.device, job_count, thread_count)
    work = partial(run_trial, worker_count=max(1, get_default_worker_count(ablation.device) // job_count))
    names_by_error = defaultdict(list)
    try:
        with closing(run_on_workers(workers, work, trials)) as events:
            for event in events:
                if isinstance(event, TaskCrash):
                    names_by_error[event.reason].append(repr(event.task.name))
                else:
                    on_progress(event.steps, status=event.status)
    finally:
        shutil.rmtree(ablation.output_directory / TEMPORARY_CACHE_DIRNAME, ignore_errors=True)
    return [f"{', '.join(names)} failed: {error}" for error, names in names_by_error.items()]


def _collect_scores(plan: StudyPlan) -> StudyResults:
    scores = {
        gain: Scores.merge(evaluation.load_scores(name) for name, evaluation in by_variant.items())
        for gain, by_variant in plan.evaluations.items()
    }
    reference = plan.trials[plan.study.reference]
    if reference.trainer is None:
        training = "Every variant uses"
    elif all(trial is reference for trial in plan.trials.values()):
        training = "All variants share one network, trained by"
    elif all(trial.description == reference.description for trial in plan.trials.values()):
        training = "Each variant was trained by"
    else:
        training = "The reference was trained by"
    size = "" if scores[1].subset else f", {len(scores[1].sequences)} sequences"  # a subset's label has it
    precision = plan.evaluations[1][plan.study.reference].spec.precision
    sentences = [
        *([QUICK_RUN_NOTE] if plan.identity["quick"] else []),
        f"{training} {reference.description}.",
        f"Scored on {scores[1].label}{size}: {scores[1].rule_text}, in {precision}.",
        INTERVALS_NOTE,
    ]
    return StudyResults(plan.study, plan.identity, " ".join(sentences), scores)


def _add_tracker_speeds(plan: StudyPlan, results: StudyResults) -> StudyResults:
    costs = {}
    for name, evaluation in plan.evaluations[1].items():
        timing = measure_tracker_speed(replace(evaluation.spec, label=name), SPEED_TEST_CONFIG)
        costs[name] = {"fps": timing.fps, "ms": timing.mean_ms}
    note = f"Speed is of one 720p stream with {timing.engine} in {timing.precision} on {timing.hardware}."
    return replace(results, costs=costs, method=f"{results.method} {note}")


def _measure_network_costs(plan: StudyPlan, device: str) -> StudyResults:
    from cswin.evaluation.profiling.network_cost import measure_network_cost

    costs = {}
    for name, settings in plan.settings.items():
        cost = measure_network_cost(PRESETS[plan.study.recipe].method, settings, device)
        costs[name] = {"fps": 1000 / cost.milliseconds, "ms": cost.milliseconds, "megabytes": cost.megabytes}
    method = (
        f"One forward pass of {plan.study.recipe}'s network with random weights, in eager torch and float32, "
        f"on {cost.hardware}. Memory excludes the weights."
    )
    return StudyResults(plan.study, plan.identity, method, costs=costs)
