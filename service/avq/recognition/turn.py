"""A caller's turn: when speech starts and ends, and when the time for it runs out."""

from avq.arrays import Seconds
from avq.decoding.detections import Boundary
from avq.decoding.endpointer import NEVER
from avq.recognition.clock import Clock
from avq.recognition.events import Event, SpeechEnded, SpeechStarted, Timeout
from avq.recognition.options import Options

_END_OF_SPEECH: Seconds = 0.6  # The pause that ends speech, unless the caller sets another.


class Turn:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._speaking = False
        self._stopped: Boundary | None = None
        self._end_due = NEVER
        self.start(Options())

    @property
    def due(self) -> int:
        """The frame at which `expire` must be called."""
        return min(self._end_due, self._no_input_due)

    def start(self, options: Options) -> None:
        """Speech that has stopped by now belongs to the turn before."""
        self._options, self._timed_out = options, False
        self._heard = self._speaking and not self._stopped
        self._no_input_due = NEVER
        if options.no_input_timeout and not self._heard:
            self._no_input_due = self._clock.frames(self._clock.seconds + options.no_input_timeout)

    def hear(self, boundary: Boundary) -> list[Event]:
        options, clock = self._options, self._clock
        if not boundary.started:
            pause = clock.frames(options.end_of_speech_timeout or _END_OF_SPEECH)
            self._stopped, self._end_due = boundary, max(boundary.frame + pause, boundary.decided)
            return []
        was_speaking, self._speaking, self._heard = self._speaking, True, True
        self._stopped, self._end_due, self._no_input_due = None, NEVER, NEVER
        if options.speech_events and not was_speaking:
            return [SpeechStarted(clock.start_of(boundary.frame))]
        return []

    def expire(self) -> list[Event]:
        time = self._clock.start_of(self.due)
        if self._no_input_due < self._end_due:
            self._no_input_due = NEVER
            return [Timeout(time, "no_input")]
        events = self.end_speech()
        if self._options.end_of_speech_timeout and self._heard and not self._timed_out:
            self._timed_out = True
            events.append(Timeout(time, "end_of_speech"))
        return events

    def end_speech(self) -> list[Event]:
        stopped, self._speaking, self._stopped, self._end_due = self._stopped, False, None, NEVER
        if stopped and self._options.speech_events:
            return [SpeechEnded(self._clock.start_of(stopped.frame))]
        return []
