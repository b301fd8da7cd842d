"""What an utterance's surroundings and clarity take from its log-odds of being a command.

A word that closely follows other talk at its own level is probably part of it, and a sound that is
barely speech is probably a bark or a cough.
"""

import numpy as np

from avq.arrays import Floats
from avq.decoding.endpointer import NO_FLOOR, Utterance
from avq.decoding.history import History
from avq.decoding.stretch import clarity
from avq.features.encoder import SPEECH
from avq.kernels.jit import kernel
from avq.model.model import Space

_MASKING, _INAUDIBLE = 20.0, 40.0  # Decibels under a word, between which talk stops masking it.


class Talk:
    """Remembers one stream's latest speech that was no command."""

    def __init__(self, space: Space, history: History) -> None:
        self._history, self._rule = history, space.calibration.penalties
        self._clear_speech = space.calibration.scoring.clear_speech
        endpointing = space.calibration.endpointing
        times = self._rule.talk, self._rule.talk_fade, endpointing.pause, endpointing.min_speech
        self._full, self._fade, self._pause, self._shortest = map(space.frames, times)
        self._share = 0.0  # From 0 to 1: how surely it was conversation.
        self._end, self._level = 0, NO_FLOOR
        history.keep(self._fade)

    def penalty(self, start: int, end: int, frames: Floats) -> float:
        """For the speech from `start` up to `end`, which is matched as `frames`."""
        rule = self._rule
        penalty = rule.faint * max(rule.sure_speech - clarity(frames), 0)
        if talk := self._left_at(start):
            rises = rule.near_voice, rule.far_voice, _MASKING, _INAUDIBLE
            rise = self._measure(start, end)[1] - self._level
            penalty += talk * float(
                np.interp(rise, rises, (rule.after_talk, -rule.masked, -rule.masked, 0))
            )
        return penalty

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
