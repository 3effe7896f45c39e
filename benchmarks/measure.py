"""Timing commands and function calls, and the table rows that compare them."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter
from timeit import repeat
from typing import NamedTuple

from cswin.trackers.engines.openvino.runtime import has_bfloat16

type Environment = Mapping[str, str]
type Rows = Iterator[ComparisonRow]

BENCHMARKS_DIRECTORY = Path(__file__).resolve().parent
PYTHON = sys.executable
CSWIN_COMMAND = (PYTHON, "-m", "cswin.cli")
TABLE_HEADER = "| Case | Ours | Baseline | Its value | Ratio |\n|---|--:|---|--:|--:|"
# Limits OpenVINO, torch, MKL and OpenCV to AVX2. The cores and caches remain this CPU's.
AVX2_ENVIRONMENT = {
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENCV_CPU_DISABLE": "AVX512-SKX",
}
# A process inherits its parent's peak RSS, so a small intermediate process starts the command.
PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2 ** (20 if sys.platform == "darwin" else 10))
"""


class ComparisonRow(NamedTuple):
    case: str
    value: float
    baseline_name: str
    baseline_value: float
    unit: str = "s"

    def to_markdown(self) -> str:
        value, baseline = (
            f"{number:,.{2 if number < 100 else 0}f} {self.unit}"
            for number in (self.value, self.baseline_value)
        )
        ratio = self.baseline_value / self.value
        return f"| {self.case} | {value} | {self.baseline_name} | {baseline} | {ratio:.2f}x |"


@dataclass(frozen=True)
class BenchmarkTimer:
    quick: bool = False
    cpu_time: bool = False

    def select_size[T](self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def time_call(self, function: Callable[[], object], repeat_count: int = 1) -> float:
        """Return the minimum time of `repeat_count` calls, in seconds."""
        clock = (lambda: sum(os.times()[:4])) if self.cpu_time else perf_counter
        return min(repeat(function, "gc.enable()", clock, self.select_size(repeat_count, 1), 1))

    def time_command(
        self, *arguments: object, repeat_count: int = 1, environment: Environment | None = None
    ) -> float:
        """Return the minimum time of `repeat_count` runs of a command, in seconds."""
        return self.time_call(partial(run_command, *arguments, environment=environment), repeat_count)

    def time_alternately(self, *functions: Callable[[], object], round_count: int = 5) -> list[float]:
        """Return each function's median time over rounds that call all in turn, so that drift affects all."""
        rounds = [list(map(self.time_call, functions)) for _ in range(self.select_size(round_count, 1))]
        return list(map(median, zip(*rounds, strict=True)))


def run_command(*arguments: object, environment: Environment | None = None) -> str:
    """Run a command with `environment` added to this process's, and return its standard output."""
    variables = {**os.environ, **(environment or {})}
    command = list(map(str, arguments))
    return subprocess.run(command, env=variables, check=True, capture_output=True, text=True).stdout


def measure_peak_mib(*arguments: object) -> float:
    """Return a command's peak RSS in MiB."""
    return float(run_command(PYTHON, "-c", PEAK_MEMORY_SCRIPT, *arguments))


def list_cpu_environments() -> dict[str, Environment]:
    """Return, by a suffix for the case's name, the environment of each CPU type that this one emulates."""
    return {"": {}, ", limited to AVX2": AVX2_ENVIRONMENT} if has_bfloat16() else {"": {}}


def compare_tenfold_input(case: str, large_seconds: float, small_seconds: float) -> ComparisonRow:
    """Compare with linear scaling from a tenth of the input."""
    return ComparisonRow(case, large_seconds, "ten times a tenth of the input", 10 * small_seconds)
