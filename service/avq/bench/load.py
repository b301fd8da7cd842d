"""Many live streams at once, and the search for how many a server can take."""

import asyncio
import contextlib
import gc
import math
import resource
from collections.abc import Coroutine, Iterator, Sequence
from dataclasses import dataclass
from time import monotonic, process_time
from typing import Any, NamedTuple, TypeVar

import grpc
import uvloop

from avq.arrays import Seconds
from avq.bench.caller import Caller, open_channel, same_words
from avq.bench.traffic import Traffic
from avq.errors import AvqError, OptionError
from avq.scheduling import stop_threads_preempting
from avq_client.connection import Connection
from avq_client.v1.recognizer_pb2 import Word

MAX_STREAMS = 20_000
MAX_SECONDS = 600

_EXCERPTS = 24
_RAMP_SECONDS = 1.0  # Streams start, and so end, spread over this long. Lag counts in between.
_GRACE_SECONDS = 5.0  # A stream that is this far behind at its end has failed.
_OPENING_SECONDS = 60.0
_OPENING_TOGETHER = 25
_GOLDEN = (5**0.5 - 1) / 2  # Its multiples spread evenly over 0 to 1, however many there are.
_GROWTH = 1.5
_PRECISION = 1.11  # A search ends when the counts that held and that failed are this close.

Value = TypeVar("Value")


class Script(NamedTuple):
    """An excerpt, and the words that the server hears in it when it has nothing else to do."""

    messages: list[bytes]
    words: list[Word]


@dataclass(frozen=True)
class Result:
    streams: int
    lags: list[Seconds]  # Of every word that was decided under the full load, in rising order.
    wrong_streams: int  # Those that ended well, but with other words than on an idle server.
    failures: list[str]  # Why, for each stream that was refused, broken off or left behind.
    lateness: Seconds  # The generator's own share of the lag, at the 99th percentile.
    generator_load: float  # Of one core.

    def lag(self, fraction: float) -> Seconds:
        return percentile(self.lags, fraction)

    def holds(self, max_lag: Seconds) -> bool:
        """Whether every stream got its words, and 99% of them in time."""
        return not self.failures and not self.wrong_streams and self.lag(0.99) <= max_lag


