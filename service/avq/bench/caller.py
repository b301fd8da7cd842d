"""One generated stream: it sends on a schedule, and notes when each word comes back."""

import asyncio
import contextlib
import math
from collections.abc import Iterable, Sequence
from time import monotonic
from typing import Any

import grpc

from avq.arrays import Seconds
from avq.bench.traffic import Traffic
from avq_client.connection import Connection
from avq_client.messages import config_request
from avq_client.statuses import Statuses
from avq_client.v1.recognizer_pb2 import RecognizeResponse, Word

_METHOD = "/avq.v1.Recognizer/Recognize"
_TIMER_STEP = 0.001  # An event loop's timers are no finer, and may fire this much too early.
_SAME_TIME = 0.021  # Events may differ by a frame with the way that audio was cut.


def open_channel(connection: Connection) -> grpc.aio.Channel:
    """Return a channel with a TCP connection of its own, as a separate client would have."""
    # A call that can be retried keeps every message until the first answer.
    options = (
        *connection.options,
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.enable_retries", 0),
    )
    if connection.credentials:
        return grpc.aio.secure_channel(connection.server, connection.credentials, options)
    return grpc.aio.insecure_channel(connection.server, options)


class Caller:
    """A call of Recognize. Its methods raise grpc.RpcError if the server ends it with one."""

    def __init__(self, channel: grpc.aio.Channel, connection: Connection, traffic: Traffic) -> None:
        self.words: list[Word] = []
        self.lags: list[tuple[float, Seconds]] = []  # When each deciding chunk was due; its lag.
        self.lateness: list[Seconds] = []  # Of this process, in waking to send a chunk.
        self.spins = False  # Whether to poll through the last moments of a wait, to be punctual.
        self._traffic = traffic
        self._start = math.inf
        method: Any = channel.stream_stream(_METHOD, None, RecognizeResponse.FromString)
        self._call = method(metadata=connection.metadata)
        self._statuses = Statuses(self._call)

    async def open(self) -> None:
        """Return once the server has admitted the stream."""
        traffic = self._traffic
        await self._call.wait_for_connection()
        await self.send([config_request(traffic.audio_format, traffic.options).SerializeToString()])
        await self._call.initial_metadata()

    async def send(self, messages: Iterable[bytes]) -> None:
        """Send as fast as the server reads."""
        for message in messages:
            await self._write(message)

    async def send_live(self, messages: Iterable[bytes], start: float) -> None:
        """Send each chunk when a microphone that began at `start` would have it, never sooner."""
        self._start, period = start, self._traffic.period
        for count, message in enumerate(messages, 1):
            due = start + count * period
            if (now := monotonic()) < due:
                while now < due:
                    wait = due - now
                    await asyncio.sleep(
                        wait - 2 * _TIMER_STEP if self.spins else max(wait, _TIMER_STEP)
                    )
                    now = monotonic()
                self.lateness.append(now - due)
            await self._write(message)

    async def play(self, messages: Iterable[bytes], start: float | None = None) -> None:
        """Send all the audio, live if it has a `start`, and read to the end of the call."""

        async def send_all() -> None:
            await (self.send(messages) if start is None else self.send_live(messages, start))
            with contextlib.suppress(grpc.aio.InternalError):  # `listen` learns why.
                await self._call.done_writing()

        await asyncio.gather(send_all(), self.listen())

    async def listen(self) -> None:
        """Read events until the call ends."""
        try:
            async for response in self._call:
                if response.event.HasField("word"):
                    self._note(response.event.word)
        except grpc.aio.AioRpcError:
            raise await self._failure() from None

    def _note(self, word: Word) -> None:
        # From when the chunk was due, not sent, so that a server's backpressure counts as lag.
        period = self._traffic.period
        due = self._start + math.ceil(word.decided_at / period - 1e-4) * period
        self.lags.append((due, monotonic() - due))
        self.words.append(word)

    def cancel(self) -> None:
        self._call.cancel()

    async def _write(self, message: bytes) -> None:
        try:
            await self._call.write(message)
        except (grpc.aio.AioRpcError, asyncio.InvalidStateError):
            raise await self._failure() from None

    async def _failure(self) -> grpc.aio.AioRpcError:
        """How the server ended the call."""
        code, none = await self._call.code(), grpc.aio.Metadata()
        last = grpc.aio.AioRpcError(code, none, none, await self._call.details())
        return await self._statuses.failure(last) or last


def same_words(heard: Sequence[Word], expected: Sequence[Word]) -> bool:
    return len(heard) == len(expected) and all(
        a.word == b.word and abs(a.start - b.start) < _SAME_TIME and abs(a.end - b.end) < _SAME_TIME
        for a, b in zip(heard, expected, strict=True)
    )
