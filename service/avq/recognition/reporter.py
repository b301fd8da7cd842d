"""Turns one stream's frames and findings into the events that its options ask for."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from avq.arrays import Floats, Hertz, Seconds
from avq.decoding.detections import Boundary, Candidate, Detection, Finding, Guess
from avq.decoding.loudness import Loudness
from avq.decoding.phonemes import PhonemeLabeller
from avq.errors import OptionError
from avq.features.encoder import Encoder
from avq.features.stream import Block
from avq.recognition.clock import Clock
from avq.recognition.events import Event, PhonemeFrames, Rejection, Sentence, Timeout, Word
from avq.recognition.plan import Plan
from avq.recognition.sentences import partial_of, sentence_of
from avq.recognition.turn import Turn

if TYPE_CHECKING:
    from avq.adaptation.adapter import Adapter


class Reporter:
    def __init__(
        self,
        encoder: Encoder,
        rate: Hertz,
        plan: Plan,
        labeller: PhonemeLabeller,
        adapter: "Adapter | None",
    ) -> None:
        self.clock, self.adapter = Clock(rate, encoder), adapter
        self._labeller = adapter.phonemes if adapter else labeller
        self._frame_samples = encoder.frame_samples
        self._loudness, self._turn = Loudness(encoder.frame_samples), Turn(self.clock)
        self._frames = 0
        self._spotted_until = -1  # The end of the last word found inside an utterance.
        self._nearest: tuple[Candidate, ...] = ()  # Of the spotted words that failed in this one.
        self._partial = ""
        self.take_up(plan)

    def take_up(self, plan: Plan) -> None:
        self.plan, self.done = plan, False
        self._turn.start(plan.options)

    def report(self, block: Block, findings: Iterable[Finding]) -> list[Event]:
        self._loudness.measure(block.samples)
        frames = block.frames
        events: list[Event] = []
        if self.plan.options.phonemes:
            if len(frames) and not self.done:
                start, step = self.clock.start_of(self._frames), self.clock.frame_seconds
                events.append(PhonemeFrames(start, step, self._labeller.label(frames)))
        elif self.adapter:
            self.adapter.phonemes.hear(frames)
        self._frames += len(frames)
        return events + self.decide(findings) + self._expired(self._frames)

    def decide(self, findings: Iterable[Finding]) -> list[Event]:
        events = []
        for finding in findings:
            events += self._expired(min(finding.decided - 1, self._frames))
            if self.done:
                continue
            if isinstance(finding, Boundary):
                events += self._turn.hear(finding)
            elif (
                event := self._guess(finding)
                if isinstance(finding, Guess)
                else self._event(finding)
            ):
                events.append(event)
        return events

    def final_pause(self) -> Floats:
        """Return the silence that stands for the end of the stream."""
        space = self.plan.task.matcher.vocabulary.space
        frames = space.frames(space.calibration.endpointing.pause)
        return np.zeros(frames * self._frame_samples, np.float32)

    def finish(self) -> list[Event]:
        if self.adapter:
            self.adapter.phonemes.flush()
        return [] if self.done else self._turn.end_speech()

    def correct(self, start: Seconds, word: str) -> None:
        if not (self.adapter and self.plan.options.adapt):
            raise OptionError("a correction needs a stream that adapts")
        self.adapter.correct(start, word)
        for matcher in filter(None, (self.plan.task.matcher, self.plan.task.wake)):
            matcher.vocabulary = self.adapter.vocabulary

    def _expired(self, frame: int) -> list[Event]:
        events: list[Event] = []
        while self._turn.due <= frame and not self.done:
            events += self._turn.expire()
            self.done = self.plan.options.single_word and Timeout in map(type, events)
        return events

    def _guess(self, guess: Guess) -> Event | None:
        assert self.plan.grammar
        partial = partial_of(guess, self.plan.grammar, self.clock)
        if not partial or partial.text == self._partial:
            return None
        self._partial = partial.text
        return partial

    def _event(self, detection: Detection) -> Event | None:
        options, edges, self._partial = self.plan.options, detection[:2], ""
        if detection.match:
            edges = self._loudness.edges(*edges)
        start, end = map(self.clock.start_of, edges)
        command, candidates = self._command(detection, start, end)
        if command:
            self.done = options.single_word and not detection.wake
            self._spotted_until, self._nearest = detection.end if detection.partial else -1, ()
            return command
        if detection.partial:
            self._nearest = max(
                self._nearest, candidates, key=lambda c: c[0].confidence if c else 0
            )
            return None
        candidates, self._nearest = candidates or self._nearest, ()
        # In spot mode, an utterance that held a word is no rejection.
        if not options.rejections or (
            not self.plan.task.reader and self._spotted_until > detection.start
        ):
            return None
        return Rejection(start, end, candidates)

    def _command(
        self, detection: Detection, start: Seconds, end: Seconds
    ) -> tuple[Word | Sentence | None, tuple[Candidate, ...]]:
        """Return what was accepted, if anything, and the candidates that the caller may see."""
        (options, _, wanted, grammar), match = self.plan, detection.match
        decided, needed = self.clock.needed_for(detection.decided), 1 - options.sensitivity
        if detection.readings and grammar:
            sentence = sentence_of(detection.readings, grammar, self.clock, decided)
            texts = Candidate(sentence.text, sentence.confidence)
            return sentence if sentence.confidence >= needed else None, (texts,)
        if not match:
            return None, ()
        candidates = match.candidates
        if self.adapter and detection.frames is not None:
            candidates = self.adapter.judge(start, detection.frames, match)
        best = candidates[0]
        if detection.wake:
            return Word(best.word, start, end, best.confidence, (), decided, wake=True), ()
        if wanted is not None:
            candidates = tuple(c for c in candidates if c.word in wanted)
        if best in candidates and best.confidence >= needed:
            return Word(best.word, start, end, best.confidence, candidates[1:], decided), candidates
        return None, candidates
