"""Many live streams with constant connects, cancels and bad clients, beside one very long stream.

    python -m benchmarks.speed.soak [--minutes 20] [--streams 500] [--hours 24] [--write]

It fails unless memory stays flat, no word is lost or doubled, and the gauges return to zero.
"""

import argparse
import asyncio
import itertools
import random
import statistics
import sys
from collections import Counter
from time import monotonic

import grpc
import numpy as np

from avq.bench.caller import Caller, open_channel, same_words
from avq.bench.load import Script, percentile, rehearse, run
from avq.bench.traffic import Traffic
from avq_client import AudioFormat, Options, Word
from avq_client.v1.recognizer_pb2 import RecognizeRequest
from benchmarks.accuracy.tasks import RATE
from benchmarks.report import DOCS, markdown_table, replace_section
from benchmarks.speed.rig import (
    DRIVER_CORE,
    MB,
    Figure,
    commands_at,
    connect,
    pin,
    pinned_server,
    resident_bytes,
)
from tests.servers import Server

CALL_SECONDS = 10
LOOP_SECONDS = 600  # The long stream says the same again after this long.
PATIENCE_SECONDS = 60
FLAT = 0.03  # The growth that an allocator's slack can explain.
HABITS = {"finish": 70, "cancel": 10, "vanish": 10, "misbehave": 10}


def audio(data: bytes) -> bytes:
    return RecognizeRequest(audio=data).SerializeToString()


BAD_CALLS = (
    (AudioFormat(encoding="f32le"), audio(np.float32([0, np.nan]).tobytes())),
    (AudioFormat(), audio(b"RIFF\0\0\0\0WAVEfmt ")),
    (AudioFormat(), b"\xff\xff is no message"),
    (AudioFormat(rate=1), audio(bytes(2))),
)


