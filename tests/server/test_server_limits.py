"""Callers that are too many, too slow or too fast."""

import asyncio
import contextlib
import itertools
import socket
import time

import grpc
import numpy as np
import pytest
import uvloop
from grpc_calls import (
    SERVING,
    Code,
    OpenStream,
    a_call,
    audio,
    config,
    connect,
    fails,
    file_bytes,
    health,
    recognize,
    recognize_file,
    words,
)

import avq
from avq.errors import LimitError
from avq.recognition.options import Options
from avq.server.core.engine import Engine
from avq.server.core.metrics import Metrics, Row
from avq.server.core.overload import OVERLOAD_DELAY_SECONDS, OVERLOAD_STREAMS
from avq.server.core.settings import Settings
from avq.server.process import event_loop
from avq_client.v1.recognizer_pb2_grpc import RecognizerStub
from servers import PATIENCE_SECONDS, running_server, wait_until
from speech import RATE, clear_take, pcm, say


@pytest.fixture(scope="module")
def small_server():
    with running_server("--max-streams=3") as server:
        yield server


def test_one_stream_more_than_the_limit(small_server, corpora):
    with connect(small_server) as channel, contextlib.ExitStack() as stack:
        streams = [stack.enter_context(OpenStream(channel)) for _ in range(3)]
        with fails(Code.RESOURCE_EXHAUSTED, "--max-streams"):
            recognize(channel, config())
        with fails(Code.RESOURCE_EXHAUSTED, "--max-streams"):
            recognize_file(channel, file_bytes(np.zeros(RATE)))
        assert health(channel) == SERVING
        assert small_server.metric("avq_active_streams") == 3
        for stream in streams:
            stream.send(*audio(pcm(say(corpora, "up"))))
            assert words(stream.finish()) == ["up"]
        assert recognize(channel, config()) == []
    small_server.wait_for_metric("avq_active_streams", 0)


def test_cancelled_calls_give_their_places_back(small_server, corpora):
    speech = pcm(say(corpora, "up"))
    with connect(small_server) as channel:
        for count in range(10):
            with OpenStream(channel, config(phonemes=True)) as stream:
                stream.send(*audio(speech * count, 2**20))
            small_server.wait_for_metric("avq_active_streams", 0)
    assert {record["level"] for record in small_server.records()} == {"info"}


def test_a_flood_that_never_reads_is_held_back(small_server, corpora):
    (second,) = audio(bytes(RATE), RATE)
    sent = itertools.count()
    flood = itertools.chain([config(8000, phonemes=True)], (second for _ in sent))
    # A small window, so that the events fill it after minutes of audio and not hours.
    narrow = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1024)]
    before = small_server.metric("avq_audio_seconds_total")
    with connect(small_server, options=narrow) as stuck, connect(small_server) as channel:
        call = RecognizerStub(stuck).Recognize(flood, PATIENCE_SECONDS)
        totals = []

        def stalled():
            totals.append(small_server.metric("avq_audio_seconds_total") - before)
            return totals[-1] > 0 and totals[-20:] == totals[-1:] * 20

        wait_until(stalled)
        assert (next(sent) - totals[-1]) * RATE < 2**20  # What the server holds of it, unheard.
        assert words(recognize(channel, config(), *audio(pcm(say(corpora, "up"))))) == ["up"]
        call.cancel()
    small_server.wait_for_metric("avq_active_streams", 0)


def test_idle_callers_are_let_go(corpora):
    narrow = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1024)]
    speech = audio(pcm(clear_take(corpora, "down")), 2**20)
    with running_server("--idle-seconds=1.5") as server, connect(server, options=narrow) as channel:
        flood = itertools.chain([config(phonemes=True)], itertools.cycle(speech))
        never_reads = RecognizerStub(channel).Recognize(flood, PATIENCE_SECONDS)
        with OpenStream(channel) as silent:
            silent.send(*speech)
            assert silent.next_event().word.word == "down"  # No pause followed, yet it comes.
            with fails(Code.DEADLINE_EXCEEDED, "no audio came"):
                silent.next_event()
        server.wait_for_metric("avq_errors_total", 2, code="DEADLINE_EXCEEDED")
        assert server.metric("avq_active_streams") == 0
        never_reads.cancel()


def test_a_burst_of_grpc_events_leaves_no_wake_ups_behind(tmp_path, monkeypatch):
    watched, add_reader = [], uvloop.Loop.add_reader

    def spy(loop, source, *rest):
        watched.append(source)
        add_reader(loop, source, *rest)

    async def test():
        async with grpc.aio.insecure_channel(f"unix:{tmp_path}/nobody") as channel:
            calls = [channel.unary_unary("/none/None")(b"") for _ in range(200)]
            await asyncio.gather(*calls, return_exceptions=True)
            (wake_ups,) = watched
            with contextlib.suppress(BlockingIOError):
                assert len(wake_ups.recv(4096, socket.MSG_PEEK)) < 10

    monkeypatch.setattr(uvloop.Loop, "add_reader", spy)
    event_loop.run(test())


def run_on_an_engine(test):
    async def run():
        await test(Engine(avq.load(), {}, Settings(), Metrics(Row())))

    asyncio.run(asyncio.wait_for(run(), PATIENCE_SECONDS))


@pytest.mark.parametrize("live", [True, False], ids=["floods", "files"])
def test_a_live_chunk_overtakes_bulk_audio(live):
    async def test(engine):
        bulk = []

        async def send_ten_seconds():
            async with engine.open(a_call(), RATE, Options(), live=live) as session:
                bulk.append(session.stream)
                await session.feed(bytes(20 * RATE))

        async with asyncio.TaskGroup() as tasks, engine.open(a_call(), RATE, Options()) as session:
            for _ in range(40):
                tasks.create_task(send_ten_seconds())
            while len(bulk) < 40:
                await asyncio.sleep(0)
            await session.feed(bytes(3200))
            assert sum(stream.seconds for stream in bulk) < 200
        assert sum(stream.seconds for stream in bulk) == 400

    run_on_an_engine(test)


def test_overload_refuses_new_streams_until_it_passes():
    async def test(engine):
        async def admits():
            try:
                async with engine.open(a_call(), RATE, Options()):
                    return True
            except LimitError as error:
                assert "overloaded" in str(error)
                return False

        watching = asyncio.create_task(engine.watch())
        async with contextlib.AsyncExitStack() as stack:
            for _ in range(OVERLOAD_STREAMS):
                session = await stack.enter_async_context(engine.open(a_call(), RATE, Options()))
            while await admits():
                time.sleep(4 * OVERLOAD_DELAY_SECONDS)  # Turns as long as too many streams make.
                await asyncio.sleep(0)
            assert await session.feed(bytes(3200)) == []
            while not await admits():
                await asyncio.sleep(0.01)
        watching.cancel()

    run_on_an_engine(test)


@pytest.mark.parametrize(
    "options",
    [
        {"words": ["a" + "\u0301\u0316" * 25_000]},
        {"profile": "a" + "\u0301\u0316" * 25_000},
        {"words": ["yes"] * 2001},
    ],
    ids=["marks in a word", "marks in a profile", "many words"],
)
def test_vast_names_and_lists_are_refused(shared_server, options):
    with connect(shared_server) as channel, fails(Code.RESOURCE_EXHAUSTED, "at most"):
        recognize(channel, config(**options))
