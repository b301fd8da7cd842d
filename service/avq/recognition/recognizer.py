"""A model made ready to listen: what all its streams share."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from avq.arrays import Floats, Hertz
from avq.decoding.loudness import Loudness
from avq.decoding.phonemes import PhonemeLabeller
from avq.decoding.second_look import open_reviewer
from avq.decoding.typed import TypedFrames
from avq.decoding.vocabulary import Vocabulary
from avq.families import family_of
from avq.features.encoder import SPEECH
from avq.features.stream import FrameEncoder
from avq.model.model import Model
from avq.recognition.events import Event
from avq.recognition.grammars import Grammars
from avq.recognition.options import Options
from avq.recognition.plan import Shared, make_plan
from avq.recognition.reporter import Reporter
from avq.recognition.stream import Stream, step

if TYPE_CHECKING:
    from avq.adaptation.adapter import Adapter
    from avq.adaptation.profile import Profile


class Recognizer:
    """What `avq.load` returns. Streams are cheap. Give each thread a recogniser of its own."""

    def __init__(self, model: Model, *, second_look: bool = True) -> None:
        self._reviewer = open_reviewer(model) if second_look else None
        if self._reviewer and not all(word.second_look for word in model.words):
            from avq.enrollment.second_look import with_second_looks  # Slow to import.

            model = with_second_looks(model)
        self.model = model
        self.frame_encoder = FrameEncoder(model.encoder)
        self._family = family_of(model)
        self._words = Vocabulary(model.words, model.space)
        typed = TypedFrames(model, second_look=False) if model.spelling else None
        self.grammars = Grammars(model, typed, self._reviewer)
        self._shared = Shared(model, self._words, typed, self._reviewer, self.grammars)
        self._labeller = PhonemeLabeller(model.codebook)

    @property
    def vocabulary(self) -> tuple[str, ...]:
        return self.model.vocabulary

    @property
    def second_look(self) -> bool:
        """Whether candidates in doubt get a second look."""
        return self._reviewer is not None

    def stream(
        self, rate: Hertz = 16_000, *, profile: "Profile | None" = None, **options: Any
    ) -> Stream:
        """Open a stream of audio at `rate`. The options are the fields of `Options`."""
        chosen = Options(**options)
        adapter = self._adapter(profile, chosen.adapt) if chosen.adapt or profile else None
        planner = partial(make_plan, self._shared, adapter)
        plan = planner(chosen)
        reporter = Reporter(self.model.encoder, rate, plan, self._labeller, adapter)
        return Stream(
            self.frame_encoder, self._family.decoder(self.model, plan.task), reporter, planner
        )

    def recognize(self, audio: ArrayLike, rate: Hertz, **options: Any) -> list[Event]:
        """Return the events of a whole recording: its words, unless the options ask for more."""
        with self.stream(rate, **options) as stream:
            return stream.feed(audio) + stream.finish()

    def step(self, streams: Sequence[Stream], chunks: Sequence[Floats]) -> list[list[Event]]:
        """Feed each stream its chunk of finite mono samples, and return each one's events."""
        return step(self.frame_encoder, streams, chunks)

    def warm_up(self) -> None:
        """Compile or load every kernel now, so that no stream waits for one."""
        burst = np.sin(np.arange(8000)) * np.hanning(8000) ** 4
        self.recognize(np.c_[burst, burst], 8000, phonemes=len(self.model.codebook.labels) > 1)
        Loudness(1).edges(0, 0)
        if not self._family.learned:
            return
        self.recognize(burst, 8000, mode="spot")
        frames = self.frame_encoder.encode(np.zeros(16_000, np.float32))
        self._hear_made_up_speech()
        if self._shared.typed:
            self._shared.typed.best_fits(frames)
        if self._reviewer:
            self._reviewer.warm_up(frames)
        if self.model.words:
            self._adapter(None, learns=True).warm_up(frames)

    def _hear_made_up_speech(self) -> None:
        """No simple sound passes the encoder as speech, so its frames are changed to say so."""
        block = self.frame_encoder.encode_block(np.sin(np.arange(32_000, dtype=np.float32)))
        block.frames[:, SPEECH:] = 9
        decoder = self._family.decoder(self.model, make_plan(self._shared, None, Options()).task)
        list(chain(decoder.decode(block), decoder.finish()))

    def _adapter(self, profile: "Profile | None", learns: bool) -> "Adapter":
        from avq.adaptation.adapter import Adapter  # Slow to import.

        return Adapter(self.model, self._words, profile, learns=learns)
