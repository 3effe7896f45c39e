"""Run the selected benchmark cases, and print a Markdown table for each section."""

import os
import shlex
from collections.abc import Sequence
from contextlib import chdir
from importlib import import_module
from subprocess import CalledProcessError
from tempfile import TemporaryDirectory
from time import perf_counter

import click

from benchmarks.measure import TABLE_HEADER, BenchmarkTimer
from cswin.core.hardware import count_usable_cores, get_cpu_name
from cswin.trackers.engines.openvino.runtime import has_bfloat16

# Section NAME is the module NAME.py: its docstring gives the method, and CASES its functions by name.
SECTIONS = (
    "engines",
    "track",
    "growth",
    "keyframes",
    "render",
    "convert",
    "eval",
    "tune",
    "score",
    "results",
    "suites",
    "report",
    "pack",
    "train",
    "ablate",
)


@click.command()
@click.argument("selectors", metavar="[SECTION[/CASE]]...", nargs=-1)
@click.option("--list", "list_only", is_flag=True, help="List the selected cases, and run nothing.")
@click.option("--quick", is_flag=True, help="Use tiny inputs, only to check that the benchmarks run.")
@click.option("--cpu-time", is_flag=True, help="Measure CPU time, which load disturbs less (not in engines).")
def main(selectors: Sequence[str], list_only: bool, quick: bool, cpu_time: bool) -> None:
    """Time the selected cases, or all. A ratio is the baseline's value over ours, so higher is better."""
    sections = {name: import_module(f"benchmarks.{name}") for name in SECTIONS}
    cases = [(name, case) for name, section in sections.items() for case in section.CASES]
    if unknown := set(selectors) - {*SECTIONS, *map("/".join, cases)}:
        raise click.UsageError(f"there is no section or case {min(unknown)}; see --list")
    cases = [case for case in cases if not selectors or {case[0], "/".join(case)} & set(selectors)]
    if list_only:
        click.echo("\n".join(map("/".join, cases)))
        return

    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has bytecode, as the baselines do
    notes = [
        f"{get_cpu_name()}, {count_usable_cores()} cores,",
        "with bfloat16." if has_bfloat16() else "without bfloat16.",
        "CPU time." if cpu_time else "",
        "A quick run: its values are meaningless." if quick else "",
    ]
    click.echo(" ".join(filter(None, notes)))
    previous_section = None
    for name, case in cases:
        if name != previous_section:
            click.echo(f"\n## {name}\n\n{sections[name].__doc__}\n\n{TABLE_HEADER}")
        previous_section, start_time = name, perf_counter()
        with TemporaryDirectory() as directory, chdir(directory):
            try:
                for row in sections[name].CASES[case](BenchmarkTimer(quick, cpu_time)):
                    click.echo(row.to_markdown())
            except CalledProcessError as error:
                raise click.ClickException(f"{shlex.join(error.cmd)} failed:\n{error.stderr}") from None
        click.echo(f"{name}/{case} took {perf_counter() - start_time:.0f} s", err=True)


if __name__ == "__main__":
    main()
