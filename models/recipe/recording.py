"""A training recording, with what is known of each 10 ms of it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from avq.arrays import Floats
from avq.features.bands import band_powers, fine_front_end

FRONT_END = fine_front_end()
RATE = FRONT_END.rate
WINDOWS_PER_SECOND = RATE // FRONT_END.hop
STACK = 2  # Windows in a frame.
UNKNOWN = -1
COMMAND_SOURCES = {"commands-en", "commands-ar", "digits-en", "made-up"}
SPEECH_SOURCES = {"an4", "arctic", "librispeech", "speechocean", "common-voice-en"}
WORLD, NOISE = "common-voice", "noise"  # Speech in other languages, with no labels; and no speech.
_LONGEST_CLOSURE = 20  # In windows: the silence before the burst of a final stop.
COMMANDS = ("yes", "no", "up", "down", "left", "right", "on", "off", "stop", "go")
PHONEMES = (
    "SIL", "AA", "AE", "AH", "AO", "AW", "AY", "B", "CH", "D", "DH", "EH", "ER", "EY", "F", "G",
    "HH", "IH", "IY", "JH", "K", "L", "M", "N", "NG", "OW", "OY", "P", "R", "S", "SH", "T", "TH",
    "UH", "UW", "V", "W", "Y", "Z", "ZH",
)  # fmt: skip


@dataclass(frozen=True)
class Span:
    """A phoneme or a word, from window `start` up to window `end`."""

    label: str
    start: int
    end: int


@dataclass(frozen=True, eq=False)
class Recording:
    """A sound with its words and phonemes, as far as they are known."""

    source: str
    speaker: str
    halves: NDArray[np.float16]  # Its samples: thirty hours of them must fit in memory.
    words: tuple[Span, ...] = ()
    phonemes: tuple[Span, ...] = ()

    @classmethod
    def of(cls, source: str, speaker: str, samples: Floats, *spans: tuple[Span, ...]) -> Self:
        scaled = samples * (0.5 / (np.abs(samples).max() + 1e-9))
        return cls(source, speaker, scaled.astype(np.float16), *spans)

    @property
    def samples(self) -> Floats:
        return self.halves.astype(np.float32)

    @property
    def windows(self) -> int:
        return len(self.halves) // FRONT_END.hop

    def targets(self) -> NDArray[np.int8]:
        """Return (windows, 2): each window's phoneme, and 1 for speech; either may be UNKNOWN."""
        targets = np.zeros((self.windows, 2), np.int8)
        for span in self.phonemes:
            targets[span.start : span.end] = PHONEMES.index(span.label), span.label != "SIL"
        if self.source in COMMAND_SOURCES:
            # Their edges come from loudness, which misses weak sounds.
            word = self.words[0]
            targets[max(word.start - 4, 0) : word.start] = UNKNOWN
            targets[word.end : word.end + 6] = UNKNOWN
            if not self.phonemes:
                targets[word.start : word.end] = UNKNOWN, 1
        elif self.source != NOISE and not self.phonemes:
            speech = speech_by_loudness(self.samples)
            targets[:, 0], targets[:, 1] = np.where(speech == 0, 0, UNKNOWN), speech
        return targets


def speech_by_loudness(samples: Floats) -> NDArray[np.int8]:
    """For each window of a read sentence: 1 if it is surely speech, 0 if surely not, or UNKNOWN."""
    power = _power_over_background(samples)
    power /= np.percentile(power, 97) + 1e-20

    def share(marked: NDArray[np.bool_], windows: int) -> NDArray[np.float64]:
        return np.convolve(np.pad(marked, windows // 2), np.ones(windows) / windows, "valid")

    # The click of the record button is loud too, but short.
    speech = (power > 10**-2.2) & (share(power > 10**-3, 31) > 0.45)
    near_sound = share((power > 10**-3.8) & (share(speech, 81) > 0), 15) > 0
    return np.where(speech, 1, np.where(near_sound, UNKNOWN, 0)).astype(np.int8)


def loud_span(label: str, samples: Floats, depth: float = 27.0) -> Span:
    """Find the one word of a clip: what lies within `depth` decibels of its peak, and near it."""
    power = _power_over_background(samples)
    loud = np.flatnonzero(power >= power.max() * 10 ** (-depth / 10))
    runs = np.split(loud, np.flatnonzero(np.diff(loud) > _LONGEST_CLOSURE) + 1)
    word = max(runs, key=lambda run: power[run].sum())
    return Span(label, int(word[0]), int(word[-1]) + 1)


def _power_over_background(samples: Floats) -> NDArray[np.float64]:
    powers = band_powers(samples, FRONT_END)
    # Each band is judged by its own background, so that a hum cannot hide a fricative.
    background = np.percentile(powers[powers.any(1)], 15, axis=0)
    return np.convolve(np.where(powers > 30 * background, powers, 0).mean(1), np.ones(3), "same")
