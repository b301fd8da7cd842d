"""Frames made from phonemes, by the networks that trained with the encoder and the head."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from avq.arrays import Floats, Ints
from avq.kernels import simd
from avq.model.model import Model, Spelling

_REACH = Spelling.CONTEXT // 2
PAUSE, UNKNOWN = (0,) * _REACH, (Spelling.ANY,) * _REACH  # What may stand beside a word.
_SAMPLES = 40  # Of each phoneme, in the table of all sounds.


class Way(NamedTuple):
    """One way to say a word."""

    sounds: Sequence[str]
    lengths: Floats  # Of each, in frames.
    before: Sequence[int] = PAUSE  # The nearest phonemes on each side, by their numbers.
    after: Sequence[int] = PAUSE


class TypedFrames:
    def __init__(self, model: Model, *, second_look: bool) -> None:
        assert model.spelling
        self.spelling, self._look = model.spelling, model.second_look if second_look else None
        self.space = model.second_space if second_look else model.space
        self.numbers = {sound: number for number, sound in enumerate(model.spelling.phonemes)}

    def templates(self, ways: Sequence[Way]) -> list[Floats]:
        contexts, places = [], []
        for sounds, lengths, before, after in ways:
            edges = np.concatenate([[0], np.cumsum(lengths)])
            # Where in the word each frame lies. 2.5 is halfway through sounds[2].
            own = np.interp(np.arange(0.5, edges[-1]), edges, np.arange(len(edges)))
            numbers = np.array([*before, *map(self.numbers.__getitem__, sounds), *after])
            contexts.append(numbers[own.astype(int)[:, None] + np.arange(Spelling.CONTEXT)])
            places.append((own % 1).astype(np.float32))
        if not ways:
            return []
        vectors = self._vectors(np.concatenate(contexts), np.concatenate(places))
        return np.split(vectors, np.cumsum([*map(len, places)])[:-1])

    def best_fits(self, frames: Floats) -> Floats:
        """Return each frame's similarity to whichever sound of English is nearest to it."""
        products = np.empty((len(frames), len(self._all_sounds) * simd.LANES), np.float32)
        simd.multiply(frames, self._all_sounds, products)
        return np.asarray(products.max(1))

    @cached_property
    def _all_sounds(self) -> Floats:
        """Each phoneme at many places, among neighbours drawn at random."""
        rng, known = (
            np.random.default_rng(0),
            sorted(map(self.numbers.__getitem__, self.spelling.typeable)),
        )
        contexts = rng.choice([0, *known], (len(known) * _SAMPLES, Spelling.CONTEXT))
        contexts[:, _REACH] = np.repeat(known, _SAMPLES)
        return simd.pack(self._vectors(contexts, rng.random(len(contexts), np.float32)).T)

    def _vectors(self, contexts: Ints, places: Floats) -> Floats:
        own = self.spelling.vectors(contexts, places)
        if not (look := self._look):
            return own
        return side_by_side(own, look.spelling.vectors(contexts, places), look.share)


def side_by_side(first: Floats, second: Floats, share: float) -> Floats:
    """Join unit vectors so that `second` makes up `share` of their cosines."""
    return np.hstack([math.sqrt(1 - share) * first, math.sqrt(share) * second])
