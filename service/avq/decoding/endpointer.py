"""Find what the nearest voice says between pauses.

The encoder gives each frame's odds of speech, and those of speech just ahead. So an utterance ends
after a whole pause, or after only the margin if no speech lies ahead.

A pause is relative. When a voice rises well above the talk before it, that talk's level becomes a
floor: a new utterance starts there, and for a while nothing under the floor counts as speech.
"""

from typing import NamedTuple

import numpy as np

from avq.arrays import Floats, Ints, Seconds
from avq.decoding.history import History
from avq.features.encoder import SPEECH, SPEECH_AHEAD
from avq.features.stream import Block
from avq.kernels.jit import helper, kernel
from avq.model.model import Model, Space

NO_FLOOR = -1e9
NEVER = 2**62
TALK_MEMORY: Seconds = 1.5  # How far back a voice is compared, and how long a floor lasts.
_ONSET: Seconds = 0.3  # A word may swell for this long, so it is not compared with that.
_MIN_TALK: Seconds = 0.4  # Less may be the soft first syllable of the command itself.
MIN_RISE = 4.5  # Decibels. A stressed word may rise as much, but a decoder takes such a floor back.
_SURE_RISE = 15.0  # Where nothing could.
_CLEARANCE = 2.0  # Decibels from the talk's peaks to the floor.

_NOW, _FIRST, _QUIET, _ANNOUNCED, _FLOOR_UNTIL, _RISEN, _COMMANDED, _START, _END = range(
    9
)  # The counters.
_FLOOR, _UTTERANCE_FLOOR = range(2)


# What has just become of an utterance.
STARTED = 1  # It has lasted longer than a click.
LONG = 2  # It has reached the longest length that was asked for, and goes on.
ENDED = 3
INTERRUPTED = 4  # By a nearer voice.


class Utterance(NamedTuple):
    start: int
    end: int
    decided: int
    floor: float  # In decibels.
    change: int


class Endpointer:
    def __init__(self, space: Space, history: History, min_rise: float = MIN_RISE) -> None:
        rule = space.calibration.endpointing
        self.pause, self.margin, self.shortest = map(space.frames, rule[1:])
        times = *rule[1:], TALK_MEMORY, _ONSET, _MIN_TALK
        self._rule = rule.speech, min_rise, _CLEARANCE, np.array([*map(space.frames, times)])
        self._history = history
        self._counters = np.array([0, -1, 0, 0, 0, -NEVER, -NEVER, 0, 0], np.int64)
        self._floors = np.full(2, NO_FLOOR)
        history.keep(space.frames(TALK_MEMORY))

    @property
    def now(self) -> int:
        """How many frames of the history it has read."""
        return self._counters.item(_NOW)

    @property
    def start(self) -> int:
        """Where the sound that is going on began, or -1."""
        return self._counters.item(_FIRST)

    @property
    def going_on(self) -> Utterance | None:
        """The utterance that has started and not ended, as far as it has come."""
        now, first, quiet, announced = self._counters[:4].tolist()
        return (
            Utterance(first, now - quiet, now, self._floors.item(_FLOOR), 0) if announced else None
        )

    def advance(self, until: int, deadline: int = NEVER, longest: int = NEVER) -> Utterance | None:
        """Read on to the next change in an utterance, or to frame `until`.

        It also stops once `deadline` has come, if there is no speech then nor just ahead.
        """
        history, counters = self._history, self._counters
        change = _until_change(
            counters,
            self._floors,
            history.frames,
            history.levels,
            until,
            deadline,
            longest,
            *self._rule,
        )
        if not change:
            return None
        now, *_, start, end = counters.tolist()
        return Utterance(start, end, now, self._floors.item(_UTTERANCE_FLOOR), change)

    def is_quiet(self) -> bool:
        """Whether there is no speech now, nor just ahead."""
        frames = self._history.frames
        ahead = frames[(self.now - 1) % len(frames), SPEECH_AHEAD]
        return bool(self._counters[_FIRST] < 0 and ahead < self._rule[0])

    def note_command(self, utterance: Utterance) -> None:
        """It was a command or the start of one, so whatever is louder makes no floor of it."""
        self._counters[_COMMANDED] = utterance.end
        if utterance.change == INTERRUPTED and utterance.decided == self.now:
            self._floors[_FLOOR] = utterance.floor

    def skip_to(self, frame: int) -> None:
        """Let the utterance that is going on begin here."""
        self._counters[_FIRST] = frame


