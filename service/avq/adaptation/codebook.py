"""DCL for the phoneme codebook, with an anchor.

Pulling each prototype toward the frames that it wins would undo its discriminative training. So
all the prototypes of a phoneme share one shift, and that fades back toward nothing.
"""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from avq.arrays import Floats
from avq.decoding.phonemes import PhonemeLabeller
from avq.features.encoder import SPEECH, VECTOR
from avq.model.model import PhonemeCodebook
from avq.vq.dcl import DCL
from avq.vq.gains import Gain

# Prototypes with any other label stay where they are.
PHONEMES = (
    "AA", "AE", "AH", "AO", "AW", "AY", "B", "CH", "D", "DH", "EH", "ER", "EY", "F", "G", "HH",
    "IH", "IY", "JH", "K", "L", "M", "N", "NG", "OW", "OY", "P", "R", "S", "SH", "SIL", "T", "TH",
    "UH", "UW", "V", "W", "Y", "Z", "ZH",
)  # fmt: skip

_STRIDE = 12  # It learns from one frame in so many: neighbours say much the same.
_GAIN = Gain(0.02)
# These count the frames that it learns from.
_BLOCK = 50  # Between two moves of the codebook.
_MEMORY = 500  # Of a shift.


class Shifts(NamedTuple):
    """How a codebook has moved. It goes by phoneme, so it outlasts a refitted codebook."""

    vectors: Floats  # (PHONEMES, dimensions)
    frames: int  # How many it has learned from.

    @classmethod
    def none(cls, dimensions: int) -> Self:
        return cls(np.zeros((len(PHONEMES), dimensions), np.float32), 0)

    def joined(self, learned: "Shifts", new_frames: int) -> "Shifts":
        """Average with a stream's, by the frames that each has had and the other has not."""
        if not new_frames:
            return self
        others = min(max(self.frames - (learned.frames - new_frames), 0), _MEMORY)
        q = np.float32(new_frames / (new_frames + others))
        return Shifts(self.vectors + q * (learned.vectors - self.vectors), self.frames + new_frames)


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
        return replace(
            self._base,
            vectors=self._base.vectors + _members(self._base.labels).T @ self.shifts.vectors,
        )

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
        if len(spoken := frames[frames[:, SPEECH] > 0, VECTOR]):
            before, members = self.codebook.vectors, _members(self._base.labels)
            moves = DCL(before, gain=_GAIN).partial_fit(spoken).prototypes_ - before
            anchored = self.shifts.vectors * np.float32(1 - len(spoken) / _MEMORY)
            shared = members @ moves / members.sum(1, keepdims=True).clip(1)
            self.shifts = Shifts(anchored + shared, self.shifts.frames + len(spoken))
            self._labeller = None

    def _keep(self, frames: Floats) -> None:
        if (skip := -self._heard % _STRIDE) < len(frames):
            kept, start = frames[skip::_STRIDE], (self._heard + skip) // _STRIDE
            self._block[start : start + len(kept)] = kept
        self._heard += len(frames)


@lru_cache(maxsize=4)
def _members(labels: tuple[str, ...]) -> Floats:
    return np.asarray(np.array(PHONEMES)[:, None] == np.array(labels), np.float32)
