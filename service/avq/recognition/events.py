"""What a stream reports. Times count from the stream's first sample."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from avq.arrays import Seconds
from avq.decoding.detections import Candidate as Candidate


@dataclass(frozen=True, slots=True)
class Word:
    """An accepted word."""

    word: str
    start: Seconds
    end: Seconds
    confidence: float
    alternatives: tuple[Candidate, ...]  # The runners-up, best first.
    decided_at: Seconds  # How much audio the decision needed.
    wake: bool = False  # It is the stream's wake word.


@dataclass(frozen=True, slots=True)
class SentenceWord:
    word: str
    start: Seconds
    end: Seconds
    confidence: float


@dataclass(frozen=True, slots=True)
class Alternative:
    """Another sentence that an utterance might have been."""

    intent: str
    slots: dict[str, Any]
    text: str
    confidence: float


@dataclass(frozen=True, slots=True)
class Sentence:
    """An accepted sentence of the stream's grammar."""

    intent: str
    slots: dict[str, Any]  # A slot that was said more than once has a list.
    text: str  # The words said, in lower case.
    start: Seconds
    end: Seconds
    confidence: float
    words: tuple[SentenceWord, ...]
    alternatives: tuple[Alternative, ...]  # Best first.
    decided_at: Seconds


@dataclass(frozen=True, slots=True)
class Partial:
    """How a sentence seems to have begun. Later audio may change it, or end in a rejection."""

    text: str
    start: Seconds
    end: Seconds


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


@dataclass(frozen=True, slots=True)
class SpeechStarted:
    time: Seconds


@dataclass(frozen=True, slots=True)
class SpeechEnded:
    time: Seconds


@dataclass(frozen=True, slots=True)
class Timeout:
    """The turn is over: nobody spoke, or they have stopped."""

    time: Seconds
    reason: Literal["no_input", "end_of_speech"]


Event: TypeAlias = (
    Word | Sentence | Partial | Rejection | PhonemeFrames | SpeechStarted | SpeechEnded | Timeout
)