class Load:
    """Streams of one kind against one server, in trials of `seconds` each."""

    def __init__(
        self, connection: Connection, traffic: Traffic, seconds: Seconds, sharing: int = 1
    ) -> None:
        """`sharing` streams go over each TCP connection."""
        if not 1 <= seconds <= MAX_SECONDS:
            raise OptionError(f"a trial must last from 1 to {MAX_SECONDS} s, not {seconds:g}")
        if sharing < 1:
            raise OptionError(f"a connection carries at least one stream, not {sharing}")
        self._connection, self._traffic = connection, traffic
        self._seconds, self._sharing = seconds, sharing
        self._scripts = run(rehearse(connection, traffic, seconds + _RAMP_SECONDS))

    def trial(self, streams: int) -> Result:
        if not 1 <= streams <= MAX_STREAMS:
            raise OptionError(f"streams must be from 1 to {MAX_STREAMS}, not {streams}")
        with _without_collection():
            return run(self._trial(streams))

    def search(self, first: int, max_lag: Seconds) -> Iterator[Result]:
        """Yield trials that close in on the most streams that hold."""
        held, failed, streams = 0, MAX_STREAMS + 1, first
        while held < streams < failed and failed > held * _PRECISION:
            result = self.trial(streams)
            yield result
            held, failed = (streams, failed) if result.holds(max_lag) else (held, streams)
            if failed > MAX_STREAMS:
                streams = min(math.ceil(held * _GROWTH), MAX_STREAMS)
            else:
                streams = round(math.sqrt(held * failed)) if held else int(failed / _GROWTH)

    async def _trial(self, streams: int) -> Result:
        channels = [open_channel(self._connection) for _ in range(0, streams, self._sharing)]
        try:
            callers, failures = await self._open(channels, streams)
            return await self._play(callers, failures)
        finally:
            await asyncio.gather(*(channel.close(None) for channel in channels))

    async def _open(
        self, channels: Sequence[grpc.aio.Channel], streams: int
    ) -> tuple[list[Caller], list[str]]:
        """Return the admitted streams, and why the others were not."""
        callers: list[Caller] = []
        failures: list[str] = []
        deadline = monotonic() + _OPENING_SECONDS
        for first in range(0, streams, _OPENING_TOGETHER):
            group = [
                Caller(channels[index // self._sharing], self._connection, self._traffic)
                for index in range(first, min(first + _OPENING_TOGETHER, streams))
            ]
            faults = await asyncio.gather(*(self._fault(c.open(), deadline) for c in group))
            callers += [caller for caller, fault in zip(group, faults, strict=True) if not fault]
            failures += filter(None, faults)
        return callers, failures

    async def _play(self, callers: list[Caller], failures: list[str]) -> Result:
        scripts = [self._scripts[index % len(self._scripts)] for index in range(len(callers))]
        if len(callers) == 1:  # A timer's lateness would be most of a lone stream's lag.
            callers[0].spins = True
        began, cpu = monotonic(), process_time()
        full_from = began + _RAMP_SECONDS
        deadline = full_from + self._seconds + _RAMP_SECONDS + _GRACE_SECONDS
        plays = [
            caller.play(script.messages, began + index * _GOLDEN % 1 * _RAMP_SECONDS)
            for index, (caller, script) in enumerate(zip(callers, scripts, strict=True))
        ]
        faults = await asyncio.gather(*(self._fault(play, deadline) for play in plays))
        load = (process_time() - cpu) / (monotonic() - began)
        lags = (pair for caller in callers for pair in caller.lags)
        return Result(
            len(callers) + len(failures),
            sorted(lag for due, lag in lags if 0 <= due - full_from < self._seconds),
            sum(
                not fault and not same_words(caller.words, script.words)
                for caller, script, fault in zip(callers, scripts, faults, strict=True)
            ),
            [*failures, *filter(None, faults)],
            percentile(sorted(late for caller in callers for late in caller.lateness), 0.99),
            load,
        )

    async def _fault(self, work: Coroutine[Any, Any, None], deadline: float) -> str | None:
        try:
            await asyncio.wait_for(work, deadline - monotonic())
        except grpc.RpcError as error:
            return str(self._connection.explain(error))
        except TimeoutError:
            return "the stream fell too far behind"
        return None


async def rehearse(connection: Connection, traffic: Traffic, seconds: Seconds) -> list[Script]:
    """Send excerpts one at a time, and return those in which the server hears a word."""
    scripts = []
    async with open_channel(connection) as channel:
        for index in range(_EXCERPTS):
            messages = traffic.excerpt(index * _GOLDEN % 1, seconds)
            caller = Caller(channel, connection, traffic)
            try:
                async with asyncio.timeout(_OPENING_SECONDS + seconds):
                    await caller.open()
                    await caller.play(messages)
            except grpc.RpcError as error:
                raise AvqError(connection.explain(error)) from None
            except TimeoutError:
                raise AvqError(f"{connection.server} does not keep up with one stream") from None
            if caller.words:
                scripts.append(Script(messages, caller.words))
    if not scripts:
        raise AvqError("the server hears no word in this audio; give a recording of its words")
    return scripts


def run(work: Coroutine[Any, Any, Value]) -> Value:
    """Run on a fast event loop, with room for a socket a stream."""
    _, max_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):  # macOS refuses its own hard limit.
        resource.setrlimit(resource.RLIMIT_NOFILE, (max_files, max_files))
    stop_threads_preempting()
    return uvloop.run(work)


def percentile(rising: Sequence[float], fraction: float) -> float:
    """The nearest rank at or above: of under 100 values, the 99th is the worst. NaN of none."""
    return rising[math.ceil(fraction * len(rising)) - 1] if rising else math.nan


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """A pause of the generator's garbage collector would count as the server's lag."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
