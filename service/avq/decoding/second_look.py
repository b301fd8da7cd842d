"""The second look's frames: the encoder's, beside a head's on Whisper's first blocks."""

import math

import numpy as np

from avq.arrays import Floats, Seconds
from avq.dtw.match import trace
from avq.features.bands import FINE_BANDS
from avq.features.encoder import SPEECH, VECTOR, unit_length
from avq.features.whisper import Dense, Whisper
from avq.model.model import Model
from avq.model.whisper_file import installed_whisper
from avq.model.words import MANY_TAKES, WordModel

_SOUND: Seconds = 0.1  # About one phoneme.


class Reviewer:
    """A model's second look, made ready to run. Any number of threads may share one."""

    def __init__(self, model: Model, whisper: Whisper) -> None:
        assert model.second_look
        self.look, self.space = model.second_look, model.second_space
        # Only so much has been heard past the last frame when a decision is due.
        self.context = min(self.space.frames(self.look.context), model.encoder.lookahead)
        self.reach = self.context + model.encoder.lookahead
        self._whisper = whisper
        self._hidden = Dense(self.look.hidden[:-1], self.look.hidden[-1], gelu=True)
        self._output = Dense(
            np.vstack([self.look.linear[:-1], self.look.output]), self.look.linear[-1]
        )

    def encode(self, frames: Floats, powers: Floats) -> Floats:
        """`powers` has two fine windows for each of `frames`, and for `context` on each side."""
        heard = self._whisper.encode(powers)[self.context :][: len(frames)]
        vectors = unit_length(self._output(np.hstack([heard, self._hidden(heard)])))
        return np.hstack(
            [side_by_side(frames[:, VECTOR], vectors, self.look.share), frames[:, SPEECH:]]
        )

    def scores(self, word: WordModel, joint: Floats, costs: tuple[Floats, Floats]) -> list[float]:
        """Return the DTW score of each template of the word's second look.

        In a mean over the whole word one wrong sound hardly shows, as in "tree" for "three". So the
        worst sound costs extra, unless many takes have shown where the threshold belongs.
        """
        assert word.second_look
        # The gaps inside a phrase are no sounds, and vary freely.
        clear = np.clip(joint[:, SPEECH] / self.space.calibration.scoring.clear_speech, 0, 1)
        scores = []
        for template in word.second_look.templates:
            score, path, _ = trace(template, joint, *costs)
            if len(path) and word.take_count < MANY_TAKES:
                cosines = np.einsum("fd,fd->f", template, joint[path, VECTOR])
                dips = (score - cosines) * clear[path]
                width = min(self.space.frames(_SOUND), len(path))
                worst = float(np.convolve(dips, np.ones(width), "valid").max()) / width
                score -= max(worst - self.look.max_dip, 0)
            scores.append(score)
        return scores

    def warm_up(self, frames: Floats) -> None:
        """Read the weights and load the kernels, so that no stream waits for them."""
        self.encode(frames, np.ones((2 * (len(frames) + 2 * self.context), FINE_BANDS), np.float32))


def side_by_side(first: Floats, second: Floats, share: float) -> Floats:
    """Join unit vectors so that `second` makes up `share` of their cosines."""
    return np.hstack([math.sqrt(1 - share) * first, math.sqrt(share) * second])


def open_reviewer(model: Model) -> Reviewer | None:
    """None if the model has no second look, or `avq download` has not fetched its network."""
    whisper = model.second_look and installed_whisper()
    return Reviewer(model, whisper) if whisper else None
