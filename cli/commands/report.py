"""`cswin report`."""

import gc
import re
from collections.abc import Sequence
from pathlib import Path

import click

from cswin.cli.options.common import FILE_TYPE, PATH_TYPE, output_directory_option, overwrite_option
from cswin.cli.output import print_status, show_progress
from cswin.cli.shutdown import skip_final_collection
from cswin.core.files import create_unique_directory


def _parse_grid(ctx: click.Context, option: click.Parameter, values: Sequence[str]) -> dict[str, list[int]]:
    selection: dict[str, list[int]] = {}
    for value in values:
        match = re.fullmatch(r"(.+):([-\d, ]+)", value)
        name, indices = (match[1], match[2].split(",")) if match else (value, [])
        selection.setdefault(name, []).extend(int(click.INT(index, option, ctx)) for index in indices)
    return selection


@click.command("report")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=PATH_TYPE)
@click.option("--ours", multiple=True, metavar="TRACKER", help="Mark this tracker as ours. Repeatable.")
@click.option("--percent", is_flag=True, help="Give the main table in percent.")
@click.option("--no-intervals", is_flag=True, help="Omit confidence intervals from the main table.")
@click.option(
    "--metrics", metavar="NAME,...", help="The main table's metrics, such as auc,ao.  [default: all]"
)
@click.option(
    "--published", is_flag=True, help="Add well-known trackers' published results to the main table."
)
@click.option(
    "--published-csv",
    multiple=True,
    type=FILE_TYPE,
    help="Add published results from a CSV file of tracker,benchmark,metric,value,source. Repeatable.",
)
@click.option(
    "--grid",
    multiple=True,
    metavar="SEQUENCE[:N,...]",
    callback=_parse_grid,
    help="A row of the grid of frames. Repeatable.  [default: where the trackers differ most]",
)
@click.option(
    "--failures",
    type=click.IntRange(min=0),
    metavar="N",
    help="Failure montages for each tracker's N worst sequences.  [default: 3; fewer for many trackers]",
)
@output_directory_option()
@overwrite_option
def command(
    runs: tuple[Path, ...],
    ours: tuple[str, ...],
    percent: bool,
    no_intervals: bool,
    metrics: str | None,
    published: bool,
    published_csv: tuple[Path, ...],
    grid: dict[str, list[int]],
    failures: int | None,
    output_directory: Path | None,
    overwrite: bool,
) -> None:
    """Write one HTML page, figures as PNG and PDF, and tables as Markdown, LaTeX and CSV.

    A RUN is the output directory of cswin eval or cswin score. Runs on the same suite are compared, and
    tables/main has all trackers by all benchmarks.

    \b
    Examples:
      cswin report runs/lasot
      cswin report runs/lasot runs/vot2018 --published --ours mine --percent --no-intervals
      cswin report runs/lasot --grid bird-2 --grid zebra-17:100,800,1500 --out paper/results
    """
    gc.set_threshold(100_000)  # matplotlib allocates many long-lived objects
    skip_final_collection()

    from cswin.reports.main_table import MainTableOptions
    from cswin.reports.report import write_report

    metric_names = tuple(metrics.split(",")) if metrics else ()
    options = MainTableOptions(percent, not no_intervals, ours, metric_names, published, published_csv)
    directory = output_directory or create_unique_directory(Path("runs/report"))
    try:
        with show_progress("Figures") as on_progress:
            report = write_report(
                runs, directory, failures, overwrite, on_progress, main_table=options, grid=grid
            )
    finally:
        if not output_directory and not any(directory.iterdir()):
            directory.rmdir()
    for note in report.notes:
        print_status(note)
    click.echo(report.page)
