"""Profiles through a real server: who reaches them, and when learning is saved."""

import asyncio
import os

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
    words,
)

import avq
from avq.audio.files import read_audio
from avq.recognition.options import Options
from avq.server.core import learning
from avq.server.core.engine import Engine
from avq.server.core.metrics import Metrics, Row
from avq.server.core.settings import Settings
from avq.server.errors import UnavailableError
from avq.server.profiles import operations
from avq.server.profiles.side_process import SideProcess
from avq.server.profiles.stores import open_store
from avq_client.v1 import profiles_pb2
from avq_client.v1 import recognizer_pb2 as wire
from avq_client.v1.profiles_pb2_grpc import ProfilesStub
from credentials import TOKENS, make_credentials
from servers import PATIENCE_SECONDS, running_server
from speech import RATE, pcm, say

ANN, BOB = ([("authorization", f"Bearer {token}")] for token in TOKENS.values())


def ask(channel, method, metadata=None, **fields):
    request = getattr(profiles_pb2, f"{method}Request")(**fields)
    return getattr(ProfilesStub(channel), method)(request, PATIENCE_SECONDS, metadata)


def learned(channel, metadata=None):
    """How many utterances each of the caller's profiles has learned from."""
    listed = ask(channel, "ListProfiles", metadata).profiles
    return {profile.name: profile.utterances for profile in listed}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    tokens = make_credentials(tmp_path_factory.mktemp("secrets")).tokens
    with running_server("--tokens", tokens, "--log-level=debug") as server:
        yield server
    assert server.process.returncode == 0


@pytest.fixture
def channel(server):
    with connect(server) as channel:
        yield channel
        for name in learned(channel, ANN):
            ask(channel, "DeleteProfile", ANN, profile=name)
    assert server.metric("avq_errors_total", code="INTERNAL") == 0, server.log()


@pytest.fixture(scope="module")
def speech(corpora):
    return audio(pcm(say(corpora, "yes", "left", "stop")))


def test_learning_is_kept_only_when_asked_and_named(server, channel, speech):
    updates = server.metric("avq_adaptation_updates_total")
    recognize(channel, config(adapt=True), *speech, metadata=ANN)
    assert learned(channel, ANN) == {}
    with fails(Code.NOT_FOUND, "küche"):
        recognize(channel, config(profile="küche"), metadata=ANN)

    recognize(channel, config(adapt=True, profile="küche"), *speech, metadata=ANN)
    count = learned(channel, ANN)["küche"]
    assert count > 0
    assert server.metric("avq_adaptation_updates_total") >= updates + 2 * count
    assert server.metric("avq_profile_drift_ratio_count") >= 2
    recognize(channel, config(profile="küche"), *speech, metadata=ANN)
    assert learned(channel, ANN) == {"küche": count}

    ask(channel, "ResetProfile", ANN, profile="küche")
    assert learned(channel, ANN) == {"küche": 0}
    assert "küche" not in str(server.records()) + server.exposition()


def test_a_token_reaches_only_its_own_profiles(channel, speech):
    recognize(channel, config(adapt=True, profile="hall"), *speech, metadata=ANN)
    before = learned(channel, ANN)
    assert learned(channel, BOB) == {}
    for method in ("ResetProfile", "DeleteProfile", "ExportProfile"):
        with fails(Code.NOT_FOUND):
            ask(channel, method, BOB, profile="hall")
    with fails(Code.NOT_FOUND):
        get_model(channel, BOB, profile="hall")
    with fails(Code.UNAUTHENTICATED):
        learned(channel)

    recognize(channel, config(adapt=True, profile="hall"), *speech, metadata=BOB)
    ask(channel, "DeleteProfile", BOB, profile="hall")
    assert learned(channel, ANN) == before


