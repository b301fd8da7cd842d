"""What every way of listening has in common: frames go in, and detections come out."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from avq.arrays import Floats
from avq.dtw.match import Alignment
from avq.features.stream import Block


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


class Detection(NamedTuple):
    """Speech from frame `start` up to `end`, known to be over at frame `decided`."""

    start: int
    end: int
    decided: int
    match: Match | None = None  # None if no word could have that length.
    frames: Floats | None = None  # Those that were matched, with any quiet margins.


class Decoder(Protocol):
    """Follows one stream, in bounded memory, however its audio is cut.

    An endpointer is a decoder that only finds utterances, and leaves them unmatched.
    """

    def decode(self, block: Block) -> Iterable[Detection]:
        """Take in the stream's next block, and give the detections that it settles."""

    def finish(self) -> Iterable[Detection]:
        """Give what is still undecided at the end of the stream."""
