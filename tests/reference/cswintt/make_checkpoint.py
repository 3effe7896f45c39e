#!/usr/bin/env python3
"""Write a seeded, untrained checkpoint with the keys and shapes of the authors' CSWinTT.pth.

Usage: make_checkpoint.py OUT.pth

The values mean nothing, but every one of them moves the outputs in expected.npz, so a
network that reproduces those outputs computes the same function as the authors' network.
"""

import json
import sys
import zlib
from pathlib import Path

import numpy as np
import torch


def seeded_tensor(key: str, shape: list[int]) -> torch.Tensor:
    if key.endswith("num_batches_tracked"):
        return torch.tensor(1)
    noise = np.random.RandomState(zlib.crc32(key.encode())).standard_normal(shape)
    if key.endswith("running_var"):
        values = 1 + 0.2 * np.abs(noise)
    elif "rel_bias_table" in key or key == "query_embed.weight":
        values = noise
    elif len(shape) > 1:
        values = noise * _gain(key) / np.sqrt(np.prod(shape[1:]))
    elif key.endswith("weight"):
        values = (1 + 0.1 * noise) * (0.3 if ".bn3." in key else 1)
    else:
        values = 0.05 * noise
    return torch.from_numpy(values.astype(np.float32))


def _gain(key: str) -> float:
    """Keep activations near unit scale, and attention neither flat nor one-hot."""
    for part, gain in [
        ("qkv_embedding", 1.5),
        ("output_linear", 0.4),
        ("feedforward.3", 0.5),
        ("box_head.conv1_", 0.2),
        ("box_head.conv5_", 3.0),
        ("box_head", 1.4),
        ("backbone", 1.2),
        ("bottleneck", 2.0),
    ]:
        if part in key:
            return gain
    return 1.0


def state_dict() -> dict[str, torch.Tensor]:
    shapes = json.loads(Path(__file__).with_name("keys.json").read_text())
    return {key: seeded_tensor(key, shape) for key, shape in shapes.items()}


if __name__ == "__main__":
    torch.save(state_dict(), sys.argv[1])
