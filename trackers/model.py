"""A tracking method with its settings and weights file, from which an engine is created."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import to_builtins

from cswin.core.hashing import hash_file
from cswin.sequences.errors import CswinError, WrongCall
from cswin.trackers.checkpoints.weights_file import is_safetensors, load_weights, read_weights_header
from cswin.trackers.inference import Engine, NetworkTracker
from cswin.trackers.presets import (
    CHECKPOINT_CONVERTERS,
    PRESETS,
    build_network,
    describe_missing_weights,
    find_default_weights,
    method_module,
)
from cswin.trackers.settings import ValidatedStruct, override

if TYPE_CHECKING:
    from torch import Tensor

    from cswin.trackers.graphs import TrackingNetwork


@dataclass(frozen=True)
class TrackerModel:
    method: str
    settings: ValidatedStruct
    weights: Path

    @cached_property
    def weights_hash(self) -> str:
        return hash_file(self.weights)

    def settings_to_dict(self) -> Any:
        """Return the settings as nested JSON types, with lists in place of tuples."""
        return json.loads(json.dumps(to_builtins(self.settings)))

    def with_overrides(self, overrides: Mapping[str, Any]) -> TrackerModel:
        return replace(self, settings=override(self.settings, overrides))

    def create_tracker(self, engine: Engine) -> NetworkTracker:
        tracker: NetworkTracker = method_module(self.method, "tracker").Tracker(engine, self.settings)
        return tracker

    def load_network(self) -> TrackingNetwork:
        """Build the torch network in evaluation mode and load the weights strictly."""
        import torch

        state = load_weights(self.weights) if is_safetensors(self.weights) else self._convert_checkpoint()
        with torch.random.fork_rng(devices=[]):  # leave the caller's RNG state unchanged
            network = build_network(self.method, self.settings)
        expected = network.state_dict()
        # Batch norms count batches only in training, and old checkpoints lack the counters.
        state = {
            key: value for key, value in expected.items() if key.endswith(".num_batches_tracked")
        } | state
        if mismatch := _find_state_mismatch(state, expected):
            raise CswinError(
                f"the weights in {self.weights} do not fit this {self.method} network: {mismatch}"
            )
        network.load_state_dict(state)
        return network.eval()

    def _convert_checkpoint(self) -> dict[str, Tensor]:
        from cswin.trackers.checkpoints.torch_checkpoint import read_torch_checkpoint

        if self.method not in CHECKPOINT_CONVERTERS:
            raise CswinError(f"{self.weights} is not a .safetensors file, the only format for {self.method}")
        state = read_torch_checkpoint(self.weights)
        try:
            return dict(import_module(CHECKPOINT_CONVERTERS[self.method]).convert_state_dict(state))
        except KeyError as error:
            raise CswinError(f"{self.weights} is not a {self.method} checkpoint: no key {error}") from error


def resolve_model(name: str, weights: Path | None) -> TrackerModel:
    """Return preset `name` with the file `weights`, or by default with its shipped or stored weights.

    The settings in the header of a safetensors file replace the preset's.
    """
    method, settings, _ = PRESETS[name]
    path = weights or find_default_weights(name)
    if path is None:
        raise CswinError(describe_missing_weights(name))
    if not path.is_file():
        raise CswinError(f"there is no weights file at {path}")
    if not is_safetensors(path):
        return TrackerModel(method, settings, path)
    header = read_weights_header(path)
    if header.method != method:
        matching_presets = [other for other, preset in PRESETS.items() if preset.method == header.method]
        hint = f"use --tracker {' or '.join(matching_presets)}" if matching_presets else "upgrade cswin"
        raise WrongCall(f"{path} holds weights for {header.method}, not for {name}: {hint}")
    try:
        return TrackerModel(method, override(type(settings)(), header.settings), path)
    except WrongCall as error:
        raise CswinError(f"{path} was made by another version of cswin: {error}") from error


def _find_state_mismatch(state: Mapping[str, Tensor], expected: Mapping[str, Tensor]) -> str | None:
    """Describe the first missing, unexpected, misshapen or non-finite tensor of `state`, if any."""
    if missing := sorted(expected.keys() - state.keys()):
        return f"{len(missing)} tensors are missing, such as {missing[0]}"
    if unexpected := sorted(state.keys() - expected.keys()):
        return f"{len(unexpected)} tensors are unexpected, such as {unexpected[0]}"
    for name, tensor in state.items():
        if tensor.shape != expected[name].shape:
            return f"{name} has shape {list(tensor.shape)}, expected {list(expected[name].shape)}"
        if not tensor.isfinite().all():
            return f"{name} is not finite"
    return None
