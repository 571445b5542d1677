"""The Muon optimiser (Jordan et al., 2024), for convolutions as well as linear layers.

torch's own takes only matrices, and orthogonalises only in bfloat16.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from posekit.methods.precision import has_fast_bfloat16

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
"""The coefficients of the first, third and fifth powers in Muon's Newton-Schulz iteration."""
NEWTON_SCHULZ_STEPS = 5
ADAMW_UPDATE_RMS = 0.2
"""The typical root mean square of AdamW's update. Muon's is scaled to it, so one learning rate suits both."""


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring every singular value of each (rows <= columns) matrix of a batch close to 1."""
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.bfloat16() if has_fast_bfloat16(x.device) else x
    first, third, fifth = NEWTON_SCHULZ
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=third, alpha=fifth), x, beta=first)
    return x.float()


class Muon(torch.optim.Optimizer):
    """Updates the parameter groups marked `orthogonal` with Muon, and the others with AdamW."""

    def __init__(self, groups: Iterable[dict[str, Any]], lr: float, momentum: float) -> None:
        super().__init__(groups, {"lr": lr, "momentum": momentum, "weight_decay": 0.0, "orthogonal": False})

    def step(self, closure: Callable[[], float] | None = None) -> float | None:  # type: ignore[override]
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                weights = [weight for weight in group["params"] if weight.grad is not None]
                if not weights:
                    continue
                if group["orthogonal"]:
                    self._muon(weights, group)
                else:
                    self._adamw(weights, group)
        return loss

    def _state_of(self, weights: list[Tensor], name: str, start: Callable[[Tensor], Tensor]) -> list[Tensor]:
        """Return each weight's state tensor of this name, which `start` creates on first use."""
        for weight in weights:
            if name not in self.state[weight]:
                self.state[weight][name] = start(weight)
        return [self.state[weight][name] for weight in weights]

    def _muon(self, weights: list[Any], group: dict[str, Any]) -> None:
        gradients = [weight.grad for weight in weights]
        momenta = self._state_of(weights, "momentum", torch.zeros_like)
        torch._foreach_lerp_(momenta, gradients, 1 - group["momentum"])
        directions = torch._foreach_lerp(gradients, momenta, group["momentum"])
        # Matrices of one shape are orthogonalised as a batch. They are views, so this changes `directions`.
        by_shape = defaultdict(list)
        for direction in directions:
            matrix = _as_wide_matrix(direction)
            by_shape[matrix.shape].append(matrix)
        for (_, columns), matrices in by_shape.items():
            scale = ADAMW_UPDATE_RMS * columns**0.5
            updates = orthogonalise(torch.stack(matrices)) * scale
            torch._foreach_copy_(matrices, updates.unbind())
        torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
        torch._foreach_add_(weights, directions, alpha=-group["lr"])

    def _adamw(self, weights: list[Any], group: dict[str, Any]) -> None:
        adamw(
            weights,
            [weight.grad for weight in weights],
            self._state_of(weights, "mean", torch.zeros_like),
            self._state_of(weights, "square", torch.zeros_like),
            [],  # the state of AMSGrad, which is off
            self._state_of(weights, "count", lambda weight: weight.new_zeros(())),
            fused=True,
            amsgrad=False,
            beta1=group["momentum"],
            beta2=0.99,
            lr=group["lr"],
            weight_decay=group["weight_decay"],
            eps=1e-8,
            maximize=False,
        )


def _as_wide_matrix(tensor: Tensor) -> Tensor:
    """View a layer's tensor as a matrix with no more rows than columns, without copying it.

    The order of the columns doesn't matter to orthogonalisation, so they are taken as they lie in memory.
    """
    rows = len(tensor)
    columns = tensor[0].numel()
    matrix = tensor.as_strided((rows, columns), (columns, 1))
    return matrix.T if rows > columns else matrix
