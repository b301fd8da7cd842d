"""Profiles in real SQLite and in a real Redis, and what callers can do to them."""

import io
import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import avq
from avq.adaptation import profile_file
from avq.adaptation.profile_file import profile_bytes, read_profile
from avq.errors import AudioError, LimitError, ModelError, OptionError
from avq.model.file import load_model
from avq.server.errors import NotFoundError, UnavailableError
from avq.server.profiles import operations, redis_store, sqlite_store
from avq.server.profiles.stores import open_store
from avq_client import Client, Options
from commands import avq_command, takes_of
from processes import free_port
from speech import pcm, say, write_wav
from voices import DIGITS, RATE, learn, misses, said


def test_a_stored_profile_hears_as_the_stream_did(key, digits, corpora):
    stream = learn(digits, said(corpora, range(5)), operations.load(*key))
    operations.merge(*key, stream.take_learning())
    assert stream.take_learning() is None
    restarted = pickle.loads(pickle.dumps(key[0]))
    loaded, samples = operations.load(restarted, *key[1:]), said(corpora, range(5, 7))
    restarted.close()
    options = {"rejections": True, "phonemes": True}
    assert digits.recognize(samples, RATE, profile=loaded, **options) == digits.recognize(
        samples, RATE, profile=stream.profile, **options
    )


def test_two_streams_on_one_profile_both_count(key, digits, corpora):
    halves = DIGITS[::2], DIGITS[1::2]
    streams = [
        learn(digits, said(corpora, range(8), words=w), operations.load(*key)) for w in halves
    ]
    for stream in streams:
        operations.merge(*key, stream.take_learning())
    merged = operations.load(*key)
    assert merged.utterances == sum(stream.profile.utterances for stream in streams)
    assert merged.shifts.frames == sum(stream.profile.shifts.frames for stream in streams)
    for words, stream in zip(halves, streams, strict=True):
        assert set(stream.profile.memory["time"]) <= set(merged.memory["time"])
        alone = misses(digits, corpora, stream.profile, words=words)
        assert misses(digits, corpora, merged, words=words) <= alone + 3


def test_writers_at_once_lose_nothing(key, digits, corpora):
    learnings = [learn(digits, said(corpora, (take,))).take_learning() for take in range(8)]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda learning: operations.merge(*key, learning), learnings))
    assert len(operations.load(*key).memory) == sum(each.utterances for each in learnings)


def test_learning_that_could_not_be_saved_joins_the_next(key, digits, corpora):
    with digits.stream(adapt=True, profile=operations.load(*key)) as stream:
        start = stream.feed(said(corpora, (0,)))[-1].start
        stream.correct(start, "nine")
        earlier = stream.take_learning()
        stream.feed(said(corpora, (1,)))
        operations.merge(*key, earlier + stream.take_learning())
    stored = operations.load(*key)
    assert len(stored.memory) == stored.utterances == stream.profile.utterances
    assert [correction.word for correction in stored.corrections] == ["nine"]


def test_an_open_stream_undoes_no_reset_enrolment_or_deletion(key, digits, corpora):
    with digits.stream(adapt=True, profile=operations.load(*key)) as stream:
        stream.feed(said(corpora, (0,)))
        operations.merge(*key, stream.take_learning())
        operations.enroll(*key, "hello")
        operations.reset(*key)
        stream.feed(said(corpora, (1,)))
        learning = stream.take_learning()
    operations.merge(*key, learning)
    stored = operations.load(*key)
    assert len(stored.memory) == stored.utterances == learning.utterances
    assert stored.vocabulary(digits.model) == (*DIGITS, "hello")
    operations.delete(*key)
    with pytest.raises(NotFoundError):
        operations.merge(*key, learning)


def test_own_words_belong_to_one_profile(key, digits, corpora, tmp_path):
    store, model, owner, _ = key
    takes = [path.read_bytes() for path in takes_of(corpora, "open", range(4))]
    operations.enroll(*key, "افتح", takes[:3])
    operations.enroll(*key, "fünf", phonemes=["F", "UH", "N", "F"])
    samples = soundfile.read(io.BytesIO(takes[3]), dtype="float32")[0]

    def heard(profile):
        return [event.word for event in digits.recognize(samples, RATE, profile=profile)]

    assert heard(operations.load(*key)) == ["افتح"]
    assert "افتح" not in heard(operations.load(store, model, owner, "you", create=True))
    (tmp_path / "own.npz").write_bytes(operations.export(*key))
    assert load_model(tmp_path / "own.npz").vocabulary == (*DIGITS, "افتح", "fünf")
    operations.remove_word(*key, "افتح")
    assert "افتح" not in heard(operations.load(*key))
    with pytest.raises(NotFoundError):
        operations.remove_word(*key, "one")


def test_bad_enrolments_change_nothing(key, tmp_path):
    before = key[0].read(*key[2:])
    silence = write_wav(tmp_path / "silence.wav", np.zeros(RATE)).read_bytes()
    long = write_wav(tmp_path / "long.flac", np.zeros(61 * RATE)).read_bytes()
    for error, message, arguments in [
        (AudioError, "take 1: .*silent", ("open", [silence])),
        (AudioError, "take 1", ("open", [b"no audio"])),
        (LimitError, "longer than 60 s", ("open", [long])),
        (LimitError, "at most 50 takes", ("open", [silence] * 51)),
        (OptionError, "cannot be read as English", ("灯",)),
        (OptionError, "not both", ("open", [silence], ["OW"])),
    ]:
        with pytest.raises(error, match=message):
            operations.enroll(*key, *arguments)
    assert key[0].read(*key[2:]) == before


