"""The recogniser as a Wyoming speech-to-text and wake-word service, for Home Assistant.

A caller sends `transcribe` or `detect`, then `audio-start`, chunks and `audio-stop`. Each such
request is one session of the engine, with the same limits and metrics as a gRPC stream.
"""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any, cast
from urllib.parse import urlsplit

from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.error import Error
from wyoming.event import Event as Message
from wyoming.event import Eventable, async_read_event, async_write_event
from wyoming.info import Describe
from wyoming.ping import Ping, Pong
from wyoming.wake import Detect, Detection, NotDetected

from avq.errors import AudioError, AvqError, LimitError, OptionError
from avq.model.words import word_name
from avq.recognition.events import Sentence, Word
from avq.recognition.options import Options, check_word_count
from avq.server.core.call import Call
from avq.server.core.engine import Engine
from avq.server.core.session import MAX_CHUNK_BYTES, Report, Session
from avq.server.errors import IdleError, status_name
from avq.server.wyoming.handover import SAMPLE_BYTES, Handover, Handovers
from avq.server.wyoming.info import describe

MAX_CONNECTIONS = 256
MAX_TRANSCRIPT_WORDS = 1000
_LINGER_SECONDS = 2.0


@asynccontextmanager
async def serve_wyoming(uri: str, engine: Engine, wake_words: Sequence[str]) -> AsyncIterator[None]:
    """Listen on tcp://HOST:PORT or unix://PATH until the block ends."""
    conversations: set[asyncio.Task[None]] = set()
    handovers = Handovers()

    def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(conversations) >= MAX_CONNECTIONS:
            refusal = LimitError(f"the server is at its limit of {MAX_CONNECTIONS} connections")
            engine.admission.count_error(refusal)
            writer.close()
            return
        task = asyncio.create_task(
            _Conversation(engine, wake_words, handovers, reader, writer).run()
        )
        conversations.add(task)
        task.add_done_callback(conversations.discard)

    place = urlsplit(uri)
    try:
        server = await (
            asyncio.start_unix_server(connected, uri.removeprefix("unix://"))
            if place.scheme == "unix"
            else asyncio.start_server(connected, place.hostname, place.port)
        )
    except OSError as error:
        raise OptionError(f"cannot listen on {uri}: {error.strerror or error}") from None
    try:
        yield
    finally:
        server.close()
        for task in conversations:
            task.cancel()
        await asyncio.gather(*conversations, return_exceptions=True)


