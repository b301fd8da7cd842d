"""One source of audio, and the step that takes any number of them down the pipeline."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from avq.arrays import Floats, Seconds
from avq.audio.samples import Mixer
from avq.audio.scale import Scaler
from avq.errors import OptionError
from avq.families import Listener
from avq.features.stream import Block, FrameEncoder
from avq.recognition.events import Event
from avq.recognition.options import Options
from avq.recognition.plan import Planner
from avq.recognition.reporter import Reporter

if TYPE_CHECKING:
    from avq.adaptation.profile import Learning, Profile

_SLICE_SECONDS = 30  # Of a long `feed` at a time, so that its working memory stays small.


def step(
    encoder: FrameEncoder, streams: Sequence["Stream"], chunks: Sequence[Floats]
) -> list[list[Event]]:
    """Resample each stream's chunk, encode them all at once, decode each, and report."""
    slots = [stream._open_slot() for stream in streams]
    samples = [s._prepared(chunk) for s, chunk in zip(streams, chunks, strict=True)]
    return [*map(Stream._hear, streams, encoder.step(slots, samples))]


class Stream:
    """Made by `Recognizer.stream`. Feed it audio cut anywhere, and then finish it."""

    def __init__(
        self, encoder: FrameEncoder, decoder: Listener, reporter: Reporter, plan: Planner
    ) -> None:
        self._encoder, self._decoder, self._reporter, self._plan = encoder, decoder, reporter, plan
        self._mixer, self._scaler = Mixer(), Scaler()
        self._slot: int | None = encoder.open()

    @property
    def seconds(self) -> Seconds:
        """How much audio it has had."""
        return self._reporter.clock.seconds

    @property
    def options(self) -> Options:
        return self._reporter.plan.options

    @property
    def done(self) -> bool:
        """Whether it was asked for a single word, and has heard one or timed out."""
        return self._reporter.done

    @property
    def profile(self) -> "Profile | None":
        """All that it knows of the speaker, for a later stream. None if it never had any."""
        return adapter.profile if (adapter := self._reporter.adapter) else None

    def feed(self, audio: ArrayLike) -> list[Event]:
        """Take (samples,) or (samples, channels) of any number type. Return what they decide."""
        slot, clock, samples = self._open_slot(), self._reporter.clock, self._mixer.mix(audio)
        if len(samples) > (size := _SLICE_SECONDS * clock.rate):
            slices = (samples[start : start + size] for start in range(0, len(samples), size))
            return [event for part in slices for event in self.feed(part)]
        return self._hear(*self._encoder.step((slot,), (self._prepared(samples),)))

    def finish(self) -> list[Event]:
        """End the stream, which counts as a pause, and return its last events."""
        encoder, slot, reporter = self._encoder, self._open_slot(), self._reporter
        held = reporter.clock.finish()
        (last,) = encoder.step([slot], [np.concatenate([held, encoder.padding(slot, len(held))])])
        # The silence that brings out the last frames is no part of the caller's audio.
        events = self._hear(last._replace(samples=held[:0]))
        (pause,) = encoder.step([slot], [reporter.final_pause()])
        events += reporter.decide(self._decoder.decode(pause._replace(samples=held[:0])))
        events += reporter.decide(self._decoder.finish())
        events += reporter.finish()
        self.close()
        return events

    def configure(self, **changes: Any) -> None:
        """Change some options, and start a new turn. They hold for all that is still undecided."""
        self._open_slot()
        if (options := replace(self.options, **changes)).adapt != self.options.adapt:
            raise OptionError("a stream cannot start or stop adapting: open a new one")
        plan = self._plan(options)
        self._reporter.take_up(plan)
        self._decoder.change(plan.task)

    def close(self) -> None:
        """End the stream and drop whatever it has not yet decided."""
        if self._slot is not None:
            self._encoder.close(self._slot)
            self._slot = None

    def correct(self, start: Seconds, word: str) -> None:
        """Say which word a recent utterance was. `start` is that of its Word or Rejection."""
        self._reporter.correct(start, word)

    def take_learning(self) -> "Learning | None":
        """Return what it has learned since the last call, to merge into a stored profile."""
        return adapter.take_learning() if (adapter := self._reporter.adapter) else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()

    def _prepared(self, samples: Floats) -> Floats:
        return self._reporter.clock.feed(self._scaler.scale(samples))

    def _hear(self, block: Block) -> list[Event]:
        return self._reporter.report(block, self._decoder.decode(block))

    def _open_slot(self) -> int:
        if self._slot is None:
            raise OptionError("this stream has ended; open a new one")
        return self._slot
