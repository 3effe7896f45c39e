"""`cswin score`."""

from pathlib import Path

import click

from cswin.cli.options.common import (
    data_option,
    json_option,
    output_directory_option,
    overwrite_option,
    sequences_option,
)
from cswin.cli.options.evaluation import (
    SUITES_EPILOG,
    eao_range_option,
    protocol_option,
    rule_option,
    suite_argument,
)
from cswin.cli.output import print_status, print_table
from cswin.cli.score_output import print_scores
from cswin.cli.shutdown import skip_final_collection
from cswin.evaluation.results.discovery import find_trackers
from cswin.evaluation.score_store import ScoreStore
from cswin.evaluation.scores import Scores
from cswin.evaluation.scoring import score_results
from cswin.sequences.errors import CswinError
from cswin.sequences.sequence import ProtocolName
from cswin.sequences.suites import load_suite


@click.command("score", epilog=SUITES_EPILOG)
@suite_argument
@click.argument("results", metavar="[LABEL=]PATH...", nargs=-1, required=True, type=click.Path())
@data_option
@sequences_option
@protocol_option
@eao_range_option
@rule_option
@click.option("--attributes", is_flag=True, help="Print the scores by attribute too.")
@output_directory_option("nothing is written")
@overwrite_option
@json_option
def command(
    suite_name: str,
    results: tuple[str, ...],
    data: Path | None,
    sequence_names: list[str] | None,
    protocol: ProtocolName | None,
    eao_range: tuple[int, int] | None,
    rule: str | None,
    attributes: bool,
    output_directory: Path | None,
    overwrite: bool,
    as_json: bool,
) -> None:
    """Score tracking results, from any toolkit, against the ground truth.

    Each PATH is a directory or zip archive of one tracker's text or MATLAB .mat files, a parent directory of
    several trackers, or the output of `cswin track`. A tracker is named after its directory, or LABEL.

    \b
    Examples:
      cswin score lasot --data /data/LaSOT results/ATOM results/DiMP50
      cswin score uav123 --data /data/UAV123 results_OPE/ OSTrack=raw_results.zip
      cswin score vot2019-lt --data /data results/ --out runs/long-term
      cswin score my-clips runs/my-clips/csrt --rule long-term --json
      cswin score my-clips/car runs/car
    """
    skip_final_collection()
    suite = load_suite(suite_name, data, sequence_names)
    if suite.is_ground_truth_withheld:
        raise CswinError(
            f"only {suite.name}'s server has the ground truth; cswin pack writes the zip that it takes"
        )
    scores = score_results(suite, find_trackers(results, suite, protocol), protocol, eao_range, rule)
    if output_directory:
        from cswin.core.locking import lock_directory

        with lock_directory(output_directory):
            store = ScoreStore(output_directory, print_status)
            if not overwrite:
                store.check_addable(scores)
            print_status(f"Wrote {store.add_scores(scores, force_primary=True)}")
    print_scores(scores, as_json)
    if attributes and not as_json:
        _print_attributes(scores)


def _print_attributes(scores: Scores) -> None:
    if not scores.attributes:
        print_status(f"{scores.display_label} has no attributes.")
        return
    ranking = scores.rank_trackers()
    for metric in scores.metric_names:
        rows = [
            [
                attribute,
                len(sequence_names),
                *(scores.trackers[name].attributes[attribute][metric] for name in ranking),
            ]
            for attribute, sequence_names in scores.attributes.items()
        ]
        print_table(
            ["attribute", "sequences", *ranking], rows, f"\n{scores.display_label}: {metric} by attribute"
        )
