"""One caller's stream of audio, whichever protocol brings it."""

import asyncio
from collections.abc import Awaitable
from time import monotonic
from typing import TypeAlias, TypeVar

from avq.arrays import Floats, Hertz, Seconds
from avq.audio.wire import ChunkDecoder
from avq.errors import AvqError, LimitError, OptionError
from avq.recognition.events import Event, Rejection, Sentence, Word
from avq.recognition.misdeclared import FormatWarning
from avq.recognition.options import Options
from avq.recognition.stream import Stream
from avq.server.core.batcher import Batcher
from avq.server.core.call import Call
from avq.server.core.format_checker import FormatChecker
from avq.server.core.grammars import ServedGrammars
from avq.server.core.metrics import Metrics

MAX_CHUNK_BYTES = 4 * 2**20
_DECODE_BYTES = 2**17  # A long chunk is decoded, and stepped, in pieces that each take little time.
_STEP_SECONDS = 1.0

# A token bucket decides which audio is live. The margin lets a stream catch up after a stall.
_LIVE_SPEED = 1.25
_LIVE_BURST_SECONDS = 1.0
_FIRST_BURST_SECONDS = 0.25
_MIN_LIVE_COST = 0.005

_REST = 10  # Times the cost of a correction or a turn, so that a flood cannot take the worker.

Report: TypeAlias = Event | FormatWarning
Message = TypeVar("Message")


class Session:
    """Made by `Engine.open`, and used only by the task that opened it."""

    def __init__(
        self,
        call: Call,
        stream: Stream,
        rate: Hertz,
        decoder: ChunkDecoder,
        batcher: Batcher,
        formats: FormatChecker,
        metrics: Metrics,
        grammars: ServedGrammars,
        *,
        profile: str,
        live: bool,
        rejections: bool,
    ) -> None:
        self.stream = stream
        self.live = live
        self.grammars = grammars
        self._profile = profile
        self.interruption: AvqError | None = None
        self.waiting_since: float | None = None  # Set while it waits for the caller.
        self._call = call
        self._rate = rate
        self._decoder = decoder
        self._batcher = batcher
        self._formats = formats
        self._excerpt = formats.excerpt(rate)
        self._format_check: asyncio.Future[FormatWarning | None] | None = None
        self._metrics = metrics
        self._rejections = rejections
        self._step_samples = int(_STEP_SECONDS * rate)
        self._allowance = _FIRST_BURST_SECONDS
        self._allowance_at = monotonic()
        task = asyncio.current_task()
        assert task is not None
        self._task = task

    @property
    def done(self) -> bool:
        """Whether to stop feeding and call `finish`."""
        return self.stream.done or self.interruption is not None

    async def receive(self, message: Awaitable[Message]) -> Message | None:
        """Wait for the caller's next message. Gives None if the session is interrupted."""
        self.waiting_since = monotonic()
        try:
            return await message
        except asyncio.CancelledError:
            interrupted = self.waiting_since is None
            if interrupted and self._task.uncancel() == 0:
                return None
            raise
        finally:
            self.waiting_since = None

    def interrupt(self, reason: AvqError) -> None:
        """End the session at a point where no event is lost. `Engine.open` then raises `reason`."""
        self.interruption = self.interruption or reason
        if self.waiting_since is not None:
            self.waiting_since = None
            self._task.cancel()

    async def feed(self, data: bytes) -> list[Report]:
        """Recognise raw bytes, cut anywhere."""
        if len(data) <= _DECODE_BYTES:
            return await self.feed_samples(self._decoder.decode(data))
        if len(data) > MAX_CHUNK_BYTES:
            raise LimitError(
                f"a message holds {len(data)} bytes of audio, and the limit is {MAX_CHUNK_BYTES}: "
                "send it in smaller chunks"
            )
        reports: list[Report] = []
        for start in range(0, len(data), _DECODE_BYTES):
            reports += await self.feed(data[start : start + _DECODE_BYTES])
        return reports

    async def feed_samples(self, samples: Floats) -> list[Report]:
        """Recognise mono samples at the session's rate."""
        if self.stream.done:
            return []
        if len(samples) > self._step_samples:
            reports: list[Report] = []
            for start in range(0, len(samples), self._step_samples):
                reports += await self.feed_samples(samples[start : start + self._step_samples])
            return reports

        arrived = monotonic()
        seconds = len(samples) / self._rate
        if self.live and self._is_on_time(seconds, arrived):
            events = await self._batcher.step_live(self.stream, samples)
            self._metrics.chunk_lag.observe(monotonic() - arrived)
        else:
            events = await self._batcher.step_bulk(self.stream, samples)
        self._metrics.audio_seconds.add(seconds)
        self._call.usage.audio_seconds.add(seconds)
        self._call.audio_seconds += seconds
        if self._excerpt.collecting:
            self._excerpt.add(samples, events)
            if self._excerpt.full:
                self._check_format()
        reports = self._reported(events) if events else []
        if self._format_check and self._format_check.done():
            reports += await self._format_warnings()
        return reports

    async def correct(self, start: Seconds, word: str) -> None:
        """Say which word a recent utterance was."""
        began = monotonic()
        self.stream.correct(start, word)
        await asyncio.sleep((monotonic() - began) * _REST)

    async def configure(self, options: Options, profile: str) -> None:
        """Start a new turn, with these options."""
        if profile != self._profile:
            raise OptionError("a stream cannot change its profile: name the same one again")
        if options.grammar:
            await self.grammars.prepare(self._call, options.grammar, self.stream.profile)
        began = monotonic()
        self.stream.configure(**options.as_keywords() | {"rejections": True})
        self._rejections = options.rejections
        await asyncio.sleep((monotonic() - began) * _REST)

    async def finish(self) -> list[Report]:
        """End the audio, which counts as a pause, and give the last events."""
        events = self.stream.finish()
        self._check_format()
        return self._reported(events) + await self._format_warnings()

    def _check_format(self) -> None:
        if (samples := self._excerpt.take()) is not None:
            self._format_check = self._formats.start(samples, self._rate)

    async def _format_warnings(self) -> list[Report]:
        check, self._format_check = self._format_check, None
        return [warning] if check and (warning := await check) else []

    def _is_on_time(self, seconds: float, now: float) -> bool:
        earned = (now - self._allowance_at) * _LIVE_SPEED
        allowance = min(self._allowance + earned, _LIVE_BURST_SECONDS)
        left = allowance - max(seconds, _MIN_LIVE_COST)
        self._allowance, self._allowance_at = (left if left >= 0 else allowance), now
        return left >= 0

    def _reported(self, events: list[Event]) -> list[Report]:
        """Count the events, and drop the rejections unless the caller asked for them."""
        for event in events:
            if isinstance(event, Word | Sentence):
                self._metrics.words.add()
                self._metrics.word_latency.observe(max(event.decided_at - event.end, 0))
            elif isinstance(event, Rejection):
                self._metrics.rejections.add()
        return [event for event in events if self._rejections or not isinstance(event, Rejection)]
