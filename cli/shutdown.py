"""Faster interpreter shutdown for short commands."""

import atexit
import gc


def skip_final_collection() -> None:
    """Skip garbage collection at exit, which takes up to 0.3 s with OpenVINO or matplotlib loaded.

    Objects in reference cycles are then not finalized, so a command that runs user code must not call this.
    """
    atexit.register(gc.freeze)
