"""The methods of avq.v1.Recognizer."""

import asyncio
import importlib.metadata
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc

from avq.arrays import Floats
from avq.audio.files import AudioFile
from avq.errors import LimitError, OptionError
from avq.recognition.events import Event
from avq.recognition.options import Options
from avq.server.core.engine import Engine
from avq.server.core.session import Session
from avq.server.errors import IdleError
from avq.server.grpc import messages
from avq.server.grpc.calls import Call, Handler
from avq_client.v1 import recognizer_pb2 as wire

MAX_FILE_SECONDS = 3 * 3600
_STREAMS_FOR_EQUAL_REST = 200


class RecognizerService:
    descriptor = wire.DESCRIPTOR.services_by_name["Recognizer"]

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._version = importlib.metadata.version("avq")
        # One thread, so that a file is closed only after its last read, even if the call has gone.
        self._file_reader = ThreadPoolExecutor(1, "files")
        self.handlers: dict[str, Handler] = {
            "Recognize": self._recognize,
            "RecognizeFile": self._recognize_file,
            "GetModel": self._get_model,
        }

    async def _recognize(self, first: wire.RecognizeRequest, call: Call) -> None:
        if not first.HasField("config"):
            raise OptionError("the first message must be a config, with at least sample_rate")
        config = first.config
        if not config.sample_rate:
            raise OptionError("the config needs a sample_rate, such as 16000")
        async with self._engine.open(
            config.sample_rate,
            messages.read_options(config.options),
            messages.read_encoding(config),
            config.channels or 1,
            owner=call.owner,
            profile=config.options.profile,
        ) as session:
            await call.context.send_initial_metadata(())
            await self._listen(session, call)
            await self._send(await session.finish(), call)

    async def _listen(self, session: Session, call: Call) -> None:
        """Read the next message only after the last one's events have gone: the backpressure."""
        read, parse = call.context.read, wire.RecognizeRequest.FromString
        while not session.done:
            message = await session.receive(read())
            if message is None or message is grpc.aio.EOF:
                return
            request = parse(message)
            if not (audio := request.audio):
                if request.HasField("config"):
                    raise OptionError("a stream takes one config: open another to change it")
                if request.HasField("correction"):
                    await session.correct(request.correction.start, request.correction.word)
            if events := await session.feed(audio):
                await self._send(events, call)

    async def _send(self, events: list[Event], call: Call) -> None:
        try:
            async with asyncio.timeout(self._engine.idle_seconds):
                for event in events:
                    response = wire.RecognizeResponse()
                    messages.write_event(event, response.event)
                    await call.context.write(response)
        except TimeoutError:
            raise IdleError(
                f"no event was read for {self._engine.idle_seconds:g} s: read while you send"
            ) from None

    async def _recognize_file(
        self, request: wire.RecognizeFileRequest, call: Call
    ) -> wire.RecognizeFileResponse:
        options = messages.read_options(request.options)
        loop = asyncio.get_running_loop()
        opened = ExitStack()
        try:
            file = await loop.run_in_executor(
                self._file_reader, lambda: opened.enter_context(AudioFile(request.audio))
            )
            _check_duration(file.seconds)
            async with self._engine.open(
                file.rate, options, owner=call.owner, profile=request.options.profile, live=False
            ) as session:
                return await self._hear_file(file, session)
        finally:
            self._file_reader.submit(opened.close)

    async def _hear_file(self, file: AudioFile, session: Session) -> wire.RecognizeFileResponse:
        loop = asyncio.get_running_loop()
        response = wire.RecognizeFileResponse()
        blocks = file.blocks()
        while not session.done:
            block, cost = await loop.run_in_executor(self._file_reader, _decode_block, blocks)
            if block is None:
                break
            # On a single core the reader competes with live streams: the more, the longer it rests.
            await asyncio.sleep(cost * self._engine.live_streams / _STREAMS_FOR_EQUAL_REST)
            for event in await session.feed_samples(block):
                messages.write_event(event, response.events.add())
            _check_duration(session.stream.seconds)  # A header can understate it.
        response.seconds = session.stream.seconds
        for event in await session.finish():
            messages.write_event(event, response.events.add())
        return response

    async def _get_model(self, request: wire.GetModelRequest, call: Call) -> wire.GetModelResponse:
        model = self._engine.model
        vocabulary = model.vocabulary
        if request.profile:
            profiles = self._engine.profiles
            profile = await profiles.load(model, call.owner, request.profile, Options())
            vocabulary = profile.vocabulary(model)
        return wire.GetModelResponse(
            vocabulary=vocabulary,
            phonemes=sorted(set(model.codebook.labels)),
            identity=model.identity,
            server_version=self._version,
            second_look=self._engine.second_look,
        )


def _decode_block(blocks: Iterator[Floats]) -> tuple[Floats | None, float]:
    """The next block, if there is one, and the CPU time that it took."""
    began = time.thread_time()
    return next(blocks, None), time.thread_time() - began


def _check_duration(seconds: float) -> None:
    if seconds > MAX_FILE_SECONDS:
        raise LimitError(
            f"the file is longer than the limit of {MAX_FILE_SECONDS / 3600:g} hours: "
            "stream it through Recognize, which has none"
        )
