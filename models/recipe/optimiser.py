"""Gradient descent for every network of the recipe."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

_PEAK_RATE = 0.003
_WARM_UP_STEPS = 100
_WEIGHT_DECAY = 0.05


class Optimiser:
    """Muon for the `matrices` and Adam for the rest. The rate rises briefly and then falls."""

    def __init__(
        self, modules: Sequence[nn.Module], matrices: Sequence[Tensor], steps: int
    ) -> None:
        self._trained, self._steps = nn.ModuleList(modules), steps
        rest = [p for p in self._trained.parameters() if all(p is not m for m in matrices)]
        self._optimisers = [
            torch.optim.Muon(matrices, weight_decay=_WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"),
            torch.optim.Adam(rest, betas=(0.9, 0.99), fused=True),
        ]

    def descend(self, loss: Tensor, step: int) -> None:
        self._trained.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(self._trained.parameters(), 5.0)
        rate = _PEAK_RATE * min((step + 1) / _WARM_UP_STEPS, 1 - step / self._steps)
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = rate
            optimiser.step()

    def state(self) -> list[Any]:
        """All that training has changed, in the modules too."""
        return [part.state_dict() for part in (self._trained, *self._optimisers)]

    def restore(self, state: list[Any]) -> None:
        for part, saved in zip((self._trained, *self._optimisers), state, strict=True):
            part.load_state_dict(saved)
