"""The methods of avq.v1.Recognizer."""

import asyncio
import importlib.metadata

from avq.adaptation.profile import Profile
from avq.errors import OptionError
from avq.grammar.source import Grammar
from avq.model.model import Model
from avq.recognition.options import Options
from avq.server.api import inspection, messages
from avq.server.api.exchange import Exchange, Handler, StreamExchange, parse_message
from avq.server.core.call import Call
from avq.server.core.engine import Engine
from avq.server.core.files import FileListener
from avq.server.core.session import Report, Session
from avq.server.errors import IdleError
from avq_client.v1 import recognizer_pb2 as wire

_EVENTS_PER_TURN = 100  # A long file has thousands, and live streams wait while they are written.


class RecognizerService:
    descriptor = wire.DESCRIPTOR.services_by_name["Recognizer"]

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._version = importlib.metadata.version("avq")
        self._files = FileListener(engine)
        self.handlers: dict[str, Handler] = {
            "Recognize": self._recognize,
            "RecognizeFile": self._recognize_file,
            "GetModel": self._get_model,
            "CheckGrammar": self._check_grammar,
            "AlignWord": self._align_word,
        }

    async def _recognize(
        self, first: wire.RecognizeRequest, call: Call, exchange: StreamExchange
    ) -> None:
        if not first.HasField("config"):
            raise OptionError("the first message must be a config, with at least sample_rate")
        config = first.config
        if not config.sample_rate:
            raise OptionError("the config needs a sample_rate, such as 16000")
        async with self._engine.open(
            call,
            config.sample_rate,
            messages.read_options(config.options, self._engine.grammars),
            messages.read_encoding(config),
            config.channels or 1,
            config.channel or None,
            profile=config.options.profile,
        ) as session:
            await exchange.accept(call)
            await self._listen(session, exchange)
            await self._send(await session.finish(), exchange)

    async def _listen(self, session: Session, exchange: StreamExchange) -> None:
        """Read the next message only after the last one's events have gone: the backpressure."""
        while not session.done:
            message = await session.receive(exchange.read())
            if message is None:
                return
            request = parse_message(exchange, wire.RecognizeRequest, message)
            if not (audio := request.audio):
                if request.HasField("finish"):
                    return
                if request.HasField("config"):
                    raise OptionError("a stream takes one config: send options to change those")
                if request.HasField("correction"):
                    await session.correct(request.correction.start, request.correction.word)
                if request.HasField("options"):
                    options = messages.read_options(request.options, session.grammars.named)
                    await session.configure(options, request.options.profile)
            if events := await session.feed(audio):
                await self._send(events, exchange)

    async def _send(self, events: list[Report], exchange: StreamExchange) -> None:
        try:
            async with asyncio.timeout(self._engine.idle_seconds):
                for event in events:
                    response = wire.RecognizeResponse()
                    messages.write_event(event, response.event)
                    await exchange.write(response)
        except TimeoutError:
            raise IdleError(
                f"no event was read for {self._engine.idle_seconds:g} s: read while you send"
            ) from None

    async def _recognize_file(
        self, request: wire.RecognizeFileRequest, call: Call, _: Exchange
    ) -> wire.RecognizeFileResponse:
        options = messages.read_options(request.options, self._engine.grammars)
        reports, seconds = await self._files.hear(
            call, request.audio, options, request.options.profile, request.channel or None
        )
        response = wire.RecognizeFileResponse(seconds=seconds)
        for count, report in enumerate(reports, 1):
            messages.write_event(report, response.events.add())
            if not count % _EVENTS_PER_TURN:
                await asyncio.sleep(0)
        return response

    async def _get_model(
        self, request: wire.GetModelRequest, call: Call, _: Exchange
    ) -> wire.GetModelResponse:
        model = self._engine.model
        profile = await self._profile(model, call, request.profile)
        return wire.GetModelResponse(
            vocabulary=profile.vocabulary(model) if profile else model.vocabulary,
            phonemes=sorted(set(model.codebook.labels)),
            identity=model.identity,
            server_version=self._version,
            second_look=self._engine.second_look,
            grammars=self._engine.grammars,
        )

    async def _check_grammar(
        self, request: wire.CheckGrammarRequest, call: Call, _: Exchange
    ) -> wire.CheckGrammarResponse:
        grammar, grammars = Grammar(request.grammar), self._engine.served_grammars
        profile = await self._profile(self._engine.model, call, request.profile)
        return await grammars.examine(call, grammar, profile, inspection.grammar_report)

    async def _align_word(
        self, request: wire.AlignWordRequest, call: Call, _: Exchange
    ) -> wire.AlignWordResponse:
        model = self._engine.model
        profile = await self._profile(model, call, request.profile)
        return await self._engine.profiles.side_process.run(
            call.owner, inspection.alignment, model, profile, request.word, request.audio
        )

    async def _profile(self, model: Model, call: Call, name: str) -> Profile | None:
        if not name:
            return None
        return await self._engine.profiles.load(model, call.owner, name, Options())
