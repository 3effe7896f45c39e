"""Muon (Jordan et al., 2024): SGD whose momentum matrices are orthogonalized.

torch's implementation rejects convolution kernels and always computes in bfloat16. On an AVX2 CPU it takes
6.1 s per step of the lite network, against 0.2 s for this one.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, optim

POLYNOMIAL = (3.4445, -4.775, 2.0315)  # coefficients of s, s^3 and s^5 for a singular value s
ITERATION_COUNT = 5
ADAMW_UPDATE_RMS = 0.2  # matched, so that Muon and AdamW can share a learning rate


class Muon(optim.Optimizer):
    def __init__(self, groups: list[dict[str, Any]], learning_rate: float, momentum: float) -> None:
        super().__init__(groups, {"lr": learning_rate, "momentum": momentum})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights_by_shape = defaultdict(list)  # batching saves kernel launches on a GPU
            for weight in group["params"]:
                if weight.grad is not None:
                    weights_by_shape[weight.shape].append(weight)
            for weights in weights_by_shape.values():
                self._update_weights(weights, group)

    def _update_weights(self, weights: list[Any], group: dict[str, Any]) -> None:
        learning_rate, momentum = group["lr"], group["momentum"]
        gradients = torch.stack([weight.grad.flatten(1) for weight in weights])
        for weight, gradient in zip(weights, gradients, strict=True):
            if not self.state[weight]:
                self.state[weight]["mean"] = torch.zeros_like(gradient)
        means = [self.state[weight]["mean"] for weight in weights]
        torch._foreach_lerp_(means, gradients.unbind(), 1 - momentum)
        updates = _orthogonalize_matrices(gradients.lerp_(torch.stack(means), momentum))  # Nesterov momentum
        step_size = learning_rate * ADAMW_UPDATE_RMS * max(gradients.shape[1:]) ** 0.5
        torch._foreach_mul_(weights, 1 - learning_rate * group["weight_decay"])
        torch._foreach_sub_(weights, updates.reshape(-1, *weights[0].shape).unbind(), alpha=step_size)


def _orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Bring the singular values of [B, m, n] matrices near 1 by the Newton-Schulz iteration.

    Each iteration multiplies by a polynomial of the Gram matrix, so it runs on that small square alone.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalize_matrices(matrices.mT).mT
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    gram = matrices @ matrices.mT
    product = factor = _evaluate_polynomial(gram)
    for _ in range(ITERATION_COUNT - 1):
        gram = factor @ gram @ factor
        factor = _evaluate_polynomial(gram)
        product = factor @ product
    return product @ matrices


def _evaluate_polynomial(gram: Tensor) -> Tensor:
    linear, cubic, quintic = POLYNOMIAL
    factor = gram.baddbmm(gram, gram, beta=cubic, alpha=quintic)
    factor.diagonal(dim1=1, dim2=2).add_(linear)
    return factor
