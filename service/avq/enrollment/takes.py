"""Find the word in a recording of it, and say what is wrong with the recording."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from avq.arrays import Floats, Ints, Seconds
from avq.decoding.history import blank_frames
from avq.decoding.stretch import with_margins, without_pauses
from avq.dtw.match import align
from avq.errors import AudioError, LimitError
from avq.families import family_of
from avq.features.bands import band_powers, fine_front_end
from avq.features.encoder import SPEECH, VECTOR
from avq.features.stream import FrameEncoder
from avq.model.model import Model, Space
from avq.model.words import LEVEL_MARGIN, Levels, StoredTake, to_levels, to_powers

MAX_TAKE_SECONDS = 4.0  # Leaves room for a phrase of 3 s said slowly.
SILENT = "it is silent, or holds no speech: check the microphone and say the word again"
CLIPPED = "it is clipped: lower the input level, or move back from the microphone"
CUT_OFF = "the word is cut off: leave a moment of quiet before and after it"
MORE_SPEECH = "it holds other speech too; the loudest part was taken for the word"

_INNER_PAUSE: Seconds = 0.75  # Parts of a phrase are closer than this,
_INNER_ENERGY, _INNER_POWER = 0.01, 0.02  # and the weaker has these shares of the stronger one's.
_MIN_GAP: Seconds = 0.3  # Between two takes. Closer repeats are one phrase, such as "bye bye".
_CLIPPED_SHARE = 0.01
_EDGE: Seconds = 0.02
_NEAR_EDGE: Seconds = 0.2  # A word that starts in mid-sound is not known for speech at once.
_EDGE_LOUDNESS = 0.6  # Of the word's amplitude. A tightly trimmed take fades further than this.

Span: TypeAlias = tuple[int, int]  # Frames.


@dataclass(frozen=True, eq=False)
class Take:
    """One saying of a word."""

    frames: Floats  # As the recogniser would match them, with `margin` quiet frames on each side.
    margin: int
    levels: Levels | None = None
    start: Seconds = 0.0
    end: Seconds = 0.0
    problems: tuple[str, ...] = ()

    @property
    def vectors(self) -> Floats:
        """The word alone."""
        return np.ascontiguousarray(self.frames[self.margin : -self.margin, VECTOR])

    @property
    def stored(self) -> StoredTake:
        return StoredTake(self.vectors, self.levels)


def as_utterance(vectors: Floats, space: Space) -> Floats:
    """Return a word's vectors as frames that are surely speech, between blank margins."""
    margin = space.frames(space.calibration.endpointing.margin)
    frames = blank_frames(len(vectors) + 2 * margin, vectors.shape[1])
    frames[margin:-margin, VECTOR] = vectors
    frames[margin:-margin, SPEECH:] *= -1
    return frames


