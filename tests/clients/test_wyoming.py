"""The Wyoming service, called with that library's client the way Home Assistant calls it."""

import asyncio
import contextlib
import json
import socket
import subprocess
import time
import unicodedata

import numpy as np
import pytest
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncClient
from wyoming.error import Error
from wyoming.event import read_event, write_event
from wyoming.info import Describe, Info
from wyoming.ping import Ping, Pong
from wyoming.wake import Detect, Detection, NotDetected
from zeroconf.asyncio import AsyncServiceBrowser, AsyncZeroconf

import avq
from avq.audio.files import read_audio
from avq.server.wyoming.bridge import MAX_CONNECTIONS
from avq.server.wyoming.discovery import SERVICE_TYPE, announced
from processes import SCRIPTS, free_port
from servers import AVQ_SERVE, PATIENCE_SECONDS, running_server
from speech import RATE, first_order, in_one_breath, pcm, say

CHUNK_BYTES = 2048
CLOCK_START = 70_000  # A satellite's timestamps need not start at 0.


@pytest.fixture(scope="module")
def server():
    port = free_port()
    with running_server(f"--wyoming=tcp://127.0.0.1:{port}") as running:
        running.wyoming_port = port
        yield running


@pytest.fixture
def uri(server):
    return f"tcp://127.0.0.1:{server.wyoming_port}"


def audio(samples, rate=RATE, width=2):
    data = pcm(samples)
    yield AudioStart(rate, width, 1)
    for at in range(0, len(data), CHUNK_BYTES):
        timestamp = CLOCK_START + 1000 * at // (2 * rate)
        yield AudioChunk(rate, width, 1, data[at : at + CHUNK_BYTES], timestamp)


def exchange(uri, messages, *reply_kinds):
    """Send everything, read one reply of each kind, and hang up."""

    async def talk():
        replies = []
        async with asyncio.timeout(PATIENCE_SECONDS), AsyncClient.from_uri(uri) as client:
            for message in messages:
                await client.write_event(message.event())
            for kind in reply_kinds:
                event = await client.read_event()
                assert event and kind.is_type(event.type), event
                replies.append(kind.from_event(event))
        return replies

    return asyncio.run(talk())


def test_the_description_has_languages_and_each_word(uri):
    info, pong = exchange(uri, [Describe(), Ping("still there?")], Info, Pong)
    assert info.asr[0].installed and {"en", "de", "ar"} <= set(info.asr[0].models[0].languages)
    assert tuple(model.name for model in info.wake[0].models) == avq.load().vocabulary
    assert pong.text == "still there?"


def test_transcripts_one_after_another_and_an_empty_one_for_other_speech(server, uri, corpora):
    sentence = read_audio(min((corpora / "speech-en" / "dev" / "librispeech").glob("*.opus")))
    messages = []
    for samples in [say(corpora, "left"), sentence, say(corpora, "yes", "stop"), np.zeros(0)]:
        messages += [Transcribe(language="en"), *audio(samples), AudioStop()]
    before = server.metric("avq_words_total")
    replies = exchange(uri, messages, *[Transcript] * 4)
    assert [reply.text for reply in replies] == ["left", "", "yes stop", ""]
    assert server.metric("avq_words_total") == before + 3


def test_only_the_wake_word_asked_for_and_no_audio_stop(server, uri, corpora):
    errors = server.metric("avq_errors_total")
    samples = say(corpora, "yes", "stop", "left")
    (detection,) = exchange(uri, [Detect(["stop"]), *audio(samples)], Detection)
    assert detection.name == "stop"
    seconds = (detection.timestamp - CLOCK_START) / 1000
    assert len(say(corpora, "yes")) / RATE < seconds < len(say(corpora, "yes", "stop")) / RATE
    server.wait_for_metric("avq_active_streams", 0)
    assert server.metric("avq_errors_total") == errors


@pytest.mark.parametrize("sent_again", [0, 1.5], ids=["no buffer", "buffer"])
def test_a_command_straight_after_the_wake_word_arrives_whole_and_alone(uri, corpora, sent_again):
    """As Home Assistant does it: what the detector was sent never reaches the transcriber."""
    time.sleep(1.1)  # An earlier test's wake word may still wait for its command.
    heard = []
    for command in ("left", "right", "yes", "down", "go"):
        samples = in_one_breath(corpora, "stop", command)
        with avq.load().stream(mode="spot", words=("stop",)) as stream:
            ends = range(320, len(samples), 320)
            sent = next(end for end in ends if stream.feed(samples[end - 320 : end])) + 640
        exchange(uri, [Detect(["stop"]), *audio(samples[:sent])], Detection)
        rest = samples[max(sent - round(sent_again * RATE), 0) :]
        heard += exchange(uri, [Transcribe(), *audio(rest), AudioStop()], Transcript)
    assert [reply.text for reply in heard] == ["left", "right", "yes", "down", "go"]


def test_with_a_grammar_the_transcript_is_the_sentence(corpora):
    port, (order, slots) = free_port(), first_order(corpora)
    arguments = f"--wyoming=tcp://127.0.0.1:{port}", f"--grammar={corpora}/orders-en/coffee.yaml"
    with running_server(*arguments, "--workers=2"):
        messages = [Transcribe(), *audio(read_audio(order)), AudioStop()]
        (reply,) = exchange(f"tcp://127.0.0.1:{port}", messages, Transcript)
    assert all(value in reply.text for value in slots.values())


def test_any_wake_word_and_none(uri, corpora):
    messages = [Detect(), *audio(say(corpora, "yes")), AudioStop()]
    messages += [Detect(["stop"]), *audio(say(corpora, "yes")), AudioStop()]
    assert exchange(uri, messages, Detection, NotDetected)[0].name == "yes"


