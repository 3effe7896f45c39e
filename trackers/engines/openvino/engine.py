"""The CPU engine, which runs graphs compiled by OpenVINO. A cache hit does not import torch."""

import json
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from importlib.metadata import version
from queue import SimpleQueue
from typing import Any

import numpy as np

from cswin.core.hardware import count_usable_cores
from cswin.core.hashing import hash_description
from cswin.trackers.engines.openvino.cache import CacheEntry, get_or_compile
from cswin.trackers.engines.openvino.runtime import (
    ISA_LIMIT,
    get_compile_options,
    get_core,
    get_cpu_capabilities,
)
from cswin.trackers.inference import ConcurrentEngine, NamedArrays
from cswin.trackers.model import TrackerModel
from cswin.trackers.presets import get_method_modules
from cswin.trackers.source_hash import compute_source_hash

# The suffix of the cache member with a graph's input and output names, which compilation discards.
IO_NAMES_SUFFIX = ".names"
_LIBRARIES = ("openvino", "timm", "torch", "torchvision")


class OpenVinoEngine(ConcurrentEngine):
    """Runs a single sample on all threads, and several samples in parallel streams, which scales better.

    Samples are never stacked into a batch, so a target's boxes do not depend on the other targets.
    """

    def __init__(self, blobs: CacheEntry, precision: str, threads: int | None = None) -> None:
        self.blobs, self.precision = blobs, precision
        self.threads = threads or get_core().get_property("CPU", "RANGE_FOR_STREAMS")[1]
        self.sessions: dict[tuple[str, int], InferenceSession] = {}
        self.pool = ThreadPoolExecutor(self.threads)

    def warm_up(self) -> None:
        """Load the graphs in parallel, since importing one and generating its kernels is single-threaded."""
        graphs = [name for name in self.blobs if not name.endswith(IO_NAMES_SUFFIX)]
        # The last graph is the largest, so it starts first.
        list(self.pool.map(lambda graph: self._get_session(graph, 1).warm_up(), reversed(graphs)))

    def run(self, graph: str, samples: Sequence[NamedArrays]) -> list[NamedArrays]:
        session = self._get_session(graph, len(samples))
        return list((self.pool.map if len(samples) > 1 else map)(session.infer, samples))

    def submit(self, graph: str, sample: NamedArrays, concurrency: int) -> Future[NamedArrays]:
        return self.pool.submit(self._get_session(graph, concurrency).infer, sample)

    def _get_session(self, graph: str, concurrency: int) -> InferenceSession:
        # Only powers of two, so that few copies of a graph are ever loaded.
        stream_count = min(self.threads, 1 << concurrency.bit_length() - 1)
        if (graph, stream_count) not in self.sessions:
            options = get_compile_options(self.precision, self.threads, stream_count)
            compiled = get_core().import_model(self.blobs[graph], "CPU", options)
            input_names, output_names = json.loads(self.blobs[graph + IO_NAMES_SUFFIX])
            self.sessions[graph, stream_count] = InferenceSession(
                compiled, input_names, output_names, stream_count
            )
        return self.sessions[graph, stream_count]


class InferenceSession:
    """A loaded graph, with one infer request for each of its streams. Any thread may call it."""

    def __init__(
        self, compiled: Any, input_names: list[str], output_names: list[str], stream_count: int
    ) -> None:
        self.compiled, self.input_names, self.output_names = compiled, input_names, output_names
        self.idle_requests: SimpleQueue[Any] = SimpleQueue()
        for _ in range(stream_count):
            self.idle_requests.put(compiled.create_infer_request())

    def warm_up(self) -> None:
        self.infer(dict.fromkeys(self.input_names, np.zeros(())))

    def infer(self, sample: NamedArrays) -> NamedArrays:
        request = self.idle_requests.get()
        try:
            for name, tensor in zip(self.input_names, request.input_tensors, strict=True):
                tensor.data[0] = sample[name]
            request.infer(share_outputs=True)
            outputs = zip(self.output_names, request.output_tensors, strict=True)
            return {name: np.array(tensor.data[0]) for name, tensor in outputs}
        finally:
            self.idle_requests.put(request)


def compile_graph(name: str, graph: Any, precision: str) -> CacheEntry:
    """Compile the OpenVINO `graph`, and return the two cache members from which an engine loads it."""
    io_names = [
        [node.friendly_name for node in nodes] for nodes in (graph.get_parameters(), graph.get_results())
    ]
    compiled = get_core().compile_model(graph, "CPU", get_compile_options(precision))
    return {name: compiled.export_model().getvalue(), name + IO_NAMES_SUFFIX: json.dumps(io_names).encode()}


def load_openvino_engine(model: TrackerModel, precision: str, threads: int | None = None) -> OpenVinoEngine:
    def compile_entry() -> CacheEntry:
        from cswin.trackers.engines.openvino.compiler import compile_model

        return compile_model(model, precision, threads or count_usable_cores())

    engine = OpenVinoEngine(
        get_or_compile(compute_cache_key(model, precision), compile_entry), precision, threads
    )
    engine.warm_up()
    return engine


def compute_cache_key(model: TrackerModel, precision: str) -> str:
    """Hash everything that determines the compiled graphs."""
    # Only int8 depends on the tracking loop, which makes its calibration inputs.
    modules = get_method_modules(model.method, include_tracker=precision == "int8")
    description = [
        model.method,
        model.weights_hash,
        model.settings_to_dict(),
        precision,
        compute_source_hash([__name__, *modules]),
        [version(library) for library in _LIBRARIES],
        get_core().get_property("CPU", "FULL_DEVICE_NAME"),  # a home directory may be shared between machines
        get_cpu_capabilities(),
        ISA_LIMIT,
    ]
    return hash_description(description, 32)
