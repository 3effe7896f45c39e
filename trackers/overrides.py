"""Distributing the values of --set over the trackers of a run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from cswin.core.overrides import flatten_table, nest_value
from cswin.sequences.errors import WrongCall
from cswin.trackers.adapters.detection import list_class_settings
from cswin.trackers.external import is_external_tracker, load_tracker_class
from cswin.trackers.presets import PRESETS
from cswin.trackers.settings import merge_overrides
from cswin.trackers.spec import TrackerSpec


def apply_spec_overrides(specs: Sequence[TrackerSpec], overrides: Mapping[str, Any]) -> list[TrackerSpec]:
    """Return `specs` with `overrides`, a nested table, merged into their own.

    A key `LABEL:KEY` applies to the tracker with that label, and takes precedence. Any other key applies to
    the trackers that have such a setting.
    """
    labels = [spec.label or spec.name for spec in specs]
    updated = list(specs)
    # Flattening restores a label that the parser split at its dots, such as mine.py:Tracker.
    items = [(*path.rpartition(":")[::2], value) for path, value in flatten_table(overrides).items()]
    for label, key, value in sorted(items, key=lambda item: bool(item[0])):
        if label and label not in labels:
            raise WrongCall(f"--set {label}:{key} names no tracker; the labels are {', '.join(labels)}")
        for index in [labels.index(label)] if label else _find_recipients(specs, key.partition(".")[0]):
            merged = merge_overrides(updated[index].overrides, nest_value(key, value))
            updated[index] = replace(updated[index], overrides=merged)
    return updated


def _find_recipients(specs: Sequence[TrackerSpec], name: str) -> list[int]:
    """Return the indices of the trackers that declare the setting `name`, else of those that accept any."""
    presets = [index for index, spec in enumerate(specs) if not is_external_tracker(spec.name)]
    declaring, accepting = [], []
    for index, spec in enumerate(specs):
        if index in presets:
            names = list(PRESETS[spec.name].settings.__struct_fields__)
        else:
            names, accepts_any = list_class_settings(load_tracker_class(spec.name))
            if accepts_any:
                accepting.append(index)
        if name in names:
            declaring.append(index)
    # If no tracker has the setting, one must get it, so that loading that tracker reports the unknown key.
    return declaring or accepting or presets or list(range(len(specs)))
