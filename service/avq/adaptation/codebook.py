"""DCL for the phoneme codebook, with a conscience.

Pulling prototypes toward the frames that they win undoes their discriminative training. What a
new channel reliably changes is who wins: under noise, silence takes the weak consonants. So the
phonemes compete for each frame twice. The codebook's own outcome is the win rate S. The pulse y
favours phonemes that have lately won less than they do in English. All the prototypes of a phoneme
share one shift, which learns at the velocity y - S and fades back toward nothing.
"""

from dataclasses import replace
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np

from avq.arrays import Floats, Ints
from avq.decoding.phonemes import PhonemeLabeller
from avq.features.encoder import SPEECH, VECTOR
from avq.model.model import PhonemeCodebook
from avq.vq.dcl import pulse_velocity, shared_steps

# In frames, for each phoneme of the LibriSpeech training speakers and for their short pauses.
_USUAL_FRAMES = {
    "AA": 17, "AE": 36, "AH": 57, "AO": 21, "AW": 11, "AY": 23, "B": 14, "CH": 9, "D": 33,
    "DH": 21, "EH": 26, "ER": 32, "EY": 23, "F": 20, "G": 7, "HH": 16, "IH": 41, "IY": 44, "JH": 6,
    "K": 28, "L": 35, "M": 28, "N": 60, "NG": 13, "OW": 16, "OY": 2, "P": 19, "R": 37, "S": 59,
    "SH": 12, "SIL": 55, "T": 56, "TH": 8, "UH": 3, "UW": 12, "V": 16, "W": 22, "Y": 5, "Z": 34,
    "ZH": 1,
}  # fmt: skip
PHONEMES = tuple(_USUAL_FRAMES)
_USUAL = (np.array([*_USUAL_FRAMES.values()]) / sum(_USUAL_FRAMES.values())).astype(np.float32)
_SILENCE = PHONEMES.index("SIL")

_STRIDE = 12  # It learns from one frame in so many: neighbours say much the same.
_SHARPNESS = 30.0  # Log-odds for each unit of half the squared distance.
_TOLERANCE = 0.3  # In log-odds: shares differ this much from one talk to another.
_MAX_FAVOUR = 1.0
_UNLIKE_ENGLISH = 0.3  # Phonemes win this much over their shares if a few words are repeated.
# These count the frames that it learns from.
_BLOCK = 50  # Between two moves of the codebook.
_SHORT_PAUSE = 2
_RUNNING_SPEECH = 6  # Shorter stretches are lone words, which say little about the usual shares.
_GAIN = 0.03
_SHARE_MEMORY = 200
_SHIFT_MEMORY = 1000
_UNLEARNING = 100


class Shifts(NamedTuple):
    """How a codebook has moved. It goes by phoneme, so it outlasts a refitted codebook."""

    vectors: Floats  # (PHONEMES, dimensions)
    shares: Floats  # Each phoneme's fading share of the wins.
    frames: int  # How many it has learned from.

    @classmethod
    def none(cls, dimensions: int) -> Self:
        return cls(np.zeros((len(PHONEMES), dimensions), np.float32), _USUAL, 0)

    def joined(self, learned: "Shifts", new_frames: int) -> "Shifts":
        """Average with a stream's, by the frames that each has had and the other has not."""
        if not new_frames:
            return self
        others = min(max(self.frames - (learned.frames - new_frames), 0), _SHIFT_MEMORY)
        q = np.float32(new_frames / (new_frames + others))
        return Shifts(
            self.vectors + q * (learned.vectors - self.vectors),
            self.shares + q * (learned.shares - self.shares),
            self.frames + new_frames,
        )