def find_utterances(model: Model, recording: Block) -> list[tuple[int, int]]:
    """Return the start and end of each utterance of a whole recording."""
    history, spans = History(model.encoder, with_powers=False), []
    endpointer = Endpointer(model.space, history, _SURE_RISE)
    history.keep(len(recording.frames))
    history.add(recording.frames, recording.powers)
    history.add_silence(endpointer.pause)
    while utterance := endpointer.advance(history.now):
        if utterance.change in (ENDED, INTERRUPTED):
            spans.append((utterance.start, utterance.end))
    return spans


@kernel
def _until_change(
    counters: Ints,
    floors: Floats,
    frames: Floats,
    levels: Floats,
    until: int,
    deadline: int,
    longest: int,
    speech: float,
    min_rise: float,
    clearance: float,
    lengths: Ints,
) -> int:
    pause, margin, shortest, memory, onset = (
        lengths[0],
        lengths[1],
        lengths[2],
        lengths[3],
        lengths[4],
    )
    while counters[_NOW] < until:
        t, first = counters[_NOW], counters[_FIRST]
        row = t % len(frames)
        counters[_NOW] += 1
        if t >= counters[_FLOOR_UNTIL]:
            floors[_FLOOR] = NO_FLOOR
        counters[_START], floors[_UTTERANCE_FLOOR] = first, floors[_FLOOR]
        if frames[row, SPEECH] > speech and levels[row] > floors[_FLOOR]:
            counters[_QUIET], counters[_FLOOR_UNTIL] = 0, t + memory
            if first < 0:
                counters[_START] = counters[_FIRST] = first = t
            if t >= counters[_RISEN] + 2 * onset:
                span, ceiling = min(memory, t - counters[_COMMANDED]), levels[row] - min_rise
                talk = _talk_level(frames, levels, row, span, speech, ceiling, lengths)
                if talk > NO_FLOOR:
                    counters[_RISEN], floors[_FLOOR], rise = t, talk + clearance, t
                    while rise > t - onset and levels[(rise - 1) % len(levels)] > floors[_FLOOR]:
                        rise -= 1
                    if rise - first > margin and counters[_ANNOUNCED]:
                        counters[_FIRST], counters[_END], counters[_ANNOUNCED] = rise, rise, 0
                        return INTERRUPTED
            if not counters[_ANNOUNCED] and t + 1 - first >= shortest:
                counters[_END], counters[_ANNOUNCED] = t + 1, 1
                return STARTED
        elif first >= 0:
            counters[_QUIET] += 1
            if counters[_QUIET] >= (margin if frames[row, SPEECH_AHEAD] < speech else pause):
                counters[_FIRST], counters[_END] = -1, t + 1 - counters[_QUIET]
                if counters[_ANNOUNCED]:
                    counters[_ANNOUNCED] = 0
                    return ENDED
        if counters[_FIRST] < 0:
            if t + 1 >= deadline and frames[row, SPEECH_AHEAD] < speech:
                break
        elif t + 1 - first == longest:
            counters[_END] = t + 1
            return LONG
    return 0


@helper
def _talk_level(
    frames: Floats,
    levels: Floats,
    row: int,
    span: int,
    speech: float,
    ceiling: float,
    lengths: Ints,
) -> float:
    """Return the recent talk's peak, or NO_FLOOR if there was little or it passed `ceiling`."""
    onset, min_talk = lengths[4], lengths[5]
    peak, count = NO_FLOOR, 0
    for earlier in range(row - onset, row - span, -1):
        if frames[earlier, SPEECH] > speech:
            if levels[earlier] > ceiling:
                return NO_FLOOR
            peak, count = max(peak, levels[earlier]), count + 1
    return peak if count >= min_talk else NO_FLOOR
