"""The decoder of every mode: it follows a stream, and has what was said read when it is due.

At each pause a reader says whether a longer command could continue the utterance. If so, the
utterance waits, and is read together with the next: the longest reading that is accepted wins.
A doubtful word waits too, in case talk follows it.
Running speech has no such pauses, so there a spotter picks the moments. Both run the same search.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

from avq.decoding.detections import Boundary, Detection, Finding, Guess, HeardWord
from avq.decoding.endpointer import (
    ENDED,
    INTERRUPTED,
    LONG,
    NEVER,
    STARTED,
    Endpointer,
    Utterance,
)
from avq.decoding.history import History
from avq.decoding.matcher import Matcher
from avq.decoding.spotter import Spotter
from avq.decoding.stretch import Stretch, next_onset, stretch_of
from avq.decoding.talk import Talk
from avq.features.stream import Block
from avq.model.model import Model

_SLICE = 64  # Frames taken in at a time, which bounds the history of a long chunk.
_LONGEST_WAIT = 100  # Frames of pauses, in and after a command that waits for the next utterance.


class Reader(Protocol):
    longest: int  # Frames of speech that it can read at once.

    def patience(self, stretch: Stretch) -> int:
        """For how many frames of a pause a longer command could still continue this stretch."""

    def read(self, stretch: Stretch, history: History, penalty: float, now: int) -> list[Detection]:
        """Return what it holds, or comes nearest to. `penalty` is taken from all log-odds."""

    def read_start(
        self, stretch: Stretch, history: History, penalty: float, now: int
    ) -> list[Detection]:
        """Return what is already settled in speech that is `longest` frames long, and goes on."""

    def guess(self, stretch: Stretch) -> tuple[HeardWord, ...]:
        """Return the words of a sentence so far."""

    def accepts(self, detection: Detection) -> bool: ...


class Task(NamedTuple):
    """What a decoder listens for."""

    matcher: Matcher
    reader: Reader | None  # With none, the matcher's words are spotted.
    wake: Matcher | None = None
    wake_window: int = 0  # Frames after the wake word in which a command may start.
    max_pause: int = NEVER  # Frames after which nothing waits any longer.
    guess_every: int = NEVER  # Frames.


class Decoder:
    def __init__(self, model: Model, task: Task) -> None:
        self._space = model.space
        self._history = History(model.encoder, with_powers=bool(task.matcher.reviewer))
        self._endpointer = Endpointer(self._space, self._history)
        self._talk = Talk(self._space, self._history)
        self._waiting: list[Utterance] = []
        self._deadline = NEVER
        self._taken = -NEVER  # Speech before this frame has been given as a word already.
        self._stopped: int | None = None  # Where speech stopped, until that has been given.
        self._take_up(task)

    def change(self, task: Task) -> None:
        """Listen for something else. Speech that is going on or waiting is read as that."""
        self._take_up(task)
        self._talk.forget()  # It was probably the caller's own prompt.

    def decode(self, block: Block) -> Iterator[Finding]:
        frames, powers = block.frames, block.powers
        lead = len(powers) - len(frames)  # At a stream's start, band powers come first.
        for first in range(0, len(powers) and max(len(frames), 1), _SLICE):
            own = powers[first and first + lead : first + _SLICE + lead]
            self._keep_unread()
            self._history.add(frames[first : first + _SLICE], own)
            yield from self._catch_up()

    def finish(self) -> Iterator[Finding]:
        self._keep_unread()
        self._history.add_silence(self._endpointer.pause)
        yield from self._catch_up()
        for spotter in self._spotters:
            yield from self._spotted(spotter.finish())
        yield from self._settle(self._endpointer.now, final=True)

    def _take_up(self, task: Task) -> None:
        history, endpointer, self._task = self._history, self._endpointer, task
        self._reader = task.reader
        self._spotters: list[Spotter] = []
        since = max(endpointer.now - endpointer.pause, 0)
        if task.wake:
            self._spotters.append(Spotter(task.wake, history, since, wake=True))
        if not task.reader:
            self._spotters.append(Spotter(task.matcher, history, since))
        self._longest = self._reader.longest if self._reader else NEVER
        self._awake_from, self._awake_until = -NEVER, -NEVER if task.wake else NEVER

    def _keep_unread(self) -> None:
        """The history grows only as long as the utterances that it has had to hold."""
        endpointer = self._endpointer
        if (
            self._reader
            and (start := self._waiting[0].start if self._waiting else endpointer.start) >= 0
        ):
            age = min(self._history.now - start, 2 * self._longest + _LONGEST_WAIT)
            self._history.keep(age + 2 * endpointer.pause)

    def _catch_up(self) -> Iterator[Finding]:
        endpointer, every = self._endpointer, self._task.guess_every
        while (now := endpointer.now) < self._history.now:
            until = min(self._history.now, now - now % every + every)
            utterance = endpointer.advance(until, self._deadline, self._longest)
            now, ended = endpointer.now, bool(utterance and utterance.change == ENDED)
            for spotter in self._spotters:
                yield from self._spotted(spotter.advance(now, hurry=ended))
            if utterance:
                yield from self._changed(utterance)
            elif now >= self._deadline and endpointer.is_quiet():
                yield from self._settle(now, final=True)
            if now % every == 0:
                yield from self._guess()

    def _guess(self) -> Iterator[Finding]:
        if self._reader and (current := self._endpointer.going_on):
            utterances = [*self._waiting, current._replace(start=max(current.start, self._taken))]
            if current.end > self._taken and self._is_readable(utterances, current.decided):
                stretch = self._stretch(utterances)
                yield Guess(self._reader.guess(stretch), current.decided)

    def _spotted(self, detections: list[Detection]) -> Iterator[Finding]:
        for detection in detections:
            if detection.wake:
                self._waiting = [u for u in self._waiting if u.end <= detection.start]
                yield from self._read_waiting(detection.decided, final=True)
                self._taken = detection.end
                self._talk.woken_at(detection.end)
                self._awake_from = (detection.start + detection.end) // 2
                self._awake_until = detection.end + self._task.wake_window
                yield detection
            elif self._is_awake(detection.start):
                yield detection

    def _changed(self, utterance: Utterance) -> Iterator[Finding]:
        start, end, now, _, change = utterance
        if change == STARTED:
            self._stopped = None
            yield Boundary(True, start, now)
            return
        if start < self._taken < end:  # It began with the wake word.
            self._taken = next_onset(self._taken, end, self._history, self._space)
        utterance = utterance._replace(start=max(start, self._taken))
        if change == LONG:
            yield from self._read_start(utterance)
            return
        self._stopped = end
        if end - utterance.start >= self._endpointer.shortest:
            if not self._is_readable([*self._waiting, utterance], now):
                yield from self._read_waiting(now, final=True, following=utterance)
            self._waiting.append(utterance)
        yield from self._settle(now, final=False)

    def _read_start(self, utterance: Utterance) -> Iterator[Detection]:
        assert self._reader
        start, end, now = utterance[:3]
        yield from self._read_waiting(now, final=True, following=utterance)
        if start < end and self._is_awake(start):
            stretch = self._stretch([utterance])
            penalty = self._talk.penalty(start, end)
            if found := self._reader.read_start(stretch, self._history, penalty, now):
                self._taken = found[-1].end
                self._endpointer.skip_to(self._taken)
                self._endpointer.note_command(utterance)
                yield from found

    def _settle(self, now: int, *, final: bool) -> Iterator[Finding]:
        yield from self._read_waiting(now, final=final)
        if self._stopped is not None and not self._waiting:
            yield Boundary(False, self._stopped, now)
            self._stopped = None

    def _read_waiting(
        self, now: int, *, final: bool, following: Utterance | None = None
    ) -> Iterator[Detection]:
        """Read the waiting utterances, unless they may yet go on and this is not `final`."""
        waiting, self._deadline = self._waiting, NEVER
        while waiting:
            count, penalty = 1, 0.0
            found: list[Detection] = []
            if self._reader and self._is_readable(waiting, now):
                stretch = self._stretch(waiting)
                if not final and (patience := self._reader.patience(stretch)):
                    self._endpointer.note_command(waiting[-1])
                    self._deadline = waiting[-1].end + min(patience, self._task.max_pause)
                    return
                count, found, penalty = self._longest_reading(self._reader, stretch, now, following)
                if (
                    not final
                    and count == len(waiting)
                    and self._is_doubtful(self._reader, found, penalty)
                ):
                    self._deadline = waiting[-1].end + min(self._talk.watch, self._task.max_pause)
                    return
            read, waiting[:count] = waiting[:count], []
            near_miss = self._space.calibration.penalties.near_miss - penalty
            # A hopeless match is not checked any further, so its log-odds flatter it.
            near_miss = max(near_miss, self._task.matcher.hopeless)
            if any(detection.log_odds > near_miss for detection in found):
                self._endpointer.note_command(read[-1])
            else:
                for utterance in read:
                    self._talk.add(utterance)
            yield from found or [Detection(read[0].start, read[-1].end, now)]

    def _longest_reading(
        self, reader: Reader, stretch: Stretch, now: int, following: Utterance | None
    ) -> tuple[int, list[Detection], float]:
        """Return how many of the waiting utterances it takes, what they say, and their penalty."""
        waiting = self._waiting
        for count in range(len(waiting), 0, -1):
            if waiting[count - 1].change == INTERRUPTED:
                continue
            if count < len(waiting):
                stretch = self._stretch(waiting[:count])
            penalty = self._talk.penalty(
                waiting[0].start, waiting[count - 1].end, [*waiting, following][count]
            )
            found = reader.read(stretch, self._history, penalty, now)
            if count == 1 or (found and all(map(reader.accepts, found))):
                return count, found, penalty
        return 1, [], 0.0

    def _is_doubtful(self, reader: Reader, found: list[Detection], penalty: float) -> bool:
        """Whether it is a lone word that should count only if no talk follows."""
        sure = self._space.calibration.penalties.sure_word - min(penalty, 0)
        return (
            len(found) == 1
            and bool(found[0].match)
            and found[0].log_odds < sure
            and reader.accepts(found[0])
        )

    def _stretch(self, utterances: list[Utterance]) -> Stretch:
        return stretch_of(utterances, self._history, self._space, self._taken)

    def _is_readable(self, utterances: list[Utterance], now: int) -> bool:
        """Whether they are short enough to be read as one, and still in the history."""
        start, spoken = utterances[0].start, sum(u.end - u.start for u in utterances)
        in_history = now - start <= 2 * self._longest + _LONGEST_WAIT
        return spoken <= self._longest and in_history and self._is_awake(start)

    def _is_awake(self, frame: int) -> bool:
        return self._awake_from <= frame <= self._awake_until
