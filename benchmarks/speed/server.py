"""Speed of a real server on one core, driven from another: streams, lag, memory and start-up."""

import asyncio
import contextlib
import io
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import grpc
import soundfile
from grpc_health.v1 import health_pb2, health_pb2_grpc

from avq.bench.caller import Caller, open_channel
from avq.bench.load import Load, Result, run
from avq.bench.traffic import Traffic
from avq_client import AudioFormat, Client, Options
from benchmarks.accuracy.tasks import RATE
from benchmarks.speed.rig import (
    MB,
    Figure,
    commands,
    commands_at,
    connect,
    cost_of,
    pinned_server,
    pocketsphinx_speed,
    resident_bytes,
)
from tests.servers import Server

MAX_LAG = 0.05
TRIAL_SECONDS = 5
ROOMY = "--max-streams=20000"


def streams() -> Iterator[Figure]:
    # A slower machine's target is 12 times the streams that PocketSphinx could serve on it.
    target = min(1000, round(12 * pocketsphinx_speed()))
    yield _capacity("Live streams, 100 ms chunks", Traffic(commands_at(RATE)), target)


def formats() -> Iterator[Figure]:
    plain = partial(Traffic, commands_at(RATE))
    telephone, studio = AudioFormat(8000, 1, "mulaw"), AudioFormat(48_000, 2)
    yield _capacity("Live streams, 20 ms chunks", plain(chunk_seconds=0.02), 300)
    yield _capacity("Live streams, 8 kHz µ-law", Traffic(commands_at(8000), telephone), 700)
    yield _capacity("Live streams, 48 kHz stereo", Traffic(commands_at(48_000), studio), 500)
    yield _capacity("Live streams, phoneme events", plain(options=Options(phonemes=True)), 500)


def lag() -> Iterator[Figure]:
    traffic = Traffic(commands_at(RATE))
    with pinned_server() as server:
        lone = Load(connect(server), traffic, seconds=30).trial(1)
        yield Figure("Lag for a lone stream", _lags(lone), "p99 ≤ 3 ms", lone.holds(0.003))
        load = Load(connect(server), traffic, TRIAL_SECONDS)
        calm = load.trial(200)
        yield Figure("Lag for 200 streams", _lags(calm), "p99 ≤ 50 ms", calm.holds(MAX_LAG))
        with _bulk_work(server):
            busy = load.trial(200)
        what = "The same beside long files and a flooding stream"
        yield Figure(what, _lags(busy), "p99 ≤ 50 ms", busy.holds(MAX_LAG))


def memory() -> Iterator[Figure]:
    with pinned_server() as server:
        idle = resident_bytes(server)
        yield Figure(
            "Memory of the idle server", f"{idle / MB:.0f} MB", "≤ 250 MB", idle <= 250 * MB
        )
        each = run(_memory_per_stream(server, Options(), streams=500, seconds=3))
        yield Figure("Memory a stream", f"{each / 1000:.0f} KB", "≤ 150 KB", each <= 150_000)
    with pinned_server() as server:
        each = run(_memory_per_stream(server, Options(adapt=True), streams=30, seconds=150))
        what = "Memory a stream, after adapting to 100 utterances"
        yield Figure(what, f"{each / 1000:.0f} KB", "≤ 1,000 KB", each <= MB)


def startup() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as cache:
        first, *later = (_seconds_to_healthy({"NUMBA_CACHE_DIR": cache}) for _ in range(4))
    yield _timing("Server healthy, the first time", first, 15)
    yield _timing("Server healthy, later", statistics.median(later), 2)
    clip = cost_of("avq", "recognize", commands().clips[0].path, repeats=5)
    yield _timing("`avq recognize` on one clip", clip.wall, 1)
    for program in ("avq", "avq-serve", "avq-mic"):
        yield _timing(f"`{program} --help`", cost_of(program, "--help", repeats=5).wall, 0.3)


def _capacity(what: str, traffic: Traffic, target: int) -> Figure:
    best = None
    with pinned_server(ROOMY) as server:
        for result in Load(connect(server), traffic, TRIAL_SECONDS).search(target, MAX_LAG):
            print(
                f"  {result.streams} streams: {_lags(result)}; {len(result.failures)} failed, "
                f"{result.wrong_streams} wrong; generator {result.generator_load:.0%} busy",
                file=sys.stderr,
            )
            best = result if result.holds(MAX_LAG) else best
    measured = f"{best.streams:,} (lag {_lags(best)})" if best else "none"
    return Figure(what, measured, f"≥ {target:,}", bool(best and best.streams >= target))


def _lags(result: Result) -> str:
    median, high = (1000 * result.lag(fraction) for fraction in (0.5, 0.99))
    return f"p50 {median:.1f} ms, p99 {high:.1f} ms, {len(result.lags):,} words"


def _timing(what: str, seconds: float, target: float) -> Figure:
    return Figure(what, f"{seconds:.2f} s", f"≤ {target:g} s", seconds <= target)


@contextlib.contextmanager
def _bulk_work(server: Server) -> Iterator[None]:
    """Keep the server busy with 20-minute files, and with a stream sent as fast as it will read."""
    file, stop = io.BytesIO(), threading.Event()
    soundfile.write(file, commands().samples[: 1200 * RATE].clip(-1, 1), RATE, format="FLAC")
    second = (commands().samples[:RATE] * 32767).astype("<i2").tobytes()

    def send_files() -> None:
        while not stop.is_set():
            client.recognize_file(file.getvalue())

    def flood() -> None:
        list(client.recognize(iter(lambda: None if stop.is_set() else second, None)))

    with Client(server.address) as client, ThreadPoolExecutor() as threads:
        jobs = [threads.submit(send_files), threads.submit(flood)]
        try:
            yield
        finally:
            stop.set()
        for job in jobs:
            job.result()


async def _memory_per_stream(server: Server, options: Options, streams: int, seconds: int) -> float:
    """The growth of the process for each open stream, its connection included."""
    connection, traffic = connect(server), Traffic(commands_at(RATE), options=options)
    messages, before = traffic.excerpt(0, seconds), resident_bytes(server)
    async with contextlib.AsyncExitStack() as stack:
        callers = []
        for _ in range(streams):
            channel = await stack.enter_async_context(open_channel(connection))
            caller = Caller(channel, connection, traffic)
            await caller.open()
            stack.callback(asyncio.create_task(caller.listen()).cancel)
            callers.append(caller)
        for caller in callers:
            await caller.send(messages)
        while server.metric("avq_audio_seconds_total") < streams * seconds - 0.01:
            await asyncio.sleep(0.05)
        return (resident_bytes(server) - before) / streams


def _seconds_to_healthy(env: dict[str, str]) -> float:
    began = time.monotonic()
    with (
        pinned_server(env=env) as server,
        grpc.insecure_channel(server.address, connect(server).options) as channel,
    ):
        reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        if reply.status != reply.SERVING:
            raise SystemExit("the server announced itself before it was healthy")
        return time.monotonic() - began
