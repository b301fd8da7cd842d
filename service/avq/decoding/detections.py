"""What a decoder gives."""

import math
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from avq.arrays import Floats
from avq.dtw.match import Alignment


@dataclass(frozen=True, slots=True)
class Candidate:
    """A word that an utterance might have been."""

    word: str
    confidence: float


class Match(NamedTuple):
    """How some frames compare with a vocabulary."""

    candidates: tuple[Candidate, ...]  # Best first; never empty.
    template: int  # The winner.
    alignment: Alignment
    log_odds: Floats  # Of every template.


class HeardWord(NamedTuple):
    """A word of a sentence. Its arc in the grammar's graph says which slot it fills."""

    arc: int
    start: int
    end: int
    confidence: float


class Reading(NamedTuple):
    """A sentence that an utterance might have been."""

    words: tuple[HeardWord, ...]
    log_odds: float
    confidence: float


class Detection(NamedTuple):
    """Speech from frame `start` up to `end`, known to be over at frame `decided`."""

    start: int
    end: int
    decided: int
    match: Match | None = None  # None if no word could have that length.
    frames: Floats | None = None  # Those that were matched, with any quiet margins.
    readings: tuple[Reading, ...] = ()  # With a grammar, in place of a match. Best first.
    partial: bool = False  # It is only part of an utterance, whose own detection will follow.
    wake: bool = False  # It is the wake word, and was accepted.

    @property
    def log_odds(self) -> float:
        """Of its best word or sentence."""
        if self.match:
            return float(self.match.log_odds[self.match.template])
        return self.readings[0].log_odds if self.readings else -math.inf


class Guess(NamedTuple):
    """How a sentence that is still being said seems to have begun."""

    words: tuple[HeardWord, ...]
    decided: int


class Boundary(NamedTuple):
    """Speech started at `frame`, or stopped there and has all been read."""

    started: bool
    frame: int
    decided: int


Finding: TypeAlias = Detection | Guess | Boundary
