"""The measures of accuracy. Each is a count over the events of the streaming recogniser."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from avq.arrays import Seconds
from avq.recognition.events import Candidate, Event, Rejection, Word

# A reference word is an isolated one if pauses this long stand on both sides of it.
REFERENCE_PAUSE: Seconds = 0.15

TimedWord = tuple[Seconds, Seconds, str]  # Start, end, word.


@dataclass(frozen=True)
class Rate:
    """A count out of a total. Test sets are small, so a rate is never shown alone."""

    count: int
    total: int

    @classmethod
    def of(cls, outcomes: Iterable[bool]) -> "Rate":
        tally = Counter(outcomes)
        return cls(tally[True], tally.total())

    @property
    def fraction(self) -> float | None:
        return self.count / self.total if self.total else None

    def __str__(self) -> str:
        return f"{self.count / self.total:.1%} ({self.count}/{self.total})" if self.total else "-"


@dataclass(frozen=True)
class ClipResult:
    """What was heard in one clip."""

    name: str
    word: str | None  # The word spoken, or None if it is not in the vocabulary.
    accepted: tuple[str, ...]
    candidates: tuple[Candidate, ...]  # The best word of each utterance, accepted or not.

    @classmethod
    def from_events(cls, name: str, word: str | None, events: Iterable[Event]) -> "ClipResult":
        """`events` must come from a stream that reports rejections."""
        accepted, candidates = [], []
        for event in events:
            if isinstance(event, Word):
                accepted.append(event.word)
                candidates.append(Candidate(event.word, event.confidence))
            elif isinstance(event, Rejection):
                candidates.extend(event.candidates[:1])
        return cls(name, word, tuple(accepted), tuple(candidates))

    @property
    def best(self) -> Candidate | None:
        return max(self.candidates, key=lambda candidate: candidate.confidence, default=None)

    @property
    def best_word(self) -> str | None:
        return self.best.word if self.best else None

    @property
    def is_right(self) -> bool:
        """One event with the right word, or none for another word."""
        return self.accepted == (() if self.word is None else (self.word,))

    @property
    def badness(self) -> float:
        """Above 1 for a wrong word and below 1 for a miss; the surer the mistake, the higher."""
        wrong = [c.confidence for c in self.candidates if c.word != self.word]
        if any(word != self.word for word in self.accepted):
            return 1 + max(wrong)
        return 1 - max((c.confidence for c in self.candidates if c.word == self.word), default=0)

    def at_threshold(self, confidence: float) -> "ClipResult":
        accepted = tuple(c.word for c in self.candidates if c.confidence >= confidence)
        return ClipResult(self.name, self.word, accepted, self.candidates)


def top1_error(results: Iterable[ClipResult]) -> Rate:
    """Clips of known words whose best candidate is wrong or absent, whatever the threshold."""
    return Rate.of(clip.best_word != clip.word for clip in results if clip.word is not None)


def correct(results: Iterable[ClipResult]) -> Rate:
    """Clips of known words that give exactly one event, with the right word."""
    return Rate.of(clip.is_right for clip in results if clip.word is not None)


def missed(results: Iterable[ClipResult]) -> Rate:
    """Clips of known words in which no event has the right word: the measure for spotting."""
    return Rate.of(clip.word not in clip.accepted for clip in results if clip.word is not None)


def unknown_accepted(results: Iterable[ClipResult]) -> Rate:
    """Clips of other words that give any event."""
    return Rate.of(bool(clip.accepted) for clip in results if clip.word is None)


def confusions(results: Iterable[ClipResult]) -> Counter[tuple[str | None, str | None]]:
    """Count (spoken, heard) pairs. None is another word as spoken, and no event as heard."""
    return Counter((clip.word, clip.best_word if clip.accepted else None) for clip in results)


def false_alarms(
    events: Iterable[Event], spoken: Sequence[TimedWord], *, isolated: bool
) -> list[Word]:
    """The accepted words that a recording's transcript does not show at their time."""
    words = [event for event in events if isinstance(event, Word)]
    real = list(_occurrences({word.word for word in words}, spoken, isolated))
    alarms = []
    for word in words:
        for occurrence in real:
            start, end, name = occurrence
            if name == word.word and start < word.end and word.start < end:
                real.remove(occurrence)  # A second event for one spoken word is a false one.
                break
        else:
            alarms.append(word)
    return alarms


def _occurrences(
    names: Collection[str], spoken: Sequence[TimedWord], isolated: bool
) -> Iterable[TimedWord]:
    def pause_before(index: int) -> bool:
        at_edge = index in (0, len(spoken))
        return at_edge or round(spoken[index][0] - spoken[index - 1][1], 6) >= REFERENCE_PAUSE

    for name in names:
        parts = name.split()
        for first in range(len(spoken) - len(parts) + 1):
            after = first + len(parts)
            said = [word for _, _, word in spoken[first:after]] == parts
            if said and (not isolated or (pause_before(first) and pause_before(after))):
                yield spoken[first][0], spoken[after - 1][1], name
