"""One caller against the others: quotas, memory, cancelled work, and who did what."""

import asyncio
import contextlib
import os
import re
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
from grpc_calls import (
    Code,
    OpenStream,
    a_call,
    audio,
    config,
    connect,
    fails,
    file_bytes,
    get_model,
    recognize,
    recognize_file,
    words,
)

from avq.enrollment.words import fit_words
from avq.model.file import load_model
from avq.server.core import admission
from avq.server.core.admission import MAX_REQUESTS, MAX_UPLOAD_BYTES, UPLOAD_MEMORY, Admission
from avq.server.core.format_checker import MAX_COLLECTING, FormatChecker
from avq.server.core.metrics import MAX_NAMED_OWNERS, Metrics, Row
from avq.server.core.settings import Settings
from avq.server.errors import IdleError
from avq.server.profiles import operations
from avq.server.profiles.side_process import SideProcess
from avq_client import Client
from avq_client.v1 import recognizer_pb2 as wire
from avq_client.v1.profiles_pb2 import EnrollWordRequest
from avq_client.v1.profiles_pb2_grpc import ProfilesStub
from avq_client.v1.recognizer_pb2_grpc import RecognizerStub
from commands import takes_of
from credentials import TOKENS, make_credentials
from processes import SCRIPTS, running
from servers import PATIENCE_SECONDS, running_server, wait_until
from speech import RATE, pcm, say
from voices import learn, said

ANN, BOB = ([("authorization", f"Bearer {TOKENS[owner]}")] for owner in ("ann", "bob"))
FILE_METHOD = "/avq.v1.Recognizer/RecognizeFile"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    tokens = make_credentials(tmp_path_factory.mktemp("owners")).tokens
    arguments = f"--tokens={tokens}", "--max-streams=10", "--access-log"
    with running_server(*arguments) as server:
        yield server


@pytest.fixture
def channel(server):
    with connect(server) as channel:
        yield channel
    server.wait_for_metric("avq_active_streams", 0)


def silent_upload(channel, stack, metadata=None):
    """A call of RecognizeFile whose request never comes."""
    release = threading.Event()
    call = channel.stream_unary(FILE_METHOD).future(iter(release.wait, True), metadata=metadata)
    stack.callback(release.set)
    stack.callback(call.cancel)
    return call


def test_one_owner_cannot_take_every_stream(server, channel):
    with contextlib.ExitStack() as stack:
        for _ in range(8):
            stack.enter_context(OpenStream(channel, metadata=ANN))
        with fails(Code.RESOURCE_EXHAUSTED, "quota"):
            recognize(channel, config(), metadata=ANN)
        assert recognize(channel, config(), metadata=BOB) == []
    assert server.metric("avq_owner_refusals_total", owner="ann") == 1
    assert server.metric("avq_owner_refusals_total", owner="bob") == 0


def test_one_owner_cannot_take_every_call_or_all_memory_for_uploads(channel):
    request = wire.RecognizeFileRequest(audio=file_bytes(np.zeros(RATE)))
    with contextlib.ExitStack() as stack:
        calls = [silent_upload(channel, stack, ANN) for _ in range(MAX_REQUESTS)]
        refused = wait_until(lambda: [call for call in calls if call.done()])
        assert "quota" in refused[0].details()
        assert RecognizerStub(channel).RecognizeFile(request, PATIENCE_SECONDS, BOB).seconds == 1


def test_the_access_log_and_the_metrics_say_who_did_what_but_no_words(server, channel, corpora):
    speech = say(corpora, "left")
    before = server.metric("avq_audio_seconds_total")
    with OpenStream(channel, metadata=BOB) as stream:
        stream.send(*audio(pcm(speech)))
        assert words(stream.finish()) == ["left"]
    with pytest.raises(grpc.RpcError) as refusal:
        get_model(channel, [("authorization", "Bearer not-a-token-of-this-server")])

    def line(call):
        request_id = dict(call.trailing_metadata())["x-request-id"]
        (record,) = [record for record in server.records() if record.get("id") == request_id]
        return record["owner"], record["method"], record["status"], record["audio_seconds"]

    seconds = pytest.approx(len(speech) / RATE, abs=0.001)
    assert line(stream.call) == ("bob", "Recognize", "OK", seconds)
    assert line(refusal.value) == ("", "GetModel", "UNAUTHENTICATED", 0)
    assert not re.search("left|not-a-token|0123456789abcdef", server.log())
    assert server.metric("avq_owner_audio_seconds_total", owner="bob") - before == seconds
    assert {sample.labels.get("owner", "") for sample in server.samples()} <= {"", *TOKENS}


def test_only_so_many_streams_keep_audio_for_the_format_check():
    formats = FormatChecker(load_model())
    excerpts = [formats.excerpt(RATE) for _ in range(MAX_COLLECTING + 1)]
    assert [excerpt.collecting for excerpt in excerpts] == [True] * MAX_COLLECTING + [False]
    del excerpts[0]
    assert formats.excerpt(RATE).collecting


def test_owners_past_the_table_share_one_label():
    metrics = Metrics(Row())
    for owner in ["", *map(str, range(MAX_NAMED_OWNERS + 1))]:
        metrics.usage(owner).calls.add()
    usages = Metrics(metrics.row).usages()
    assert (len(usages), usages[""].calls.cells[0]) == (MAX_NAMED_OWNERS, 3)


