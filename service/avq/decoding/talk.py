"""What the speech around an utterance takes from its log-odds of being a command, or adds.

A word that stands close to other talk at its own level is probably part of it. One that follows
the wake word is probably a command.
"""

import numpy as np

from avq.arrays import Floats, Seconds
from avq.decoding.endpointer import NO_FLOOR, Utterance
from avq.decoding.history import History
from avq.features.encoder import SPEECH
from avq.kernels.jit import kernel
from avq.model.model import Space

_MASKING, _INAUDIBLE = 20.0, 40.0  # Decibels under a word, between which talk stops masking it.
_WATCH: Seconds = 0.4  # For talk after a doubtful word.


class Talk:
    """Remembers one stream's latest speech that was no command."""

    def __init__(self, space: Space, history: History) -> None:
        self._history, self._rule = history, space.calibration.penalties
        self._clear_speech = space.calibration.scoring.clear_speech
        endpointing = space.calibration.endpointing
        times = self._rule.talk, self._rule.talk_fade, endpointing.pause, endpointing.min_speech
        self._full, self._fade, self._pause, self._shortest = map(space.frames, times)
        self.watch = space.frames(_WATCH)
        self._share = 0.0  # From 0 to 1: how surely it was conversation.
        self._end, self._level = 0, NO_FLOOR
        self._expected_until = -1
        history.keep(self._fade)

    def penalty(self, start: int, end: int, following: Utterance | None = None) -> float:
        """`following` is the next utterance, if that has come and is no part of this reading."""
        rule = self._rule
        if start < self._expected_until:
            return -rule.company - rule.masked
        penalty, rises = 0.0, (rule.near_voice, rule.far_voice, _MASKING, _INAUDIBLE)
        if talk := self._left_at(start):
            rise = self._measure(start, end)[1] - self._level
            penalty += talk * np.interp(
                rise, rises, (rule.after_talk, -rule.masked, -rule.masked, 0)
            )
        if following and following.start <= end + self.watch + self._pause:
            clear_frames, level = self._measure(
                following.start, min(following.end, end + self._fade)
            )
            rise, talk = self._measure(start, end)[1] - level, min(clear_frames / self._full, 1)
            penalty += talk * np.interp(rise, rises[1:3], (rule.before_talk, 0))
        return float(penalty)

    def add(self, utterance: Utterance) -> None:
        start, end = utterance[:2]
        clear_frames, level = self._measure(max(start, end - self._fade), end)
        if clear_frames >= self._shortest:
            left = self._left_at(start)
            self._share = min(left + clear_frames / self._full, 1)
            still_near = left and self._end > end - self._fade
            self._end, self._level = end, max(level, self._level) if still_near else level

    def forget(self) -> None:
        self._share = 0.0

    def woken_at(self, frame: int) -> None:
        self.forget()
        self._expected_until = frame + self._fade // 2

    def _left_at(self, frame: int) -> float:
        faded = (self._fade - (frame - self._end)) / max(self._fade - self._pause, 1)
        return self._share * min(max(faded, 0), 1)

    def _measure(self, start: int, end: int) -> tuple[int, float]:
        return _measure(self._history.frames, self._history.levels, start, end, self._clear_speech)


@kernel
def _measure(
    frames: Floats, levels: Floats, start: int, end: int, clear_speech: float
) -> tuple[int, float]:
    """Return how many frames are clearly speech, and the peak level."""
    count, level = 0, NO_FLOOR
    for t in range(start, end):
        count += frames[t % len(frames), SPEECH] > clear_speech
        level = max(level, levels[t % len(frames)])
    return count, level
