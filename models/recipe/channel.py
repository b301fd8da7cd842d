"""What microphones, lines and codecs do to band powers."""

import numpy as np

from avq.arrays import Floats
from models.recipe.recording import FRONT_END

_HERTZ = FRONT_END.centres
_POWER_OF_BANDS = np.gradient(_HERTZ) / FRONT_END.emphasis.clip(1.5e-3)
_ORDERS = np.arange(1, 9)[:, None]
_RIPPLES = np.cos(_ORDERS * np.linspace(0, np.pi, FRONT_END.bands)) / _ORDERS
_GAIN_CONTROL_WINDOW = np.exp(-np.arange(24) / 6, dtype=np.float32) / 6


def mean_power(powers: Floats) -> float:
    """The power of the samples that these bands came from, on a scale of its own."""
    return float(powers.mean(0) @ _POWER_OF_BANDS) + 1e-20


def equaliser(decibels: float, rng: np.random.Generator) -> Floats:
    curve = rng.normal(0, decibels, len(_RIPPLES)) @ _RIPPLES
    return np.asarray(10 ** (curve / 10), np.float32)


def transmit(powers: Floats, rng: np.random.Generator) -> Floats:
    """Pass powers through one random channel."""
    gains = equaliser(4, rng)
    if rng.random() < 0.3:
        cutoff = rng.uniform(3300, 4100) if rng.random() < 0.8 else rng.uniform(4100, 7000)
        gains /= 1 + (_HERTZ / cutoff) ** rng.uniform(30, 90)
    if rng.random() < 0.2:
        gains /= 1 + (rng.uniform(100, 400) / _HERTZ) ** rng.uniform(2, 8)
    powers = powers * gains
    if rng.random() < 0.08:  # Automatic gain.
        level = np.convolve(powers @ _POWER_OF_BANDS, _GAIN_CONTROL_WINDOW)[: len(powers)]
        powers *= (level / (level.max() + 1e-20) + 1e-3)[:, None] ** -rng.uniform(0.4, 0.9)
    if rng.random() < 0.1:  # A codec's rough spectrum.
        powers *= np.exp(rng.standard_normal(powers.shape, np.float32) * rng.uniform(0.2, 0.6))
    if rng.random() < 0.06:  # Lost packets.
        for start in rng.integers(len(powers), size=1 + len(powers) // 50):
            powers[start : start + rng.integers(1, 5)] *= 10 ** rng.uniform(-8, -1)
    return powers