class _BoundedReader:
    """What the library reads messages from. It would buffer any length that one declares."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader
        self.readline = reader.readline

    async def readexactly(self, length: int) -> bytes:
        if length > MAX_CHUNK_BYTES:
            raise LimitError(f"a message may hold {MAX_CHUNK_BYTES} bytes: send smaller chunks")
        return await self._reader.readexactly(length)


class _Conversation:
    """One connection, which may make one request after another."""

    def __init__(
        self,
        engine: Engine,
        wake_words: Sequence[str],
        handovers: Handovers,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self._engine = engine
        self._wake_words = wake_words
        self._handovers = handovers
        self._reader = reader
        self._writer = writer
        peer = writer.get_extra_info("peername")
        self._host = peer[0] if peer else ""  # A Unix socket's peer has no name.

    async def run(self) -> None:
        try:
            await self._answer_requests()
        except (ConnectionError, EOFError):
            pass  # The caller has hung up.
        except TimeoutError:
            self._engine.admission.count_error(IdleError())
        except Exception as error:
            self._engine.admission.count_error(error)
            await self._refuse(error)
        finally:
            self._writer.close()

    async def _answer_requests(self) -> None:
        request = Transcribe().event()
        while True:
            async with asyncio.timeout(self._engine.idle_seconds):
                message = await self._receive()
            if Transcribe.is_type(message.type) or Detect.is_type(message.type):
                request = message
            elif AudioStart.is_type(message.type) or AudioChunk.is_type(message.type):
                try:
                    await self._answer(request, message)
                except Exception as error:  # Its call has counted it.
                    return await self._refuse(error)

    async def _answer(self, request: Message, first: Message) -> None:
        answer = self._detect if Detect.is_type(request.type) else self._transcribe
        with self._engine.admission.call(f"wyoming {request.type}") as call:
            try:
                await answer(call, request.data, first)
            except (ConnectionError, EOFError):
                raise asyncio.CancelledError from None  # How a wake-word stream usually ends.
            except TimeoutError:
                raise IdleError("no event was read: read while you send") from None

    async def _transcribe(self, call: Call, request: dict[str, Any], first: Message) -> None:
        options = Options(grammar=next(iter(self._engine.grammars.values()), None))
        handover = await self._handovers.take(self._host, _layout(first))
        words: list[str] = []
        async with aclosing(
            self._commands(call, first, options, handover.join if handover else None)
        ) as heard:
            async for command, _ in heard:
                words += command.text.split() if isinstance(command, Sentence) else [command.word]
                if len(words) > MAX_TRANSCRIPT_WORDS:
                    raise LimitError(f"a transcript may hold {MAX_TRANSCRIPT_WORDS} words")
        # Sent even if empty: Home Assistant waits for it.
        await self._send(Transcript(" ".join(words), context=request.get("context")))

    async def _detect(self, call: Call, request: dict[str, Any], first: Message) -> None:
        names = request.get("names") or list(self._wake_words)
        if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
            raise OptionError("the names of a detect message must be a list of words")
        check_word_count(len(names))
        # Home Assistant ignores a detection that is not spelt exactly as it asked.
        as_asked = {word_name(name): name for name in names}
        options = Options(mode="spot", words=tuple(as_asked) or None)
        context = request.get("context")
        detected = False
        with Handover(_layout(first)) as handover:
            async with aclosing(self._commands(call, first, options, handover.keep)) as heard:
                async for word, timestamp in heard:
                    assert isinstance(word, Word)
                    self._handovers.offer(self._host, handover, word.end)
                    name = as_asked.get(word.word, word.word)
                    await self._send(Detection(name, timestamp, context=context))
                    detected = True
        self._handovers.withdraw(handover)  # After a wake word, Home Assistant just hangs up.
        if not detected:
            await self._send(NotDetected(context))

    async def _commands(
        self, call: Call, first: Message, options: Options, passing: Callable[[bytes], bytes] | None
    ) -> AsyncGenerator[tuple[Word | Sentence, int], None]:
        """Recognise up to `audio-stop`. With each command comes the deciding chunk's timestamp.

        All the audio goes through `passing` first.
        """
        rate, channels = layout = _layout(first)
        async with self._engine.open(call, rate, options, channels=channels) as session:
            message: Message | None = first
            timestamp = 0
            while message and not AudioStop.is_type(message.type):
                if AudioChunk.is_type(message.type):
                    if _layout(message) != layout:
                        raise AudioError("the audio's format changed: send audio-stop first")
                    timestamp = _timestamp(message, session)
                    audio = message.payload or b""
                    for command in _accepted(
                        await session.feed(passing(audio) if passing else audio)
                    ):
                        yield command, timestamp
                message = None if session.done else await session.receive(self._receive())
            for command in _accepted(await session.finish()):
                yield command, timestamp

    async def _receive(self) -> Message:
        """The next message, after answering those that may come at any time."""
        while True:
            await asyncio.sleep(0)  # Reads from a full buffer would never yield to other streams.
            try:
                bounded = cast(asyncio.StreamReader, _BoundedReader(self._reader))
                message = await async_read_event(bounded)
            except (AttributeError, KeyError, RecursionError, TypeError):
                message = None  # JSON, but of another shape.
            if message is None and self._reader.at_eof():
                raise EOFError
            if message is None or not isinstance(message.data, dict):
                raise OptionError("this port speaks the Wyoming protocol, and that was not it")
            try:
                json.dumps(message.data, ensure_ascii=False).encode()
            except UnicodeEncodeError:  # JSON can hold one, but no reply could quote it.
                raise OptionError("a message holds a lone surrogate, which is not text") from None
            if Describe.is_type(message.type):
                await self._send(describe(self._engine.model, self._wake_words))
            elif Ping.is_type(message.type):
                await self._send(Pong(message.data.get("text")))
            else:
                return message

    async def _send(self, reply: Eventable) -> None:
        async with asyncio.timeout(self._engine.idle_seconds):
            await async_write_event(reply.event(), self._writer)

    async def _refuse(self, error: Exception) -> None:
        text = str(error) if isinstance(error, AvqError) else "the server failed: see its log"
        with suppress(OSError, RuntimeError):
            await self._send(Error(text, status_name(error)))
            self._writer.write_eof()
            # Closing on unread audio would reset the connection, and lose the message.
            async with asyncio.timeout(_LINGER_SECONDS):
                while await self._reader.read(2**16):
                    pass


def _layout(message: Message) -> tuple[int, int]:
    """The rate and the channels of an `audio-start` or a chunk."""
    rate, width, channels = (message.data.get(key) for key in ("rate", "width", "channels"))
    if not (isinstance(rate, int) and isinstance(channels, int)):
        raise AudioError("audio needs a rate and channels, as whole numbers")
    if width != SAMPLE_BYTES:
        raise AudioError(f"send 16-bit samples, with a width of {SAMPLE_BYTES}")
    return rate, channels


def _timestamp(chunk: Message, session: Session) -> int:
    """Milliseconds by the caller's clock or, if it gives none, since the audio began."""
    given = chunk.data.get("timestamp")
    return given if isinstance(given, int) else round(1000 * session.stream.seconds)


def _accepted(events: list[Report]) -> list[Word | Sentence]:
    return [event for event in events if isinstance(event, Word | Sentence)]