def test_vast_first_messages_are_refused_and_hold_nothing(channel):
    padding = b"\x7a\xe8\xff\xff\x1f" + bytes(2**26 - 24)  # A field that no release knows.
    first = config().SerializeToString() + padding
    for _ in range(8):
        with fails(Code.RESOURCE_EXHAUSTED, "limit"):
            method = channel.stream_stream("/avq.v1.Recognizer/Recognize")
            list(method(iter([first]), PATIENCE_SECONDS, ANN))
    assert recognize(channel, config(), metadata=ANN) == []


def test_large_requests_at_once_stay_within_the_memory_budget():
    def peak_bytes():
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) << 10

    # Many channels make it large, and yet quick to hear.
    wav = file_bytes(np.zeros((60 * 2**20 // 64, 32), np.int16), 96_000)
    request = wire.RecognizeFileRequest(audio=wav).SerializeToString()
    with running_server() as server, connect(server) as channel:
        before, method = peak_bytes(), channel.unary_unary(FILE_METHOD)
        with ThreadPoolExecutor(12) as pool:
            assert all(pool.map(lambda _: method(request, PATIENCE_SECONDS), range(12)))
        print(f"the peak rose by {(peak_bytes() - before) >> 20} MiB")
        assert peak_bytes() - before < UPLOAD_MEMORY
        with fails(Code.RESOURCE_EXHAUSTED):
            recognize_file(channel, bytes(MAX_UPLOAD_BYTES))
        assert not any("id" in record for record in server.records())  # No access log unasked.


def test_a_stalled_upload_gives_way_only_when_another_waits(monkeypatch):
    monkeypatch.setattr(admission, "SLOW_UPLOAD_SECONDS", 0.01)
    gate = Admission(Settings(), Metrics(Row()))

    async def upload(seconds):
        async with gate.upload(a_call(), lambda: asyncio.sleep(seconds, b"audio")) as received:
            return received

    async def test():
        assert await upload(0.1) == [b"audio"]
        stalled = [asyncio.create_task(upload(PATIENCE_SECONDS)) for _ in range(8)]
        await asyncio.sleep(0)
        assert await upload(0) == [b"audio"]
        for task in stalled:
            task.cancel()
        first, *_ = await asyncio.gather(*stalled, return_exceptions=True)
        assert isinstance(first, IdleError)

    asyncio.run(test())


def test_long_work_stops_when_its_caller_leaves_and_owners_take_turns():
    async def test():
        side, order = SideProcess(), []

        async def job(owner):
            await side.run(owner, os.getpid)
            order.append(owner)

        pid = await side.run("ann", os.getpid)
        endless = asyncio.create_task(side.run("ann", time.sleep, 10 * PATIENCE_SECONDS))
        jobs = [asyncio.create_task(job(owner)) for owner in ("ann", "ann", "bob")]
        await asyncio.sleep(0.1)
        endless.cancel()
        await asyncio.gather(*jobs)
        assert order == ["bob", "ann", "ann"]
        wait_until(lambda: not Path(f"/proc/{pid}").exists(), "the process to end")

    asyncio.run(asyncio.wait_for(test(), PATIENCE_SECONDS))


def test_abandoned_enrolments_store_nothing_and_hold_up_neither_others_nor_a_stop(corpora):
    take = file_bytes(np.pad(say(corpora, "left"), (0, 58 * RATE)), kind="FLAC")
    request = EnrollWordRequest(profile="gone", word="open", takes=[take] * 50)
    with running_server() as server, connect(server) as channel, Client(server.address) as client:
        client.enroll_word("stays", "open")  # Starts the side process.
        calls = [ProfilesStub(channel).EnrollWord.future(request) for _ in range(2)]
        time.sleep(0.2)  # So that the first is usually under way.
        assert all(call.cancel() for call in calls)
        client.enroll_word("stays", "close")
        assert [profile.name for profile in client.list_profiles()] == ["stays"]
        server.process.terminate()
        assert server.process.wait(PATIENCE_SECONDS) == 0
        assert "Traceback" not in server.log()


def test_an_enrolment_succeeds_though_a_file_adapts_its_profile_during_every_fit(
    key, digits, corpora, monkeypatch
):
    def fit_while_a_file_adapts(*arguments):
        stream = learn(digits, said(corpora, range(1)), operations.load(*key))
        operations.merge(*key, stream.take_learning())
        return fit_words(*arguments)

    monkeypatch.setattr(operations, "fit_words", fit_while_a_file_adapts)
    operations.enroll(*key, "open", [path.read_bytes() for path in takes_of(corpora, "open")])
    profile = operations.load(*key)
    assert [word.name for word in profile.words] == ["open"] and profile.utterances


# The real options, with a hundredth of their times.
HASTY = """
import sys
from avq.cli.serve import main
from avq.server.process.worker import _GRPC_OPTIONS as options
options.update({name: value // 100 for name, value in options.items() if name.endswith("_ms")})
sys.exit(main(sys.argv[2:]))
"""


def test_a_frozen_client_is_let_go_by_our_timeouts_and_not_grpcs():
    launcher = sys.executable, "-c", HASTY
    with running_server("--idle-seconds=30", launcher=launcher) as server:
        command = SCRIPTS / "avq-mic", f"--server={server.address}", "--file=-"
        reading, writing = os.pipe()
        with open(reading) as source, open(writing, "wb", 0) as pipe:  # noqa: PTH123, SIM117
            with running(*command, stdin=source) as mic:
                pipe.write(bytes(RATE))
                server.wait_for_metric("avq_audio_seconds_total", 0.5)
                mic.process.send_signal(signal.SIGSTOP)
                server.wait_for_metric("avq_active_streams", 0)
        assert server.metric("avq_errors_total", code="DEADLINE_EXCEEDED") == 0
