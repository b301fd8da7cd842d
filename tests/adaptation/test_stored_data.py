"""What must survive in a profile store, and what must not."""

import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import replace

import pytest
import redis

from avq.adaptation import profile_file
from avq.adaptation.profile_file import profile_bytes
from avq.enrollment.typed import typed_word
from avq.errors import LimitError, ModelError
from avq.recognition.recognizer import Recognizer
from avq.server.profiles import operations
from avq.server.profiles.store import Record
from avq.server.profiles.stores import open_store
from avq_client import Client, ClientError, Options
from avq_client.example import example_path
from commands import avq_command, takes_of
from processes import accepts_connections, free_port, running
from servers import running_server, wait_until
from voices import DIGITS, learn, said


def stored_text(folder):
    return b"".join(path.read_bytes() for path in folder.glob("profiles.db*"))


@pytest.mark.parametrize("workers", [1, 2])
def test_the_file_is_whole_after_a_stop_and_holds_nothing_that_was_removed(tmp_path, workers):
    with (
        running_server(f"--profiles={tmp_path}/profiles.db", f"--workers={workers}") as server,
        Client(server.address) as client,
    ):
        for profile, word in ("kept", "window"), ("kept", "zeppelin"), ("gone", "xylophone"):
            client.enroll_word(profile, word)
        assert b"xylophone" in stored_text(tmp_path)
        client.delete_profile("gone")
        assert b"xylophone" not in stored_text(tmp_path)
        client.remove_word("kept", "zeppelin")
        assert b"zeppelin" not in stored_text(tmp_path)
        client.enroll_word("last", "door")
    with closing(
        sqlite3.connect(shutil.copy(tmp_path / "profiles.db", tmp_path / "copy.db"))
    ) as copy:
        assert sorted(copy.execute("SELECT name FROM profiles")) == [("kept",), ("last",)]


@pytest.mark.parametrize("again", ["reset", "delete and enrol"])
def test_an_open_stream_cannot_write_old_learning_back(key, digits, corpora, again):
    with digits.stream(adapt=True, profile=operations.load(*key)) as stream:
        stream.correct(stream.feed(said(corpora, (0,)))[-1].start, "nine")
        if again == "reset":
            operations.reset(*key)
        else:
            operations.delete(*key)
            operations.enroll(*key, "window")
        operations.merge(*key, stream.take_learning())
    stored = operations.load(*key)
    assert (stored.utterances, len(stored.memory), stored.corrections) == (0, 0, ())


@pytest.mark.parametrize("words", [(), ("the quick brown fox jumps over",)])
def test_a_call_under_other_words_forgets_no_utterance(key, digits, corpora, words):
    store, model, *name = key
    operations.merge(
        *key, learn(digits, said(corpora, range(4)), operations.load(*key)).take_learning()
    )
    before = operations.load(*key).memory["time"]
    other = Recognizer(replace(model, words=tuple(typed_word(model, word) for word in words)))
    stream = learn(other, said(corpora, (5,)), operations.load(store, other.model, *name))
    operations.merge(store, other.model, *name, stream.take_learning())
    after = operations.load(*key).memory
    assert len(before) >= 3 * len(DIGITS)
    assert set(before) <= set(after["time"])
    assert after["weights"].sum() > len(DIGITS)


def test_the_oldest_learning_gives_way_in_a_full_profile(key, digits, corpora, monkeypatch):
    operations.enroll(*key, "window")
    monkeypatch.setattr(
        profile_file, "MAX_BYTES", len(profile_bytes(operations.load(*key))) + 60_000
    )
    stream = learn(digits, said(corpora, range(4)), operations.load(*key))
    operations.merge(*key, stream.take_learning())
    kept, heard = operations.load(*key).memory["time"], sorted(stream.profile.memory["time"])
    assert 0 < len(kept) < len(heard)
    assert sorted(kept) == heard[-len(kept) :]
    with pytest.raises(LimitError, match="remove a word"):
        operations.enroll(
            *key, "open", [path.read_bytes() for path in takes_of(corpora, "open", range(10))]
        )
    assert len(operations.load(*key).memory) == len(kept)