class TakeFinder:
    """Hears mono samples at `rate`, with the endpointer that the model's streams use."""

    def __init__(self, model: Model) -> None:
        self.rate, self.space = model.encoder.front_end.rate, model.space
        self._model, self._family = model, family_of(model)
        self._encoder = FrameEncoder(model.encoder)
        self.margin = self.space.frames(model.calibration.endpointing.margin)
        # The papers' models are not upgraded, so their takes need no band powers.
        fine = fine_front_end()
        self._keeps_levels = (self.rate, model.encoder.frame_samples) == (fine.rate, 2 * fine.hop)

    def listen(self, samples: Floats) -> tuple[Floats, list[Span]]:
        """Return the frames, which run on into silence, and the start and end of each utterance."""
        block = self._encoder.encode_block(np.pad(samples, (0, self.rate // 2)))
        return block.frames, self._family.utterances(self._model, block._replace(samples=samples))

    def utterances(self, samples: Floats) -> list[Take]:
        """Return every utterance that is short enough to be a word."""
        frames, spans = self.listen(samples)
        longest = MAX_TAKE_SECONDS / self.space.frame_seconds
        return [self._cut(samples, frames, a, b) for a, b in spans if b - a <= longest]

    def restore(self, stored: StoredTake) -> Take:
        """Hear a stored take afresh from its band powers or, failing that, take its vectors."""
        if stored.levels is None or not self._model.encoder.hears_fine_bands:
            return Take(as_utterance(stored.vectors, self.space), self.margin, stored.levels)
        frames = self._encoder.encode_powers(np.pad(to_powers(stored.levels), ((0, 50), (0, 0))))
        times = LEVEL_MARGIN // 2 + np.arange(-self.margin, len(stored.vectors) + self.margin)
        return Take(frames.take(times, 0, mode="wrap"), self.margin, stored.levels)

    def take(self, samples: Floats) -> Take:
        """Find the one word of a recording. If it was said more than once, the loudest counts."""
        return max(
            self.takes(samples),
            key=lambda take: _energy(self._sound(samples, take.start, take.end)),
        )

    def takes(self, samples: Floats) -> list[Take]:
        """Find each saying of the one word or phrase that a recording holds."""
        step = self.space.frame_seconds
        frames, spans = self.listen(samples)
        if not spans:
            raise AudioError(SILENT)
        energies = [_energy(self._sound(samples, start * step, end * step)) for start, end in spans]
        loudest, top = spans[int(np.argmax(energies))], max(energies)
        near = [
            (start, end)
            for (start, end), energy in zip(spans, energies, strict=True)
            if energy >= _INNER_ENERGY * top
            and energy / (end - start) >= _INNER_POWER * top / (loudest[1] - loudest[0])
        ]
        own, other_speech = self._sayings(frames, near, loudest)
        return [self._checked(samples, frames, start, end, other_speech) for start, end in own]

    def _sayings(self, frames: Floats, spans: list[Span], loudest: Span) -> tuple[list[Span], bool]:
        """Group utterances into takes, and say whether any are left over.

        A pause may lie inside a phrase or between two takes. It is the latter if the parts repeat.
        """
        step = self.space.frame_seconds
        gaps = {(after[0] - before[1]) * step for before, after in pairwise(spans)}
        splits = sorted(gap for gap in gaps if _MIN_GAP <= gap < _INNER_PAUSE)
        for gap in *splits * self._family.learned, _INNER_PAUSE:
            groups = [spans[0]]
            for start, end in spans[1:]:
                joins = (start - groups[-1][1]) * step < gap
                groups[-1:] = [(groups[-1][0], end)] if joins else [groups[-1], (start, end)]
            main = next(group for group in groups if group[0] <= loudest[0] < group[1])
            alike = [
                group for group in groups if group == main or self._are_alike(frames, main, group)
            ]
            if len(alike) == len(groups):
                break
        return alike, len(alike) < len(groups)

    def _are_alike(self, frames: Floats, *spans: Span) -> bool:
        longest = max(end - start for start, end in spans) * self.space.frame_seconds
        if not self._family.learned or longest > MAX_TAKE_SECONDS:
            return False
        first, second = (
            frames[without_pauses(frames, *span, self.space), VECTOR] for span in spans
        )
        least = self.space.calibration.thresholds.same_saying
        return min(align(first, second)[0], align(second, first)[0]) > least

    def _checked(
        self, samples: Floats, frames: Floats, start: int, end: int, other_speech: bool
    ) -> Take:
        step, length, edge = (
            self.space.frame_seconds,
            len(samples) / self.rate,
            round(_EDGE * self.rate),
        )
        if (end - start) * step > MAX_TAKE_SECONDS:
            raise LimitError(
                f"it holds {(end - start) * step:.1f} s of speech, and a take may hold"
                f" {MAX_TAKE_SECONDS:g} s: record the word by itself"
            )
        word = self._sound(samples, start * step, end * step)
        faults = {
            CLIPPED: _is_clipped(word),
            CUT_OFF: (start * step <= _NEAR_EDGE and _is_loud(samples[:edge], word))
            or (end * step >= length - _NEAR_EDGE and _is_loud(samples[-edge:], word)),
            MORE_SPEECH: other_speech,
        }
        problems = tuple(problem for problem, found in faults.items() if found)
        take = self._cut(samples, frames, start, end)
        return replace(take, end=min(take.end, length), problems=problems)

    def _sound(self, samples: Floats, start: Seconds, end: Seconds) -> Floats:
        part = samples[round(start * self.rate) : round(end * self.rate)]
        return part.astype(np.float64) - (part.mean() if len(part) else 0)

    def _cut(self, samples: Floats, frames: Floats, start: int, end: int) -> Take:
        times = np.arange(start, end)
        if self._family.learned:
            times = without_pauses(frames, start, end, self.space)
        # The silence after the samples wraps round to stand for that before them.
        own = frames.take(with_margins(times, self.margin), 0, mode="wrap")
        levels = _levels(samples, times) if self._keeps_levels else None
        return Take(
            own, self.margin, levels, *np.multiply([start, end], self.space.frame_seconds).tolist()
        )


def _energy(sound: Floats) -> float:
    return float(np.square(sound).sum())


def _levels(samples: Floats, times: Ints) -> Levels:
    """Return the fine bands of a word's frames and of those around it."""
    front_end, first, stop = fine_front_end(), 2 * int(times[0]), 2 * int(times[-1] + 1)
    overlap = -(-front_end.context // front_end.hop)  # Windows that reach back before the cut.
    start, end = (
        (first - LEVEL_MARGIN - overlap) * front_end.hop,
        (stop + LEVEL_MARGIN) * front_end.hop,
    )
    cut, there = np.zeros(end - start, np.float32), samples[max(start, 0) : end]
    cut[max(-start, 0) :][: len(there)] = there
    powers = band_powers(cut, front_end)[overlap:].reshape(-1, 2, front_end.bands)
    rows = with_margins(times, LEVEL_MARGIN // 2)
    return to_levels(powers[rows - rows[0]].reshape(-1, front_end.bands))


def _is_clipped(word: Floats) -> bool:
    """Many samples sit at the extremes, whatever level those have."""
    if not len(word):
        return False
    slack = 0.005 * np.ptp(word)
    return bool(
        np.mean((word >= word.max() - slack) | (word <= word.min() + slack)) > _CLIPPED_SHARE
    )


def _is_loud(edge: Floats, word: Floats) -> bool:
    return bool(len(word) and edge.std(dtype=np.float64) > _EDGE_LOUDNESS * word.std())