class AdaptedCodebook:
    """It moves at the end of each block, however the frames were cut."""

    def __init__(self, codebook: PhonemeCodebook, shifts: Shifts, *, learns: bool) -> None:
        self.shifts = shifts
        self._base, self._learns = codebook, learns
        self._block = np.empty((_BLOCK, codebook.vectors.shape[1] - SPEECH), np.float32)
        self._heard = 0  # Frames since the block began.
        self._labeller: PhonemeLabeller | None = None

    @property
    def codebook(self) -> PhonemeCodebook:
        layout, vectors = _lay_out(self._base), self._base.vectors.copy()
        vectors[layout.rows] += self.shifts.vectors[layout.phoneme_of]
        return replace(self._base, vectors=vectors)

    def hear(self, frames: Floats) -> None:
        """Learn from frames whose labels nobody wants."""
        if not self._learns:
            return
        while self._heard + len(frames) >= _BLOCK * _STRIDE:
            room = _BLOCK * _STRIDE - self._heard
            self._keep(frames[:room])
            self.flush()
            frames = frames[room:]
        self._keep(frames)

    def label(self, frames: Floats) -> tuple[str, ...]:
        """Label frames, and learn from them."""
        labels: list[str] = []
        while len(part := frames[: _BLOCK * _STRIDE - self._heard]):
            self._labeller = self._labeller or PhonemeLabeller(self.codebook)
            labels += self._labeller.label(part)
            self.hear(part)
            frames = frames[len(part) :]
        return tuple(labels)

    def flush(self) -> None:
        """Learn from the frames that are waiting."""
        frames, self._heard = self._block[: -(-self._heard // _STRIDE)], 0
        spoken, stretches = _spoken(frames)
        if spoken and len((layout := _lay_out(self._base)).rows):
            gain = _GAIN * min(len(spoken) / stretches / _RUNNING_SPEECH, 1) ** 3
            self.shifts = _learn(self.shifts, frames[spoken, VECTOR], layout, gain)
            self._labeller = None

    def _keep(self, frames: Floats) -> None:
        if (skip := -self._heard % _STRIDE) < len(frames):
            kept, start = frames[skip::_STRIDE], (self._heard + skip) // _STRIDE
            self._block[start : start + len(kept)] = kept
        self._heard += len(frames)


class _Layout(NamedTuple):
    """The prototypes that are English phonemes. The others stay where they are."""

    rows: Ints
    phoneme_of: Ints
    vectors: Floats
    members: Floats  # (PHONEMES, rows): 1 where the prototype is of that phoneme.
    centres: Floats


_layouts: WeakKeyDictionary[PhonemeCodebook, _Layout] = WeakKeyDictionary()


def _lay_out(codebook: PhonemeCodebook) -> _Layout:
    if codebook not in _layouts:
        phoneme_of, rows = np.nonzero(np.array(PHONEMES)[:, None] == np.array(codebook.labels))
        members = (np.arange(len(PHONEMES))[:, None] == phoneme_of).astype(np.float32)
        vectors = codebook.vectors[rows]
        centres = members @ vectors / members.sum(1, keepdims=True).clip(1)
        _layouts[codebook] = _Layout(rows, phoneme_of, vectors, members, centres)
    return _layouts[codebook]


def _spoken(frames: Floats) -> tuple[list[int], int]:
    """Return the frames of speech with its short pauses, and how many stretches they form."""
    chosen: list[int] = []
    stretches = 0
    for frame in np.flatnonzero(frames[:, SPEECH] > 0).tolist():
        near = bool(chosen) and frame - chosen[-1] <= _SHORT_PAUSE
        chosen += range(chosen[-1] + 1 if near else frame, frame + 1)
        stretches += not near
    return chosen, stretches


def _learn(shifts: Shifts, samples: Floats, layout: _Layout, gain: float) -> Shifts:
    moved = layout.vectors + shifts.vectors[layout.phoneme_of]
    # x.m - |m|^2 / 2 is greatest for the nearest prototype m.
    log_odds = samples @ moved.T
    log_odds -= np.einsum("ij,ij->i", moved, moved) / 2
    log_odds *= _SHARPNESS
    win_rates = np.exp(log_odds, out=log_odds) @ layout.members.T + np.float32(1e-30)
    win_rates /= win_rates.sum(1, keepdims=True)
    shares = shifts.shares + (win_rates.sum(0) - len(samples) * shifts.shares) / _SHARE_MEMORY

    speech_share = (1 - shares[_SILENCE]) / (1 - _USUAL[_SILENCE])
    excess = np.maximum(shares - speech_share * _USUAL, 0)
    if excess.sum() - excess[_SILENCE] > _UNLIKE_ENGLISH * speech_share:
        # This is no ordinary English, so what it has just learned was wrong too.
        vectors = shifts.vectors * np.float32(1 - len(samples) / _UNLEARNING)
    else:
        vectors = shifts.vectors * np.float32(1 - len(samples) / _SHIFT_MEMORY)
        lack = np.log(_USUAL / (shares + np.float32(1e-6)))
        favour = np.copysign(np.minimum(np.maximum(abs(lack) - _TOLERANCE, 0), _MAX_FAVOUR), lack)
        pulses = win_rates * np.exp(favour)
        pulses /= pulses.sum(1, keepdims=True)
        velocities = pulse_velocity(win_rates, pulses, 1.0)
        vectors += shared_steps(layout.centres + shifts.vectors, samples, velocities, gain)
    return Shifts(vectors, shares, shifts.frames + len(samples))