class Soak:
    def __init__(self, server: Server, seconds: float) -> None:
        self.server, self.connection, self.seconds = server, connect(server), seconds
        self.counts: Counter[str] = Counter()
        self.faults: Counter[str] = Counter()
        self.lags: list[float] = []
        self.memory: list[float] = []
        self.scripts: list[tuple[Traffic, Script]] = []
        self.end = 0.0

    async def run(self, streams: int, hours: float) -> None:
        for traffic in (
            Traffic(commands_at(RATE)),
            Traffic(commands_at(RATE), options=Options(mode="spot", rejections=True)),
            Traffic(commands_at(8000), AudioFormat(8000, 1, "mulaw")),
        ):
            scripts = await rehearse(self.connection, traffic, CALL_SECONDS)
            self.scripts += [(traffic, script) for script in scripts]
        self.end = monotonic() + self.seconds
        clients = (self.client(random.Random(seed)) for seed in range(streams))
        await asyncio.gather(self.watch_memory(), self.long_stream(hours), *clients)

    async def client(self, chance: random.Random) -> None:
        await asyncio.sleep(chance.uniform(0, CALL_SECONDS))
        while monotonic() < self.end:
            [habit] = chance.choices(list(HABITS), list(HABITS.values()))
            self.counts[habit] += 1
            try:
                async with asyncio.timeout(PATIENCE_SECONDS), open_channel(self.connection) as line:
                    if habit == "misbehave":
                        await self.bad_call(line, *chance.choice(BAD_CALLS))
                    else:
                        await self.call(line, habit, chance)
            except grpc.RpcError as error:
                self.faults[str(self.connection.explain(error))] += 1
                await asyncio.sleep(1)
            except TimeoutError:
                self.faults["a call hung"] += 1

    async def call(self, channel: grpc.aio.Channel, habit: str, chance: random.Random) -> None:
        traffic, script = chance.choice(self.scripts)
        caller = Caller(channel, self.connection, traffic)
        await caller.open()
        if habit == "finish":
            await caller.play(script.messages, monotonic())
            self.lags += [lag for _, lag in caller.lags]
            self.check(caller.words, script.words)
        else:
            part = script.messages[: chance.randrange(len(script.messages))]
            await caller.send_live(part, monotonic())  # It never reads its events.
            if habit == "cancel":
                caller.cancel()

    async def bad_call(self, channel: grpc.aio.Channel, layout: AudioFormat, bad: bytes) -> None:
        caller = Caller(channel, self.connection, Traffic(commands_at(RATE), layout))
        try:
            await caller.open()
            await caller.play([bad])
        except grpc.aio.AioRpcError as error:
            if error.code() != grpc.StatusCode.INVALID_ARGUMENT:
                raise
        else:
            self.faults["a bad call was not refused"] += 1

    async def long_stream(self, hours: float) -> None:
        """Each loop must give the words of the first, at exactly its times."""
        samples = commands_at(RATE)[: LOOP_SECONDS * RATE].copy()
        samples[-5 * RATE :] = 0  # So that the next loop, like the first, follows silence.
        traffic, loops = (
            Traffic(samples, chunk_seconds=1),
            max(round(hours * 3600 / LOOP_SECONDS), 2),
        )
        messages, began = traffic.excerpt(0, LOOP_SECONDS), monotonic()
        async with open_channel(self.connection) as channel:
            caller = Caller(channel, self.connection, traffic)
            await caller.open()
            await caller.play(itertools.chain.from_iterable([messages] * loops))
        self.counts["long seconds"] = round(monotonic() - began)
        self.counts["long audio"] = loops * LOOP_SECONDS
        first = [word for word in caller.words if word.end < LOOP_SECONDS]
        shifts = range(0, loops * LOOP_SECONDS, LOOP_SECONDS)
        expected = [
            Word(word=w.word, start=w.start + by, end=w.end + by) for by in shifts for w in first
        ]
        self.check(caller.words, expected)

    def check(self, heard: list[Word], expected: list[Word]) -> None:
        self.counts["words"] += len(expected)
        if not expected or not same_words(heard, expected):
            self.faults["a stream lost, doubled or changed a word"] += 1

    async def watch_memory(self) -> None:
        while monotonic() < self.end:
            self.memory.append(await asyncio.to_thread(resident_bytes, self.server))
            await asyncio.sleep(self.seconds / 100)

    def figures(self, streams: int) -> list[Figure]:
        counts, quarter = self.counts, len(self.memory) // 4
        early = statistics.median(self.memory[quarter : 2 * quarter])
        late = statistics.median(self.memory[-quarter:])
        self.server.wait_for_metric("avq_active_streams", 0)
        gauges = sum(map(self.server.metric, ("avq_active_streams", "avq_overloaded_workers")))
        internal = self.server.metric("avq_errors_total", code="INTERNAL")
        return [
            Figure("Load", f"{streams} streams for {self.seconds / 60:g} minutes"),
            Figure("Calls", ", ".join(f"{counts[habit]:,} {habit}" for habit in HABITS)),
            Figure(
                "The long stream",
                f"{counts['long audio'] / 3600:.1f} hours in {counts['long seconds']} s",
            ),
            Figure("Lag", f"p99 {1000 * percentile(sorted(self.lags), 0.99):.1f} ms"),
            Figure(
                "Memory in the second and the last quarter",
                f"{early / MB:.0f} and {late / MB:.0f} MB",
                "flat",
                late <= early * (1 + FLAT),
            ),
            Figure(
                "Calls that failed, or lost or doubled a word",
                f"{self.faults.total()}, with {counts['words']:,} words checked",
                "0",
                not self.faults,
            ),
            Figure("Internal errors", f"{internal:.0f}", "0", not internal),
            Figure("Gauges of streams and overload afterwards", f"{gauges:.0f}", "0", not gauges),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--streams", type=int, default=500)
    parser.add_argument("--hours", type=float, default=24, help="of audio in the long stream")
    parser.add_argument("--write", action="store_true", help="update docs/speed.md")
    args = parser.parse_args()
    pin(DRIVER_CORE)
    with pinned_server() as server:
        soak = Soak(server, 60 * args.minutes)
        run(soak.run(args.streams, args.hours))
        figures = soak.figures(args.streams)
    for fault, count in soak.faults.most_common():
        print(f"{count} times: {fault}", file=sys.stderr)
    table = markdown_table(("What", "Measured", "Target"), [figure.cells() for figure in figures])
    print(table)
    if args.write:
        replace_section(DOCS / "speed.md", "soak", table)
    sys.exit(any(figure.met is False for figure in figures))


if __name__ == "__main__":
    main()