def test_a_profile_of_another_encoder_is_set_aside_and_kept(key):
    store, model, owner, name = key
    before = store.read(owner, name)
    other = replace(model, encoder=replace(model.encoder, lookahead=model.encoder.lookahead + 1))
    for operation in (operations.load, operations.reset, operations.export):
        with pytest.raises(ModelError, match="set aside"):
            operation(store, other, owner, name)
    assert "set aside" in operations.summaries(store, other, owner)[0].problem
    assert store.read(owner, name) == before
    assert operations.summaries(store, model, owner)[0].problem == ""


def test_a_newer_format_is_set_aside(key, monkeypatch):
    monkeypatch.setattr(profile_file, "FORMAT_VERSION", 0)
    with pytest.raises(ModelError, match="until avq is upgraded"):
        operations.load(*key)


def test_names_stay_text_and_owners_stay_apart(store, digits, owner):
    names = ["'; DROP TABLE profiles; --", "*", "../x", "a:b", "開く"]
    for name in names:
        operations.load(store, digits.model, owner, name, create=True)
    operations.load(store, digits.model, f"{owner}:a", "b", create=True)
    assert [s.name for s in operations.summaries(store, digits.model, owner)] == sorted(names)
    with pytest.raises(NotFoundError):
        operations.delete(store, digits.model, f"{owner}:a", "*")
    for name, error in ((" ", OptionError), ("a\0b", OptionError), ("x" * 201, LimitError)):
        with pytest.raises(error):
            operations.load(store, digits.model, owner, name, create=True)


def test_profiles_are_bounded_in_number(key, monkeypatch):
    store, model, owner, _ = key
    for module in (sqlite_store, redis_store):
        monkeypatch.setattr(module, "MAX_PROFILES", 1)
    with pytest.raises(LimitError, match="profiles"):
        operations.load(store, model, owner, "another", create=True)
    operations.reset(*key)
    assert list(store.names(owner)) == ["me"]


@pytest.fixture(scope="module")
def stored_bytes(digits, corpora):
    return profile_bytes(learn(digits, said(corpora, (0,))).profile)


def test_a_profile_holds_no_pickle(stored_bytes):
    with np.load(io.BytesIO(stored_bytes), allow_pickle=False) as arrays:
        assert all(arrays[name].dtype.kind in "iuf" for name in arrays)
        assert json.loads(arrays["manifest"].tobytes())["format"] == 2
        assert arrays["memory_vectors"].shape[0] == len(arrays["memory_time"]) > 0


@given(st.data())
def test_damaged_bytes_are_refused_or_harmless(digits, stored_bytes, data):
    place = data.draw(st.integers(0, len(stored_bytes) - 1))
    damaged = stored_bytes[:place] + data.draw(st.binary(max_size=3)) + stored_bytes[place + 1 :]
    try:
        profile = read_profile(damaged)
    except ModelError:
        return
    assert profile_bytes(profile) == stored_bytes


def test_a_store_that_is_down_says_so_and_hides_its_password(tmp_path, caplog):
    (tmp_path / "file").write_text("not a folder")
    for url in (f"redis://:hunter2@127.0.0.1:{free_port()}", f"{tmp_path}/file/p.db"):
        with pytest.raises(UnavailableError) as raised:
            open_store(url).names("")
        assert "hunter2" not in str(raised.value) + caplog.text
    with pytest.raises(OptionError) as raised:
        open_store("postgres://me:hunter2@127.0.0.1/profiles")
    assert "hunter2" not in str(raised.value)


def test_the_default_store_needs_no_set_up_and_is_private(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    store = open_store(None)
    assert not list(tmp_path.iterdir())
    assert store.names("") == []
    store.close()
    assert (tmp_path / "avq" / "profiles.db").stat().st_mode & 0o077 == 0


def test_a_hundred_kills_during_writes_leave_every_file_whole(stored_bytes, redis_url, tmp_path):
    (tmp_path / "first.profile").write_bytes(stored_bytes)
    script = Path(__file__).with_name("killed_writers.py")
    result = subprocess.run(
        [sys.executable, script, tmp_path, redis_url], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == {"sqlite": 100, "redis": 100, "model": 100}


def test_the_profiles_command(shared_server, corpora, tmp_path):
    name, server = "[bold]café", ("--server", shared_server.address)
    with Client(shared_server.address) as client:
        list(
            client.recognize(
                [pcm(say(corpora, "yes", "no"))], options=Options(adapt=True, profile=name)
            )
        )

    def utterances():
        records = avq_command("profiles", "list", "--json", *server).records
        return [record["utterances"] for record in records if record["name"] == name]

    (heard,) = utterances()
    assert heard >= 2
    assert name in avq_command("profiles", "list", *server).out
    avq_command(
        "profiles",
        "correct",
        name,
        "go",
        write_wav(tmp_path / "go.wav", say(corpora, "go")),
        *server,
    )
    assert utterances() == [heard + 1]
    avq_command("profiles", "export", name, "-o", tmp_path / "own.npz", *server)
    assert avq.load(tmp_path / "own.npz").model.identity != avq.load().model.identity
    avq_command("profiles", "reset", name, *server)
    assert utterances() == [0]
    avq_command("profiles", "delete", name, *server)
    assert "no profile" in avq_command("profiles", "delete", name, *server, status=1).err
