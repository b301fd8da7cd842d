"""Find what is said between pauses, by the encoder's odds of speech.

The encoder has heard past each frame that it describes, and also gives the odds of speech just
ahead. So an utterance ends after a whole pause, or after only the margin if no speech lies ahead.
"""

from collections.abc import Iterator

import numpy as np

from avq.arrays import Floats, Ints
from avq.decoding.decoder import Detection
from avq.decoding.history import new_history, recall, remember
from avq.features.encoder import SPEECH, SPEECH_AHEAD
from avq.features.stream import Block
from avq.kernels.jit import kernel
from avq.model.model import Space

_NOW, _FIRST, _QUIET = range(3)  # The counters. _FIRST is -1 outside an utterance.


class Endpointer:
    """An utterance comes with its frames and their margins, unless it is over `longest` frames."""

    def __init__(self, space: Space, longest: int = 0) -> None:
        rule = space.calibration.endpointing
        self._speech, self._longest = rule.speech, longest
        self._pause, self._margin, self._shortest = map(space.frames, rule[1:])
        self._history = new_history(self._margin + longest + self._pause, space.dimensions)
        self._counters = np.array([0, -1, 0], np.int64)

    def decode(self, block: Block) -> Iterator[Detection]:
        return self._utterances(block.frames)

    def finish(self) -> Iterator[Detection]:
        return self._utterances(new_history(self._pause, self._history.shape[1] + SPEECH))

    def _utterances(self, frames: Floats) -> Iterator[Detection]:
        counters, history, margin, row = self._counters, self._history, self._margin, 0
        while (
            row := _until_pause(counters, history, frames, row, self._speech, margin, self._pause)
        ) >= 0:
            now, start, quiet = counters.tolist()
            counters[_FIRST] = -1
            if (end := now - quiet) - start >= self._shortest:
                fits = end - start <= self._longest
                kept = recall(history, start - margin, end + margin) if fits else None
                yield Detection(start, end, now, None, kept)


@kernel
def _until_pause(
    counters: Ints,
    history: Floats,
    frames: Floats,
    first: int,
    speech: float,
    margin: int,
    pause: int,
) -> int:
    """Take in frames until an utterance ends. Return the next row, or -1 if none ended."""
    for row in range(first, len(frames)):
        remember(history, counters[_NOW], frames, row)
        counters[_NOW] += 1
        if frames[row, SPEECH] > speech:
            counters[_QUIET] = 0
            if counters[_FIRST] < 0:
                counters[_FIRST] = counters[_NOW] - 1
        elif counters[_FIRST] >= 0:
            counters[_QUIET] += 1
            if counters[_QUIET] >= (margin if frames[row, SPEECH_AHEAD] < speech else pause):
                return row + 1
    return -1
