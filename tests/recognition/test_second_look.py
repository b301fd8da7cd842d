"""The second look: what it gains, and that everything works without its network."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import avq
from avq.audio.files import read_audio
from avq.enrollment.takes import TakeFinder
from avq.model.file import load_model, save_model
from avq.model.whisper_file import whisper_path
from avq.model.words import to_levels, to_powers
from avq.recognition.recognizer import Recognizer
from avq_client import Client
from avq_client.example import EXAMPLE_WORDS, example_path
from commands import avq_command, heard, takes_of
from servers import running_server

RATE = 16000
pytestmark = pytest.mark.usefixtures("second_look")


@pytest.fixture
def no_network(monkeypatch, tmp_path):
    """Returns the path of the real one."""
    real = whisper_path()
    monkeypatch.setenv("AVQ_DATA", str(tmp_path / "data"))
    return real


def always_in_doubt():
    model = load_model()
    return Recognizer(replace(model, second_look=replace(model.second_look, safe=1000.0)))


@given(st.sampled_from(["isolated", "spot"]), st.integers(100, 9000))
def test_reviewed_events_do_not_depend_on_the_cuts(mode, size):
    recognizer, audio = always_in_doubt(), read_audio(example_path())[: 3 * RATE - 5000]
    stream = recognizer.stream(mode=mode, rejections=True)
    events = [e for at in range(0, len(audio), size) for e in stream.feed(audio[at : at + size])]
    whole = recognizer.recognize(audio, RATE, mode=mode, rejections=True)
    assert events + stream.finish() == whole
    assert whole != avq.load(second_look=False).recognize(audio, RATE, mode=mode, rejections=True)


def test_a_stored_take_is_heard_again_as_it_was(corpora):
    finder = TakeFinder(load_model())
    take = finder.take(read_audio(takes_of(corpora, "open")[0]))
    np.testing.assert_array_equal(to_levels(to_powers(take.levels)), take.levels)
    assert (finder.restore(take.stored).vectors * take.vectors).sum(1).min() > 0.98


def test_without_the_network_commands_work_and_name_the_fix_once(no_network):
    outcome = avq_command("recognize", "--json", example_path(), example_path())
    assert [record["word"] for record in outcome.records] == [*EXAMPLE_WORDS] * 2
    assert outcome.err.count("`avq download`") == len(outcome.err.splitlines()) == 1
    assert avq_command("recognize", "--no-second-look", example_path()).err == ""
    assert not avq_command("inspect", "--json").records[0]["second_look"]


@pytest.mark.parametrize("case", ["on", "missing", "refused"])
def test_the_server_says_whether_it_has_the_second_look(tmp_path, case):
    folder = tmp_path if case == "missing" else whisper_path().parent
    options = ["--no-second-look"] * (case == "refused")
    with (
        running_server(*options, env={"AVQ_DATA": folder}) as server,
        Client(server.address) as client,
    ):
        assert client.get_model().second_look == (case == "on")
        assert server.metric("avq_second_look_workers") == (case == "on")
        assert server.log().count("avq download") == (case == "missing")
        assert len(client.recognize_file(example_path().read_bytes())) == len(EXAMPLE_WORDS)


def test_a_word_enrolled_without_it_gains_it_from_its_stored_takes(corpora, no_network, tmp_path):
    early, late, later = (
        tmp_path / "early.npz",
        tmp_path / "late.npz",
        takes_of(corpora, "open", [5, 6]),
    )
    avq_command("enroll", "open", *takes_of(corpora, "open"), "--model", early)
    assert load_model(early).word("open").second_look is None
    assert heard(early, *later) == ["open"] * 2

    whisper_path().parent.mkdir()
    shutil.copy(no_network, whisper_path())
    avq_command("enroll", "open", *takes_of(corpora, "open"), "--model", late)
    gained, fresh = (avq.load(path).model.word("open").second_look for path in (early, late))
    assert (gained.templates[0] * fresh.templates[0]).sum(1).mean() > 0.98
    assert gained.thresholds == pytest.approx(fresh.thresholds, abs=0.01)
    avq_command("upgrade", early)
    assert load_model(early).word("open").second_look


def test_words_are_rebuilt_from_their_band_powers_on_another_encoder(corpora, repository, tmp_path):
    save_model(
        replace(load_model(repository / "tests/formats/1/words.npz"), words=()),
        model := tmp_path / "m.npz",
    )
    for word in ("open", "close"):
        avq_command("enroll", word, *takes_of(corpora, word), "--model", model)
        avq_command("enroll", word, *takes_of(corpora, word), "--model", tmp_path / "fresh.npz")
    avq_command("enroll", "open", "--sensitivity", 0.6, "--model", model)
    assert avq_command("upgrade", model).err == ""
    word = load_model(model).word("open")
    assert (word.sensitivity, word.take_count, bool(word.second_look)) == (0.6, 3, True)
    later = [path for w in ("open", "close", "five") for path in takes_of(corpora, w, range(3, 7))]
    assert (
        heard(model, *later)
        == heard(tmp_path / "fresh.npz", *later)
        == ["open"] * 4 + ["close"] * 4
    )


def test_download_refuses_a_file_with_another_hash_and_leaves_nothing(no_network, tmp_path):
    assert "model.safetensors" in avq_command("download", tmp_path, status=1).err
    (tmp_path / "model.safetensors").write_bytes(b"not the weights")
    assert "SHA-256" in avq_command("download", tmp_path, status=1).err
    assert not whisper_path().exists()


def test_a_damaged_network_is_named(no_network):
    whisper_path().parent.mkdir()
    whisper_path().write_bytes(no_network.read_bytes()[:100_000])
    with pytest.raises(avq.ModelError, match="run `avq download` again"):
        always_in_doubt().recognize(read_audio(example_path()), RATE)
