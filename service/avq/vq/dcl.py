"""Differential competitive learning: the winner learns as fast as its signal changes."""

import math
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from avq.arrays import Floats, Ints
from avq.errors import OptionError
from avq.kernels.jit import kernel, portable
from avq.vq.gains import PAPER_GAIN, Gain
from avq.vq.quantizer import Quantizer, Run, compete, move, step_gain

Velocity: TypeAlias = Literal["pulse", "activation", "signal"]

SELF_EXCITATION = 2.0  # The diagonal of W in equation 46.
LATERAL_INHIBITION = -1.0  # The rest of W.
SATURATION = 8.0  # Past this activation, equation 31's signal is within 0.0004 of 0 or 1.


@portable
def pulse_velocity(win_rates: Floats, pulses: Floats, memory: float) -> Floats:
    """Return each competitor's signal velocity y - S (equation 34), and advance S in place.

    `pulses` is y: 1 for the winner and 0 for the others, or shares of a win. `win_rates` is S,
    the fading average of y (equation 33), which forgets over `memory` contests. It starts at 0.
    The competitors can be anything: for a sequence, q = c * velocity is its averaging weight.
    """
    velocity = pulses - win_rates
    win_rates += np.float32(-math.expm1(-1 / memory)) * velocity
    return velocity


class DCL(Quantizer):
    """m_j += c * velocity_j * (S(x) - m_j) for the winner j alone (equations 40 and 41).

    It needs no labels. `velocity` chooses among the paper's three forms:

    "pulse": y - S, the win less the fading win rate (equations 33 to 35). A prototype that has
        just been winning learns little, so a long run of one sound cannot drag it away.
        `memory` is the fading time in samples; equation 33 has 1.
    "activation": the sign of the change in the winner's activation (equations 44 to 46, and 50).
    "signal": the sign of the change in its logistic signal (equations 31 and 42). A winner whose
        signal is already saturated does not learn.

    As printed, equation 44 feeds the winner's activation back with weight 2, so that it triples
    at each win and overflows. Here the feedback is the bounded signal of equation 31, which is
    what the equation names before the text makes it linear, and activations stop where that signal
    saturates. The sign is then +1 unless the winner points away from the sample, so "activation"
    is mostly UCL. That is why "pulse" is the default.
    """

    def __init__(
        self,
        prototypes: int | ArrayLike,
        *,
        velocity: Velocity = "pulse",
        memory: float = 1.0,
        labels: ArrayLike | None = None,
        gain: Gain = PAPER_GAIN,
        steepness: float | None = None,
        epochs: int = 1,
        seed: int = 0,
    ) -> None:
        super().__init__(
            prototypes, labels=labels, gain=gain, steepness=steepness, epochs=epochs, seed=seed
        )
        if velocity not in get_args(Velocity):
            raise OptionError(f"velocity must be one of {get_args(Velocity)}, not {velocity!r}")
        if not memory > 0:
            raise OptionError(f"memory must be above 0, not {memory}")
        self.velocity = velocity
        self.memory = memory

    def _start(self, samples: Floats, labels: np.ndarray | None) -> None:
        super()._start(samples, labels)
        self.win_rates_ = np.zeros(len(self.prototypes_), np.float32)
        self.activations_ = np.zeros(len(self.prototypes_), np.float32)

    def _learn(self, run: Run, classes: Ints, owners: Ints) -> None:
        if self.velocity == "pulse":
            _learn_by_pulses(run, self.win_rates_, float(self.memory))
        else:
            _learn_by_signs(run, self.activations_, self.velocity == "signal")


@kernel
def _learn_by_pulses(run: Run, win_rates: Floats, memory: float) -> None:
    pulses = np.zeros_like(win_rates)
    for step, sample in enumerate(run.order):
        winner = compete(run, sample)
        pulses[winner] = 1
        velocity = pulse_velocity(win_rates, pulses, memory)[winner]
        pulses[winner] = 0
        move(run, winner, sample, step_gain(run, step, winner) * velocity)


@kernel
def _learn_by_signs(run: Run, activations: Floats, saturating: bool) -> None:
    for step, sample in enumerate(run.order):
        x = run.samples[sample]
        winner = compete(run, sample)
        before = activations[winner]
        feedback = 1 / (1 + math.exp(-before))
        change = 0.0
        for neuron in range(len(activations)):
            drive = feedback * (SELF_EXCITATION if neuron == winner else LATERAL_INHIBITION)
            for axis in range(len(x)):
                drive += x[axis] * run.prototypes[neuron, axis]
            activations[neuron] = min(max(activations[neuron] + drive, -SATURATION), SATURATION)
            if neuron == winner:
                # The logistic rises with its argument, so its change has the same sign.
                change = activations[neuron] - before if saturating else drive
        move(run, winner, sample, step_gain(run, step, winner) * np.sign(change))
