"""Competitive learning without labels (UCL) and with them (SCL1, SCL2)."""

import numpy as np
from numpy.typing import ArrayLike

from avq.arrays import Ints
from avq.errors import OptionError
from avq.kernels.jit import kernel
from avq.vq.gains import PAPER_GAIN, Gain
from avq.vq.quantizer import Quantizer, Run, compete, move, step_gain


class UCL(Quantizer):
    """Adaptive k-means: m_j += c (x - m_j) for the winner j alone (equations 15 and 16)."""

    def _learn(self, run: Run, classes: Ints, owners: Ints) -> None:
        _learn_signed(run, np.zeros(len(run.samples), np.int64), np.zeros_like(run.wins))


class SCL1(Quantizer):
    """The winner moves toward a sample of its class, away from any other (equations 19 to 22)."""

    supervised = True

    def _learn(self, run: Run, classes: Ints, owners: Ints) -> None:
        _learn_signed(run, classes, owners)


class SCL2(Quantizer):
    """Moves the border between two prototypes when a sample near it falls on the wrong side.

    If the winner is of the wrong class and the runner-up of the right one, and the sample is
    within `window` of their midpoint on every axis, the winner moves away from the sample and
    the runner-up toward it (equations 23 to 26). Other samples change nothing, so it works best
    from prototypes that UCL or SCL1 has placed.
    """

    supervised = True

    def __init__(
        self,
        prototypes: int | ArrayLike,
        *,
        window: float = 2.5,
        labels: ArrayLike | None = None,
        gain: Gain = PAPER_GAIN,
        steepness: float | None = None,
        epochs: int = 1,
        seed: int = 0,
    ) -> None:
        super().__init__(
            prototypes, labels=labels, gain=gain, steepness=steepness, epochs=epochs, seed=seed
        )
        if not window > 0:
            raise OptionError(f"the window must be above 0, not {window}")
        self.window = window

    def _learn(self, run: Run, classes: Ints, owners: Ints) -> None:
        _learn_borders(run, classes, owners, float(self.window))


@kernel
def _learn_signed(run: Run, classes: Ints, owners: Ints) -> None:
    for step, sample in enumerate(run.order):
        winner = compete(run, sample)
        reinforcement = 1 if owners[winner] == classes[sample] else -1
        move(run, winner, sample, reinforcement * step_gain(run, step, winner))


@kernel
def _learn_borders(run: Run, classes: Ints, owners: Ints, window: float) -> None:
    for step, sample in enumerate(run.order):
        winner = compete(run, sample)
        if owners[winner] == classes[sample]:
            continue
        run.distances[0, winner] = np.inf
        runner_up = run.distances[0].argmin()
        if owners[runner_up] != classes[sample]:
            continue
        midpoint = (run.prototypes[winner] + run.prototypes[runner_up]) / 2
        if np.abs(run.samples[sample] - midpoint).max() <= window:
            move(run, winner, sample, -step_gain(run, step, winner))
            move(run, runner_up, sample, step_gain(run, step, runner_up))
