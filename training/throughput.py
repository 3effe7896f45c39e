"""Estimating a recipe's training time on this machine."""

from copy import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from cswin.core.timing import time_calls
from cswin.training.datasets.image_cache import ImageCache
from cswin.training.datasets.splits import TrainingData
from cswin.training.distributed import DistributedContext
from cswin.training.initialization import ModelInitializer
from cswin.training.optim.stage_optimizer import StageOptimizer, get_trainable_parameter_names
from cswin.training.sampling.augmentation import apply_color_jitter
from cswin.training.sampling.dataset import SampleDataset
from cswin.training.sampling.loader import TrainingBatch, create_training_loader

TIMED_STEP_COUNT = 3
CPU_BATCH_SIZE = 4  # this batch size already saturates a CPU
STATIC_TRACK_COUNT = 50


def estimate_training_seconds(
    initializer: ModelInitializer, data: TrainingData, context: DistributedContext
) -> float:
    """Return the estimated duration of all stages, without validation and data loading."""
    stages = initializer.recipe.stages
    return sum(
        stages[name].samples * _measure_sample_seconds(initializer, name, data, context) for name in stages
    )


def _measure_sample_seconds(
    initializer: ModelInitializer, name: str, data: TrainingData, context: DistributedContext
) -> float:
    """Time a few steps of stage `name` on a small subset of `data`."""
    stage = initializer.recipe.stages[name]
    batch = stage.batch if context.device.type == "cuda" else min(stage.batch, CPU_BATCH_SIZE)
    stage = replace(stage, batch=batch, samples=TIMED_STEP_COUNT * batch, unfreeze_at=0)
    sampling = initializer.recipe.get_stage_sampling(name, initializer.settings)
    tracks = [
        track
        for dataset in data.datasets
        for track in dataset.all_tracks[: STATIC_TRACK_COUNT if dataset.is_static_images else 1]
    ]
    network = initializer.create_network().to(context.device)
    optimizer = StageOptimizer(
        network, get_trainable_parameter_names(network), initializer.get_loss_function(name), stage, context
    )

    def train_step(indexed_batch: tuple[int, TrainingBatch]) -> None:
        step, training_batch = indexed_batch
        optimizer.step(step, apply_color_jitter(training_batch, sampling.lighting))

    with TemporaryDirectory() as directory:
        samples = SampleDataset([tracks], [1], sampling, 0, ImageCache(tracks, Path(directory)))
        batches = enumerate(create_training_loader(samples, stage, 0, context))
        return min(time_calls(train_step, batches, str(context.device))) / batch
