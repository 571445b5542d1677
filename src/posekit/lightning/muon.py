"""Muon (Jordan et al., 2024) for convolutions too. torch's own takes only matrices, and only in bfloat16."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from posekit.methods.precision import has_fast_bfloat16

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring every singular value of each (rows <= columns) matrix of a batch close to 1."""
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.bfloat16() if has_fast_bfloat16(x.device) else x
    first, third, fifth = NEWTON_SCHULZ
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=third, alpha=fifth), x, beta=first)
    return x.float()


class Muon(torch.optim.Optimizer):
    """Groups marked `orthogonal` take Muon's step, scaled to the size of AdamW's. The rest take AdamW's."""

    def __init__(self, groups: Iterable[dict[str, Any]], lr: float, momentum: float) -> None:
        super().__init__(groups, {"lr": lr, "momentum": momentum, "weight_decay": 0.0, "orthogonal": False})

    def step(self, closure: Callable[[], float] | None = None) -> float | None:  # type: ignore[override]
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                if weights := [weight for weight in group["params"] if weight.grad is not None]:
                    (self._muon if group["orthogonal"] else self._adamw)(weights, group)
        return loss

    def _kept(self, weights: list[Tensor], name: str, start: Callable[[Tensor], Tensor]) -> list[Tensor]:
        for weight in weights:
            if name not in self.state[weight]:
                self.state[weight][name] = start(weight)
        return [self.state[weight][name] for weight in weights]

    def _muon(self, weights: list[Any], group: dict[str, Any]) -> None:
        gradients, momenta = (
            [weight.grad for weight in weights],
            self._kept(weights, "momentum", torch.zeros_like),
        )
        torch._foreach_lerp_(momenta, gradients, 1 - group["momentum"])
        directions = torch._foreach_lerp(gradients, momenta, group["momentum"])
        # A matrix's columns may come in any order, so each is taken as it lies in memory, without a copy.
        by_shape = defaultdict(list)
        for direction in directions:
            matrix = direction.as_strided((len(direction), direction[0].numel()), (direction[0].numel(), 1))
            matrix = matrix.T if matrix.shape[0] > matrix.shape[1] else matrix
            by_shape[matrix.shape].append(matrix)
        for (_, columns), matrices in by_shape.items():
            torch._foreach_copy_(
                matrices, (orthogonalise(torch.stack(matrices)) * (0.2 * columns**0.5)).unbind()
            )
        torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
        torch._foreach_add_(weights, directions, alpha=-group["lr"])

    def _adamw(self, weights: list[Any], group: dict[str, Any]) -> None:
        adamw(
            weights,
            [weight.grad for weight in weights],
            self._kept(weights, "mean", torch.zeros_like),
            self._kept(weights, "square", torch.zeros_like),
            [],
            self._kept(weights, "count", lambda weight: weight.new_zeros(())),
            fused=True,
            amsgrad=False,
            beta1=group["momentum"],
            beta2=0.99,
            lr=group["lr"],
            weight_decay=group["weight_decay"],
            eps=1e-8,
            maximize=False,
        )
