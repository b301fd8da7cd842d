"""The second look's frames: the encoder's, beside a head's on Whisper's first blocks."""

import numpy as np

from avq.arrays import Floats
from avq.decoding.history import History
from avq.decoding.stretch import Stretch, with_margins
from avq.decoding.typed import TypedFrames, side_by_side
from avq.features.bands import FINE_BANDS
from avq.features.encoder import SPEECH, VECTOR, unit_length
from avq.features.whisper import Dense, Whisper
from avq.model.model import Model
from avq.model.whisper_file import installed_whisper


class Reviewer:
    """A model's second look, made ready to run. Any number of threads may share one."""

    def __init__(self, model: Model, whisper: Whisper) -> None:
        assert model.second_look
        self.look, self.space = model.second_look, model.second_space
        # Only so much has been heard past the last frame when a decision is due.
        self.context = min(self.space.frames(self.look.context), model.encoder.lookahead)
        self.typed = TypedFrames(model, second_look=True)
        self._whisper = whisper
        self._hidden = Dense(self.look.hidden[:-1], self.look.hidden[-1], gelu=True)
        self._output = Dense(
            np.vstack([self.look.linear[:-1], self.look.output]), self.look.linear[-1]
        )

    def look_at(self, stretch: Stretch, history: History) -> Floats:
        """Return a stretch's frames in the second look's space."""
        powers = history.powers_at(with_margins(stretch.times, self.context))
        return self.encode(stretch.frames, powers.reshape(-1, FINE_BANDS))

    def encode(self, frames: Floats, powers: Floats) -> Floats:
        """`powers` has two fine windows for each of `frames`, and for `context` on each side."""
        heard = self._whisper.encode(powers)[self.context :][: len(frames)]
        vectors = unit_length(self._output(np.hstack([heard, self._hidden(heard)])))
        return np.hstack(
            [side_by_side(frames[:, VECTOR], vectors, self.look.share), frames[:, SPEECH:]]
        )

    def warm_up(self, frames: Floats) -> None:
        """Read the weights and load the kernels, so that no stream waits for them."""
        powers = np.ones((2 * (len(frames) + 2 * self.context), FINE_BANDS), np.float32)
        self.typed.best_fits(self.encode(frames, powers))


def open_reviewer(model: Model) -> Reviewer | None:
    """None if the model has no second look, or `avq download` has not fetched its network."""
    whisper = model.second_look and installed_whisper()
    return Reviewer(model, whisper) if whisper else None
