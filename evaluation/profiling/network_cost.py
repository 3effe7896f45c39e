"""The time and memory of a network's per-frame forward pass, with random weights."""

import os
from collections.abc import Callable
from itertools import accumulate
from statistics import median
from typing import NamedTuple

import torch

from cswin.core.hardware import describe_cpu
from cswin.core.timing import time_calls
from cswin.trackers.engines.eager import inference_context
from cswin.trackers.presets import build_network
from cswin.trackers.settings import ValidatedStruct

MAX_TIMED_RUNS = 50


class NetworkCost(NamedTuple):
    milliseconds: float  # median
    megabytes: float  # peak tensor memory, excluding the weights
    hardware: str


def measure_network_cost(
    method: str, settings: ValidatedStruct, device_name: str = "cpu", duration_seconds: float = 3.0
) -> NetworkCost:
    """Time the forward pass in eager torch and float32, for about `duration_seconds` and at least once."""
    device = torch.device(device_name)
    *_, per_frame_graph = build_network(method, settings).eval().to(device).get_graphs().values()
    inputs = [example.to(device) for example in per_frame_graph.inputs.values()]

    def run_forward() -> None:
        with inference_context("float32", device):
            per_frame_graph.function(*inputs)

    # Measuring the memory also serves as the warm-up.
    if device.type == "cuda":
        peak_bytes, hardware = (
            _measure_peak_gpu_bytes(run_forward, device),
            torch.cuda.get_device_name(device),
        )
    else:
        peak_bytes, hardware = _measure_peak_cpu_bytes(run_forward), describe_cpu(torch.get_num_threads())
    durations = []
    for seconds in time_calls(lambda _: run_forward(), range(MAX_TIMED_RUNS), device_name):
        durations.append(seconds)
        if sum(durations) >= duration_seconds:
            break
    return NetworkCost(1000 * median(durations), peak_bytes / 1e6, hardware)


def _measure_peak_gpu_bytes(function: Callable[[], None], device: torch.device) -> int:
    function()  # cuBLAS and cuDNN allocate their workspaces on first use
    torch.cuda.reset_peak_memory_stats(device)
    initial_bytes = torch.cuda.memory_allocated(device)
    function()
    torch.cuda.synchronize(device)
    return torch.cuda.max_memory_allocated(device) - initial_bytes


def _measure_peak_cpu_bytes(function: Callable[[], None]) -> int:
    """Sum torch's allocation events. The process's peak RSS would mostly measure `import torch`."""
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # silences the profiler's start and stop messages
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        function()
    assert profile.kineto_results
    allocations = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    allocations.sort(key=lambda event: event.start_ns())
    return max(accumulate(int(event.nbytes()) for event in allocations))
