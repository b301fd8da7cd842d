"""Make a recording sound as if another voice had spoken in another room."""

from collections.abc import Sequence

import numpy as np

from avq.arrays import Floats
from avq.features.bands import band_powers, fine_front_end
from models.recipe.recording import RATE

_WARPS = np.exp(np.linspace(-0.3, 0.18, 49)).tolist()  # From a child's voice to a large man's.
_LONGEST_ECHO = RATE // 2
_BEFORE_DIRECT_SOUND = 32  # Samples of a response that are kept before its peak.


def rerecord(samples: Floats, rooms: Sequence[Floats], rng: np.random.Generator) -> Floats:
    """Return the band powers of one random version of `samples`."""
    if rng.random() < 0.3:
        samples = reverberate(samples, rooms, rng)
    if rng.random() < 0.08:
        ceiling = np.abs(samples).max() * 10 ** rng.uniform(-1.5, -0.2)
        samples = samples.clip(-ceiling, ceiling)
    warp = _WARPS[int(rng.triangular(0, 0.66, 1) * len(_WARPS))]
    return band_powers(samples, fine_front_end(warp))


def reverberate(samples: Floats, rooms: Sequence[Floats], rng: np.random.Generator) -> Floats:
    """Play samples in one of the measured rooms, or in a made-up one. Their timing stays."""
    if rng.random() < 0.65:
        room = rooms[rng.integers(len(rooms))]
        direct = int(np.argmax(np.abs(room) > np.abs(room).max() / 3))
        response = room[max(direct - _BEFORE_DIRECT_SOUND, 0) :][:_LONGEST_ECHO]
    else:
        fade_seconds = rng.uniform(0.1, 0.8)  # To fall by 60 dB.
        fade = 10 ** (-3 / (fade_seconds * RATE) * np.arange(_LONGEST_ECHO, dtype=np.float32))
        response = rng.standard_normal(_LONGEST_ECHO, np.float32) * fade
        response[: rng.integers(16, 160)] = 0
        response *= 10 ** (rng.uniform(-12, 8) / 20) / np.linalg.norm(response)
        response[0] = 1
    size = 4096 * -(-(len(samples) + _LONGEST_ECHO) // 4096)
    spectrum = np.fft.rfft(response / np.linalg.norm(response), size)
    return np.fft.irfft(np.fft.rfft(samples, size) * spectrum)[: len(samples)].astype(np.float32)
