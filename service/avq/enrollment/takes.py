"""Find the word in a recording of it, and say what is wrong with the recording."""

from dataclasses import dataclass, replace

import numpy as np

from avq.arrays import Floats, Seconds
from avq.decoding.history import new_history, recall
from avq.errors import AudioError, LimitError
from avq.families import family_of
from avq.features.bands import band_powers, fine_front_end
from avq.features.encoder import SPEECH, VECTOR
from avq.features.stream import Block, FrameEncoder
from avq.model.model import Model, Space
from avq.model.words import LEVEL_MARGIN, Levels, StoredTake, to_levels, to_powers

MAX_TAKE_SECONDS = 4.0  # Leaves room for a phrase of 3 s said slowly.
SILENT = "it is silent, or holds no speech: check the microphone and say the word again"
CLIPPED = "it is clipped: lower the input level, or move back from the microphone"
CUT_OFF = "the word is cut off: leave a moment of quiet before and after it"
MORE_SPEECH = "it holds other speech too; the loudest part was taken for the word"

_INNER_PAUSE: Seconds = 0.4  # Parts of a phrase may be this far apart,
_INNER_LOUDNESS = 0.01  # if the weaker has this share of the stronger one's energy.
_CLIPPED_SHARE = 0.01
_EDGE: Seconds = 0.02
_NEAR_EDGE: Seconds = 0.2  # A word that starts in mid-sound is not known for speech at once.
_EDGE_LOUDNESS = 0.6  # Of the word's amplitude. A tightly trimmed take fades further than this.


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
    frames = new_history(len(vectors) + 2 * margin, vectors.shape[1])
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

    def listen(self, samples: Floats) -> tuple[Floats, list[tuple[int, int]]]:
        """Return the frames, which run on into silence, and the start and end of each utterance."""
        frames = self._encoder.encode(np.pad(samples, (0, self.rate // 2)))
        endpointer = self._family.endpointer(self._model)
        found = *endpointer.decode(Block(samples, frames, frames[:0])), *endpointer.finish()
        return frames, [(utterance.start, utterance.end) for utterance in found]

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
        start = LEVEL_MARGIN // 2
        own = recall(frames, start - self.margin, start + len(stored.vectors) + self.margin)
        return Take(own, self.margin, stored.levels)

    def take(self, samples: Floats) -> Take:
        """Find the one word of a recording."""
        rate, frame_seconds = self.rate, self.space.frame_seconds
        frames, spans = self.listen(samples)
        if not spans:
            raise AudioError(SILENT)

        def sound(start: int, end: int) -> Floats:
            part = samples[round(start * frame_seconds * rate) : round(end * frame_seconds * rate)]
            return part.astype(np.float64) - (part.mean() if len(part) else 0)

        energies = np.array([np.square(sound(*span)).sum() for span in spans])
        loudest = spans[energies.argmax()]
        phrases = [[-np.inf, -np.inf]]
        for (start, end), energy in zip(spans, energies, strict=True):
            if energy >= _INNER_LOUDNESS * energies.max():
                if (start - phrases[-1][1]) * frame_seconds > _INNER_PAUSE:
                    phrases.append([start, end])
                phrases[-1][1] = end
        start, end = next((int(a), int(b)) for a, b in phrases if a <= loudest[0] < b)
        if (end - start) * frame_seconds > MAX_TAKE_SECONDS:
            raise LimitError(
                f"it holds {(end - start) * frame_seconds:.1f} s of speech, and a take may hold"
                f" {MAX_TAKE_SECONDS:g} s: record the word by itself"
            )

        word, length, edge = sound(start, end), len(samples) / rate, round(_EDGE * rate)
        faults = {
            CLIPPED: _is_clipped(word),
            CUT_OFF: (start * frame_seconds <= _NEAR_EDGE and _is_loud(samples[:edge], word))
            or (end * frame_seconds >= length - _NEAR_EDGE and _is_loud(samples[-edge:], word)),
            MORE_SPEECH: len(phrases) > 2,
        }
        problems = tuple(problem for problem, found in faults.items() if found)
        take = self._cut(samples, frames, start, end)
        return replace(take, end=min(take.end, length), problems=problems)

    def _cut(self, samples: Floats, frames: Floats, start: int, end: int) -> Take:
        # The silence after the samples wraps round to stand for that before them.
        own, step = (
            recall(frames, start - self.margin, end + self.margin),
            self.space.frame_seconds,
        )
        levels = _levels(samples, 2 * start, 2 * end) if self._keeps_levels else None
        return Take(own, self.margin, levels, start * step, end * step)


def _levels(samples: Floats, first: int, stop: int) -> Levels:
    """Return the fine bands of a word's windows and of those around it."""
    front_end = fine_front_end()
    overlap = -(-front_end.context // front_end.hop)  # Windows that reach back before the cut.
    start, end = (
        (first - LEVEL_MARGIN - overlap) * front_end.hop,
        (stop + LEVEL_MARGIN) * front_end.hop,
    )
    cut, there = np.zeros(end - start, np.float32), samples[max(start, 0) : end]
    cut[max(-start, 0) :][: len(there)] = there
    return to_levels(band_powers(cut, front_end)[overlap:])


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
