"""A worker's recogniser and its sessions: admission, idle time, a new model, and stopping."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from time import monotonic

from avq.arrays import Hertz
from avq.audio.files import read_audio
from avq.audio.resample import check_rate
from avq.audio.wire import ChunkDecoder, Encoding
from avq.errors import LimitError
from avq.grammar.source import Grammar
from avq.model.model import Model
from avq.recognition.misdeclared import FormatCheck
from avq.recognition.options import Options
from avq.recognition.recognizer import Recognizer
from avq.server.core.admission import Admission
from avq.server.core.batcher import Batcher
from avq.server.core.budget import Budget
from avq.server.core.call import Call
from avq.server.core.format_checker import FormatChecker
from avq.server.core.grammars import NamedGrammars, ServedGrammars
from avq.server.core.learning import Profiles
from avq.server.core.metrics import Metrics
from avq.server.core.overload import OverloadDetector
from avq.server.core.session import Session
from avq.server.core.settings import Settings
from avq.server.errors import IdleError, UnavailableError
from avq.server.profiles.side_process import SideProcess
from avq_client.example import example_path

DRAIN_SECONDS = 1.0  # On stopping, live streams go on this long, for audio that is on its way.
FINISH_SECONDS = 8.0  # Files, and callers that are slow to read, then get this long.
_STOPPING = "the server is stopping; connect again"


def warm_recognizer(model: Model, settings: Settings) -> Recognizer:
    """A recogniser that has loaded every kernel, so that no stream waits for one."""
    recognizer = Recognizer(model, second_look=not settings.no_second_look)
    recognizer.warm_up()
    recognizer.recognize(read_audio(example_path()), 16_000, sensitivity=1.0)
    FormatCheck(model).warning(read_audio(example_path()), 48_000)
    for encoding in Encoding:
        ChunkDecoder(encoding, channels=2).decode(bytes(64))
    return recognizer


class Engine:
    """Opens the streams of every protocol. It belongs to one event loop."""

    def __init__(
        self, recognizer: Recognizer, grammars: NamedGrammars, settings: Settings, metrics: Metrics
    ) -> None:
        self.idle_seconds = settings.idle_seconds
        self.profiles = Profiles(settings.profiles, metrics)
        self.admission = Admission(settings, metrics)
        self._metrics = metrics
        self._overload = OverloadDetector(metrics.overloaded)
        self._streams = Budget(  # Counts sessions that are still being opened or closed too.
            settings.max_streams,
            f"{settings.max_streams} streams a worker",
            "try again later, or raise --max-streams or --workers",
        )
        self._sessions: set[Session] = set()
        self._stopping = False
        self._compiler = SideProcess()
        self.use(recognizer, grammars)
        metrics.stream_capacity.set(settings.max_streams)

    @property
    def model(self) -> Model:
        return self._batcher.recognizer.model

    @property
    def second_look(self) -> bool:
        return self._batcher.recognizer.second_look

    @property
    def grammars(self) -> Mapping[str, Grammar]:
        """The server's own, by name. The first is the default."""
        return self.served_grammars.named

    @property
    def live_streams(self) -> int:
        return sum(session.live for session in self._sessions)

    def use(self, recognizer: Recognizer, grammars: NamedGrammars) -> None:
        """Give new sessions these. Open ones keep those that they began with."""
        self.served_grammars = ServedGrammars(recognizer, grammars, self._compiler)
        self._batcher = Batcher(recognizer)
        self._formats = FormatChecker(recognizer.model)
        self._metrics.row.model = recognizer.model.identity.encode()
        self._metrics.second_look.set(recognizer.second_look)

    @asynccontextmanager
    async def open(
        self,
        call: Call,
        rate: Hertz,
        options: Options,
        encoding: Encoding = Encoding.S16LE,
        channels: int = 1,
        channel: int | None = None,
        *,
        profile: str = "",
        live: bool = True,
    ) -> AsyncIterator[Session]:
        """Admit a stream, or a file if not `live`. Raises at its end if it was interrupted."""
        check_rate(rate)  # Before a profile is made for it.
        decoder = ChunkDecoder(encoding, channels, channel)
        batcher, grammars, model = self._batcher, self.served_grammars, self.model
        async with AsyncExitStack() as stack:
            stack.enter_context(self._admitted(call))
            known = None
            if profile:
                known = await self.profiles.load(model, call.owner, profile, options)
            if options.grammar:
                await grammars.prepare(call, options.grammar, known)
            wanted = options.as_keywords() | {"rejections": True}
            stream = stack.enter_context(batcher.recognizer.stream(rate, profile=known, **wanted))
            if options.adapt:
                await stack.enter_async_context(
                    self.profiles.keeping(stream, model, call.owner, profile)
                )
            session = Session(
                call,
                stream,
                rate,
                decoder,
                batcher,
                self._formats,
                self._metrics,
                grammars,
                profile=profile,
                live=live,
                rejections=options.rejections,
            )
            self._metrics.streams.add()
            self._sessions.add(session)
            stack.callback(self._sessions.remove, session)
            yield session
        if session.interruption:
            raise session.interruption

    async def watch(self) -> None:
        """Look out for overload and for idle sessions, until cancelled."""
        await asyncio.gather(self._overload.run(self._sessions), self._end_idle_sessions())

    async def stop(self) -> None:
        """Refuse new sessions, and let the open ones deliver their last words."""
        self._stopping = True
        await self._wait_until_empty(DRAIN_SECONDS)
        for session in self._sessions:
            if session.live:
                session.interrupt(UnavailableError(_STOPPING))
        await self._wait_until_empty(FINISH_SECONDS)
        await self.profiles.close()

    @contextmanager
    def _admitted(self, call: Call) -> Iterator[None]:
        if self._stopping:
            raise UnavailableError(_STOPPING)
        if self._overload.overloaded:
            raise LimitError("the server is overloaded: try again later, or add --workers")
        try:
            with self._streams.spend(call):
                self._metrics.active_streams.set(self._streams.used)
                yield
        finally:
            self._metrics.active_streams.set(self._streams.used)

    async def _end_idle_sessions(self) -> None:
        # One sweep for all costs less than a timer for each message.
        while True:
            await asyncio.sleep(min(1.0, self.idle_seconds / 4))
            too_early = monotonic() - self.idle_seconds
            for session in self._sessions:
                if session.waiting_since is not None and session.waiting_since < too_early:
                    session.interrupt(
                        IdleError(
                            f"no audio came for {self.idle_seconds:g} s: keep sending, "
                            "silence included, or close the stream"
                        )
                    )

    async def _wait_until_empty(self, seconds: float) -> None:
        deadline = monotonic() + seconds
        while (self._streams.used or self.profiles.saving) and monotonic() < deadline:
            await asyncio.sleep(0.01)
