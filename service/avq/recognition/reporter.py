"""Turns one stream's frames and detections into the events that its options ask for."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from avq.arrays import Floats, Hertz, Seconds
from avq.decoding.decoder import Detection
from avq.decoding.loudness import Loudness
from avq.decoding.matcher import Matcher
from avq.decoding.phonemes import PhonemeLabeller
from avq.errors import OptionError
from avq.features.encoder import Encoder
from avq.features.stream import Block
from avq.recognition.clock import Clock
from avq.recognition.events import Event, PhonemeFrames, Rejection, Word
from avq.recognition.options import Options, known_words

if TYPE_CHECKING:
    from avq.adaptation.adapter import Adapter


class Reporter:
    def __init__(
        self,
        encoder: Encoder,
        rate: Hertz,
        options: Options,
        matcher: Matcher,
        labeller: PhonemeLabeller,
        adapter: "Adapter | None",
    ) -> None:
        self._wanted = options.words and known_words(options.words, matcher.vocabulary.names)
        self.clock, self.adapter = Clock(rate, encoder), adapter
        self.done = False  # The single word that was asked for has been heard.
        self._options, self._matcher = options, matcher
        self._labeller = adapter.phonemes if adapter else labeller
        self._frame_samples = encoder.frame_samples
        self._loudness = Loudness(encoder.frame_samples, matcher.vocabulary.longest)
        self._frames = 0
        self._last_word, self._last_end = "", 0

    def report(self, block: Block, detections: Iterable[Detection]) -> list[Event]:
        self._loudness.measure(block.samples)
        frames = block.frames
        events: list[Event] = []
        if self._options.phonemes:
            if len(frames) and not self.done:
                start, step = self.clock.start_of(self._frames), self.clock.frame_seconds
                events.append(PhonemeFrames(start, step, self._labeller.label(frames)))
            self._frames += len(frames)
        elif self.adapter:
            self.adapter.phonemes.hear(frames)
        return events + self.decide(detections)

    def decide(self, detections: Iterable[Detection]) -> list[Event]:
        events = []
        for detection in detections:
            if not self.done and (event := self._event(detection)):
                events.append(event)
        return events

    def final_pause(self) -> Floats:
        """Return the silence that stands for the end of the stream."""
        space = self._matcher.vocabulary.space
        frames = space.frames(space.calibration.endpointing.pause)
        return np.zeros(frames * self._frame_samples, np.float32)

    def finish(self) -> None:
        if self.adapter:
            self.adapter.phonemes.flush()

    def correct(self, start: Seconds, word: str) -> None:
        if not (self.adapter and self._options.adapt):
            raise OptionError("a correction needs a stream that adapts")
        self.adapter.correct(start, word)
        self._matcher.vocabulary = self.adapter.vocabulary

    def _event(self, detection: Detection) -> Event | None:
        options, match, edges = self._options, detection.match, detection[:2]
        start, end = map(self.clock.start_of, self._loudness.edges(*edges) if match else edges)
        candidates = match.candidates if match else ()
        if self.adapter and match and detection.frames is not None:
            # A word that only adaptation accepted can peak twice, since the decoder saw no word.
            if self._last_word == candidates[0].word and sum(edges) / 2 < self._last_end:
                return None
            candidates = self.adapter.judge(start, detection.frames, match)
        best = candidates[0] if candidates else None
        if self._wanted is not None:
            candidates = tuple(c for c in candidates if c.word in self._wanted)
        if best and best in candidates and best.confidence >= 1 - options.sensitivity:
            self.done = options.single_word
            self._last_word, self._last_end = best.word, detection.end
            decided = self.clock.needed_for(detection.decided)
            return Word(best.word, start, end, best.confidence, candidates[1:], decided)
        return Rejection(start, end, candidates) if options.rejections else None
