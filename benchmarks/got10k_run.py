"""got10k's experiment on GOT-10k's validation set, with one of our trackers or got10k's IdentityTracker.

Usage: python got10k_run.py DATA TRACKER
"""

import sys
from contextlib import redirect_stdout
from tempfile import TemporaryDirectory

from got10k.experiments import ExperimentGOT10k
from got10k.trackers import IdentityTracker
from PIL.Image import Image

from cswin.evaluation.got10k_adapter import Got10kTracker

IDENTITY_TRACKER = f"{__file__}:ReadingIdentityTracker"


class ReadingIdentityTracker(IdentityTracker):
    """A got10k class that reads the pixels, as any real tracker does. PIL decodes lazily."""

    def update(self, image: Image) -> object:
        image.load()
        return self.box


def run_got10k_experiment(data: str, tracker: str) -> None:
    with TemporaryDirectory() as directory, redirect_stdout(None):
        is_identity = tracker.endswith(":ReadingIdentityTracker")
        ExperimentGOT10k(data, "val", directory, directory).run(
            ReadingIdentityTracker() if is_identity else Got10kTracker(tracker, device="cpu")
        )


if __name__ == "__main__":
    run_got10k_experiment(*sys.argv[1:])
