"""Stretches of speech that say the same thing, from which training draws pairs to match."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from models.recipe.recording import Recording, Span

MIN_WINDOWS, MAX_WINDOWS = 16, 110


class Token(NamedTuple):
    """One occurrence of a unit."""

    recording: int
    span: Span


class Units:
    """Tokens grouped by label. Only labels that two speakers share are kept."""

    def __init__(
        self, tokens: Sequence[Token], recordings: Sequence[Recording], skew: float
    ) -> None:
        """A label is drawn in proportion to its number of speakers to the power of `skew`."""
        groups: dict[str, dict[str, list[Token]]] = defaultdict(lambda: defaultdict(list))
        for token in tokens:
            if MIN_WINDOWS <= token.span.end - token.span.start <= MAX_WINDOWS:
                groups[token.span.label][recordings[token.recording].speaker].append(token)
        # In this order, a label's neighbour tends to begin with the same sounds.
        self._groups = [
            list(groups[label].values()) for label in sorted(groups) if len(groups[label]) > 1
        ]
        weights = np.array([len(speakers) for speakers in self._groups]) ** skew
        self._shares = np.cumsum(weights / weights.sum())

    def pairs(self, count: int, rng: np.random.Generator) -> Iterator[tuple[Token, Token]]:
        """Yield pairs by two speakers. Every second pair is the neighbour of the one before."""
        group = 0
        for pair in range(count):
            group = group ^ 1 if pair % 2 else int(np.searchsorted(self._shares, rng.random()))
            speakers = self._groups[group % len(self._groups)]
            first = rng.integers(len(speakers))
            second = (first + rng.integers(1, len(speakers))) % len(speakers)
            one, other = speakers[first], speakers[second]
            yield one[rng.integers(len(one))], other[rng.integers(len(other))]


def word_tokens(recordings: Sequence[Recording], sources: set[str]) -> list[Token]:
    return [
        Token(index, word)
        for index, recording in enumerate(recordings)
        if recording.source in sources
        for word in recording.words
    ]


def phoneme_run_tokens(recordings: Sequence[Recording], sources: set[str]) -> list[Token]:
    """Runs of four and six phonemes: far more kinds than there are repeated words."""
    tokens = []
    for index, recording in enumerate(recordings):
        if recording.source in sources:
            for length in (4, 6):
                for start in range(len(recording.phonemes) - length + 1):
                    run = recording.phonemes[start : start + length]
                    label = " ".join(phoneme.label for phoneme in run)
                    if "SIL" not in label:
                        tokens.append(Token(index, Span(label, run[0].start, run[-1].end)))
    return tokens
