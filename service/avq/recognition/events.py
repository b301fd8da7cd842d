"""What a stream reports. Times count from the stream's first sample."""

from dataclasses import dataclass
from typing import TypeAlias

from avq.arrays import Seconds
from avq.decoding.decoder import Candidate as Candidate


@dataclass(frozen=True, slots=True)
class Word:
    """An accepted word."""

    word: str
    start: Seconds
    end: Seconds
    confidence: float
    alternatives: tuple[Candidate, ...]  # The runners-up, best first.
    decided_at: Seconds  # How much audio the decision needed.


@dataclass(frozen=True, slots=True)
class Rejection:
    """Speech that was none of the words, or not clearly enough."""

    start: Seconds
    end: Seconds
    candidates: tuple[Candidate, ...]  # Best first. Empty if no word could have that length.


@dataclass(frozen=True, slots=True)
class PhonemeFrames:
    """The phonemes of consecutive frames."""

    start: Seconds
    frame_seconds: Seconds
    phonemes: tuple[str, ...]


Event: TypeAlias = Word | Rejection | PhonemeFrames