def test_a_damaged_profile_says_why_and_spares_the_list(key):
    store, model, owner, name = key
    good = store.read(owner, name)
    store.swap(owner, "bad data", None, Record(good.label, good.data[:500]))
    store.swap(owner, "bad label", None, Record("{not JSON", good.data))
    problems = {s.name: s.problem for s in operations.summaries(store, model, owner)}
    assert "damaged" in problems.pop("bad data")
    assert problems == {name: "", "bad label": ""}
    with pytest.raises(ModelError, match="damaged"):
        operations.load(store, model, owner, "bad data")


def test_a_refused_call_creates_no_profile(shared_server):
    with Client(shared_server.address) as client:
        with pytest.raises(ClientError, match="no word 'maybe'"):
            client.recognize_file(
                example_path().read_bytes(), Options(words=["maybe"], adapt=True, profile="never")
            )
        assert "never" not in [profile.name for profile in client.list_profiles()]


def test_the_keys_of_the_first_release_are_moved_whole(redis_url, owner, repository, digits):
    with closing(
        sqlite3.connect(f"file:{repository}/tests/formats/1/profiles.db?immutable=1", uri=True)
    ) as old:
        label, data = old.execute("SELECT label, data FROM profiles").fetchone()
    with redis.Redis.from_url(redis_url) as client, closing(open_store(redis_url)) as store:
        client.hset(f"avq:profile-labels:{owner}", "ana", label)
        # The second has lost its label to eviction.
        client.hset(f"avq:profile-data:{owner}", mapping={"ana": data, "ben": data})
        assert store.read(owner, "ana") == (label, data)
        summaries = operations.summaries(store, digits.model, owner)
        assert [(s.name, s.words) for s in summaries] == [
            (n, tuple(json.loads(label)["words"])) for n in ("ana", "ben")
        ]
        assert client.keys(f"avq:*:{owner}") == [f"avq:profiles:{owner}".encode()]


def test_profiles_work_in_a_redis_cluster(program, tmp_path, digits):
    port, address = free_port(), ["-h", "127.0.0.1", "-p"]
    options = (
        "--bind",
        "127.0.0.1",
        "--port",
        port,
        "--cluster-port",
        free_port(),
        "--dir",
        tmp_path,
    )
    with running(program("redis-server"), *options, "--cluster-enabled", "yes") as node:
        node.wait_until(lambda: accepts_connections(port), "it listened")
        command = [program("redis-cli"), *address, str(port), "cluster"]
        subprocess.run([*command, "addslotsrange", "0", "16383"], check=True, capture_output=True)
        wait_until(lambda: b"cluster_state:ok" in subprocess.check_output([*command, "info"]))
        with closing(open_store(f"redis://127.0.0.1:{port}")) as store:
            operations.enroll(store, digits.model, "ann", "me", "window")
            assert operations.summaries(store, digits.model, "ann")[0].words == ("window",)
            operations.delete(store, digits.model, "ann", "me")
            assert store.names("ann") == []


@pytest.mark.parametrize("action", ["backup", "export"])
def test_a_profile_is_enrolled_saved_and_restored_by_commands(
    shared_server, corpora, tmp_path, action
):
    def profiles(*arguments, status=0):
        return avq_command("profiles", *arguments, "--server", shared_server.address, status=status)

    def heard(name):
        with Client(shared_server.address) as client:
            takes = (path.read_bytes() for path in takes_of(corpora, "open", [5, 6]))
            return [
                (w.word, round(w.confidence, 2))
                for t in takes
                for w in client.recognize_file(t, Options(profile=name))
            ]

    profiles("enroll", action, "افتح", *takes_of(corpora, "open"))
    profiles("enroll", action, "window", "--text")
    before = heard(action)
    assert [word for word, _ in before] == ["افتح"] * 2
    profiles(action, action, "-o", tmp_path / "saved")
    assert "exists" in profiles("import", action, tmp_path / "saved", status=1).err
    profiles("delete", action)
    profiles("import", action, tmp_path / "saved")
    assert heard(action) == before
    (record,) = [r for r in profiles("list", "--json").records if r["name"] == action]
    assert record["words"] == ["افتح", "window"]
    assert "neither" in profiles("import", "other", example_path(), status=1).err