def test_an_enrolled_wake_word_over_a_unix_socket_keeps_the_callers_spelling(
    corpora, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)  # A socket's path must be short.
    *takes, fresh = sorted((corpora / "commands-ar" / "dev" / "five").iterdir())[:4]
    subprocess.run([SCRIPTS / "avq", "enroll", "fünf", *takes, "--model=own.npz"], check=True)
    asked = unicodedata.normalize("NFD", "fünf")
    messages = [Detect([asked]), *audio(read_audio(fresh)), AudioStop()]
    with running_server("--wyoming=unix://socket", model="own.npz"):
        assert exchange("unix:socket", messages, Detection)[0].name == asked


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        ([Detect(["okay nabu"]), *audio(np.zeros(10 * RATE))], "okay nabu"),
        ([Detect("stop"), *audio(np.zeros(RATE))], "list"),
        (list(audio(np.zeros(RATE), width=4)), "16-bit"),
        (list(audio(np.zeros(RATE), rate=100)), "100"),
        ([AudioStart(RATE, 2, 1), AudioChunk(8000, 2, 1, bytes(2))], "changed"),
    ],
)
def test_a_wrong_request_gets_an_error_that_names_the_cause(uri, messages, cause):
    (error,) = exchange(uri, messages, Error)
    assert cause in error.text and error.code == "INVALID_ARGUMENT"


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("GET / HTTP/1.1", "INVALID_ARGUMENT"),
        ("[]", "INVALID_ARGUMENT"),
        (json.dumps({"type": "audio-start", "data": 3}), "INVALID_ARGUMENT"),
        (json.dumps({"type": "audio-chunk", "payload_length": 2**40}), "RESOURCE_EXHAUSTED"),
    ],
)
def test_what_is_not_a_sound_message_is_refused(server, line, code):
    address = ("127.0.0.1", server.wyoming_port)
    with socket.create_connection(address, PATIENCE_SECONDS) as connection:
        connection.sendall(line.encode() + b"\n")
        with connection.makefile("rb") as replies:
            assert Error.from_event(read_event(replies)).code == code
    assert "Traceback" not in server.log()


def test_workers_share_the_port_and_a_stop_ends_a_wake_stream_in_good_order(corpora):
    port = free_port()
    with (
        running_server(f"--wyoming=tcp://127.0.0.1:{port}", "--workers=2") as server,
        socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS) as connection,
        connection.makefile("rwb") as wire,
    ):
        for message in [Detect(["stop"]), *audio(say(corpora, "stop"))]:
            write_event(message.event(), wire)
        server.wait_for_metric("avq_active_streams", 1)
        server.process.terminate()
        assert Detection.from_event(read_event(wire)).name == "stop"
        assert Error.from_event(read_event(wire)).code == "UNAVAILABLE"
        assert server.process.wait(PATIENCE_SECONDS) == 0
        assert "Traceback" not in server.log()


def test_listening_beyond_loopback_is_refused():
    command = [AVQ_SERVE, "--port=0", "--metrics-port=0", f"--wyoming=tcp://0.0.0.0:{free_port()}"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert result.returncode == 1 and "--insecure" in result.stderr


@pytest.mark.parametrize("message", [Ping("\ud800"), Detect(["\ud800"])], ids=["ping", "detect"])
def test_a_lone_surrogate_is_refused(server, message):
    event = message.event()
    with socket.create_connection(("127.0.0.1", server.wyoming_port), PATIENCE_SECONDS) as caller:
        caller.sendall(json.dumps({"type": event.type, "data": event.data}).encode() + b"\n")
        assert read_event(caller.makefile("rb")).data["code"] == "INVALID_ARGUMENT"


def test_wake_words_are_their_own_list(corpora):
    uri = f"tcp://127.0.0.1:{free_port()}"
    with running_server(f"--wyoming={uri}", "--wake-words=stop, go"):
        (info,) = exchange(uri, [Describe()], Info)
        assert [model.name for model in info.wake[0].models] == ["stop", "go"]
        speech = [*audio(say(corpora, "yes", "go")), AudioStop()]
        assert exchange(uri, [Detect(), *speech], Detection)[0].name == "go"
        assert exchange(uri, [Transcribe(), *speech], Transcript)[0].text == "yes go"
    command = [AVQ_SERVE, "--port=0", f"--wyoming={uri}", "--wake-words=hey"]
    assert "'hey'" in subprocess.run(command, capture_output=True, text=True).stderr


def test_a_listener_is_discovered():
    async def discover():
        names = asyncio.Queue()
        async with (
            asyncio.timeout(PATIENCE_SECONDS),
            announced("127.0.0.1", 10_300),
            AsyncZeroconf(interfaces=["127.0.0.1"]) as zeroconf,
            AsyncServiceBrowser(
                zeroconf.zeroconf, SERVICE_TYPE, [lambda name, **_: names.put_nowait(name)]
            ),
        ):
            return await zeroconf.async_get_service_info(SERVICE_TYPE, await names.get())

    info = asyncio.run(discover())
    assert (info.parsed_addresses(), info.port) == (["127.0.0.1"], 10_300)


def test_one_connection_past_the_limit_is_closed(server):
    address = ("127.0.0.1", server.wyoming_port)

    def answers(caller):
        with contextlib.suppress(ConnectionError):
            caller.sendall(b'{"type": "ping"}\n')
            return bool(caller.recv(100))

    with contextlib.ExitStack() as stack:
        callers = (
            stack.enter_context(socket.create_connection(address, PATIENCE_SECONDS))
            for _ in range(MAX_CONNECTIONS + 1)
        )
        *admitted, last = map(answers, callers)
    assert admitted[0] and not last
