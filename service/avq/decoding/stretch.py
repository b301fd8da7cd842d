"""The frames that are matched as one: some utterances, with the pauses between them cut short."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from avq.arrays import Floats, Ints, Seconds
from avq.decoding.endpointer import NO_FLOOR, Utterance
from avq.decoding.history import NO_SPEECH, History
from avq.features.encoder import SPEECH
from avq.kernels import simd
from avq.kernels.jit import kernel
from avq.model.model import Space

_PAUSE_EDGE: Seconds = 0.06  # Kept at each end of an inner pause, for the words' weak edges.
_MASKED_EDGE: Seconds = 0.24  # Other talk may hide this much of a word's edge from the endpointer.
_LONGEST_FADE: Seconds = 0.5
_ONSET_RISE = 3.0  # Decibels.
_CLEAREST = 5


class Stretch(NamedTuple):
    times: Ints  # The number of each frame in its stream.
    frames: Floats  # What lies under an utterance's floor is marked as no speech.

    def part(self, start: int, end: int, overlap: int) -> "Stretch":
        """Return some of its rows, and `overlap` more on each side that need not be matched."""
        first = max(start - overlap, 0)
        frames = self.frames[first : end + overlap].copy()
        frames[: start - first, SPEECH] = frames[end - first :, SPEECH] = NO_SPEECH
        return Stretch(self.times[first : end + overlap], frames)


def stretch_of(
    utterances: Sequence[Utterance], history: History, space: Space, taken: int
) -> Stretch:
    """What lies before frame `taken` belongs to a word that has been given already."""
    first, last = utterances[0], utterances[-1]
    margin, masked = space.frames(space.calibration.endpointing.margin), space.frames(_MASKED_EDGE)
    start = first.start - (margin if first.floor == NO_FLOOR else masked)
    end = min(last.end + (margin if last.floor == NO_FLOOR else masked), last.decided)
    start = max(start, taken - space.frames(space.calibration.spotting.overlap))
    stretch = between(start, end, history, space)
    if start < taken:
        stretch.frames[: taken - start, SPEECH] = NO_SPEECH
    for utterance, following in zip(utterances, [*utterances[1:], None], strict=True):
        if utterance.floor > NO_FLOOR:
            stop = following.start if following else end
            under = history.levels.take(stretch.times, mode="wrap") < utterance.floor
            stretch.frames[under & (start <= stretch.times) & (stretch.times < stop), SPEECH] = 0
        start = following.start if following else end
    return stretch


def next_onset(word_end: int, end: int, history: History, space: Space) -> int:
    """Return where the level stops falling after a word, or `end` if it never rises again.

    A template may end before its word has faded, and an echo fades longer still.
    """
    times = np.arange(word_end, min(word_end + space.frames(_LONGEST_FADE), end))
    levels = history.levels.take(times, mode="wrap")
    rises = np.flatnonzero(levels > np.minimum.accumulate(levels) + _ONSET_RISE)
    if len(rises):
        return int(times[levels[: rises[0]].argmin()])
    return (
        word_end if len(times) and levels[-1] > levels[0] - _ONSET_RISE else word_end + len(times)
    )


def between(start: int, end: int, history: History, space: Space) -> Stretch:
    times = without_pauses(history.frames, start, end, space)
    return Stretch(times, history.frames.take(times, 0, mode="wrap"))


def with_margins(times: Ints, margin: int) -> Ints:
    around = np.arange(1, margin + 1)
    return np.concatenate([times[0] - around[::-1], times, times[-1] + around])


def without_pauses(frames: Floats, start: int, end: int, space: Space) -> Ints:
    """Return the numbers from `start` up to `end`, less the middle of each pause inside speech."""
    times = np.empty(end - start, np.int64)
    speech, edge = space.calibration.endpointing.speech, space.frames(_PAUSE_EDGE)
    return times[: _skip_pauses(frames, start, speech, edge, times)]


@kernel
def _skip_pauses(frames: Floats, start: int, speech: float, edge: int, times: Ints) -> int:
    count, last_spoken = 0, -1
    for t in range(start, start + len(times)):
        if frames[t % len(frames), SPEECH] > speech:
            if last_spoken >= 0 and count - last_spoken - 1 > 2 * edge:
                count = last_spoken + 1 + 2 * edge
                for lag in range(1, edge + 1):
                    times[count - lag] = t - lag
            last_spoken = count
        times[count] = t
        count += 1
    return count


@kernel
def clarity(frames: Floats) -> float:
    """Return the mean log-odds of speech in the clearest few frames."""
    best = simd.scratch(1, _CLEAREST)[0]
    for place in range(_CLEAREST):
        best[place] = NO_SPEECH
    for t in range(len(frames)):
        odds = frames[t, SPEECH]
        for place in range(_CLEAREST):
            best[place], odds = max(best[place], odds), min(best[place], odds)
    total = 0.0
    for place in range(_CLEAREST):
        total += best[place]
    return total / _CLEAREST