def test_words_of_a_profile(channel, corpora, tmp_path):
    paths = sorted((corpora / "commands-ar" / "dev" / "zero").iterdir())[:3]
    takes = [path.read_bytes() for path in paths]
    ask(channel, "EnrollWord", ANN, profile="hall", word="صفر", takes=takes)
    ask(channel, "EnrollWord", ANN, profile="hall", word="lights on")
    shipped = list(get_model(channel, ANN).vocabulary)
    assert get_model(channel, ANN, profile="hall").vocabulary == [*shipped, "صفر", "lights on"]

    said = audio(b"".join(pcm(read_audio(path)) + bytes(RATE) for path in paths))
    assert "صفر" in words(recognize(channel, config(profile="hall"), *said, metadata=ANN))
    assert "صفر" not in words(recognize(channel, config(), *said, metadata=ANN))

    ask(channel, "RemoveWord", ANN, profile="hall", word="lights on")
    (tmp_path / "hall.npz").write_bytes(ask(channel, "ExportProfile", ANN, profile="hall").model)
    assert avq.load(tmp_path / "hall.npz").vocabulary == (*shipped, "صفر")
    with fails(Code.INVALID_ARGUMENT, "take 2"):
        ask(channel, "EnrollWord", ANN, profile="hall", word="x", takes=[takes[0], b"no audio"])


def test_corrections(channel, corpora):
    go = say(corpora, "go")
    ask(channel, "CorrectProfile", ANN, profile="by file", word="go", audio=file_bytes(go))
    assert learned(channel, ANN) == {"by file": 1}

    def confidence_after(profile, corrections):
        with OpenStream(channel, config(adapt=True, profile=profile), ANN) as stream:
            stream.send(*audio(pcm(go)))
            correction = wire.Correction(start=stream.next_event().word.start, word="no")
            stream.send(*[wire.RecognizeRequest(correction=correction)] * corrections)
            stream.finish()
        options = config(profile=profile, rejections=True, sensitivity=0)
        (event,) = recognize(channel, options, *audio(pcm(go)), metadata=ANN)
        return {each.word: each.confidence for each in event.rejection.candidates}.get("no", 0)

    assert confidence_after("told", 1) > confidence_after("not told", 0)
    with fails(Code.INVALID_ARGUMENT, "adapt"):
        correction = wire.RecognizeRequest(correction=wire.Correction(word="go"))
        recognize(channel, config(), correction, metadata=ANN)


def test_learning_outlives_sigterm_and_a_kill(tmp_path, speech):
    store, first = f"--profiles={tmp_path}/profiles.sqlite", config(adapt=True, profile="hall")
    with (
        running_server(store) as server,
        connect(server) as channel,
        OpenStream(channel, first) as stream,
    ):
        stream.send(*speech)
        assert [stream.next_event().word.word for _ in range(3)] == ["yes", "left", "stop"]
        server.process.terminate()
        assert server.process.wait(PATIENCE_SECONDS) == 0

    with running_server(store) as server, connect(server) as channel:
        before = learned(channel)["hall"]
        assert before > 0
        with OpenStream(channel, first) as stream:
            stream.send(*speech)
            server.wait_for_metric("avq_profile_saves_total", 1, result="ok")
            server.process.kill()
            server.process.wait()
    (summary,) = operations.summaries(open_store(store.partition("=")[2]), avq.load().model, "")
    assert summary.utterances > before


def test_learning_waits_for_a_store_that_is_down(tmp_path, corpora, monkeypatch):
    def down(*_):
        raise UnavailableError("the store is down")

    async def test():
        engine = Engine(
            avq.load(), {}, Settings(profiles=f"{tmp_path}/db"), metrics := Metrics(Row())
        )
        store = engine.profiles.store
        async with engine.open(a_call(), RATE, Options(adapt=True), profile="hall") as session:
            monkeypatch.setattr(store, "read", down)
            await session.feed(pcm(say(corpora, "yes", "left", "stop")))
        monkeypatch.undo()
        await engine.stop()
        (summary,) = operations.summaries(store, engine.model, "")
        assert summary.utterances == 3
        assert min(metrics.profile_saves.cells) >= 1  # Both a failure and a success.

    monkeypatch.setattr(learning, "SAVE_SECONDS", 0.1)
    asyncio.run(test())


def test_the_side_process_is_replaced_if_it_dies():
    async def test():
        side = SideProcess()
        with pytest.raises(UnavailableError):
            await side.run("", os._exit, 1)
        assert await side.run("", os.getppid) == os.getpid()

    asyncio.run(test())
