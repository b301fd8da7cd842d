"""Models and profiles that earlier releases stored open whole, and hear what they heard then."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

import avq
from avq.audio.files import read_audio
from avq.model.file import load_model, save_model
from avq_client import Client, Options
from commands import avq_command
from servers import running_server

FOLDER = Path(__file__).with_name("1")
FROZEN = json.loads((FOLDER / "events.json").read_text())
SPEECH = FOLDER / "speech.flac"


def assert_frozen(words, name):
    assert [word.word for word in words] == [event[0] for event in FROZEN[name]]
    for word, (_, *numbers) in zip(words, FROZEN[name], strict=True):
        assert [word.start, word.end, word.confidence] == pytest.approx(numbers, abs=0.005)


def assert_same_words_and_times(words, name):
    """Under another encoder confidences move, and it may hear words that were missed."""
    for frozen, start, end, _ in FROZEN[name]:
        (word,) = [word for word in words if word.start < end and start < word.end]
        assert word.word == frozen
        assert [word.start, word.end] == pytest.approx([start, end], abs=0.15)


def hear(model, **options):
    return avq.load(model).recognize(read_audio(SPEECH), 16000, **options)


@pytest.fixture
def copy(tmp_path):
    return lambda name: Path(shutil.copy(FOLDER / name, tmp_path))


@contextmanager
def serving(store, model=None):
    with (
        running_server(f"--profiles={store}", model=model) as server,
        Client(server.address) as client,
    ):
        yield client


def hear_as_ana(client):
    return client.recognize_file(SPEECH.read_bytes(), Options(profile="ana"))


@pytest.mark.parametrize("mode", ["isolated", "spot"])
def test_a_model_gives_its_frozen_events_also_once_saved_again(tmp_path, mode):
    assert_frozen(hear(FOLDER / "words.npz", mode=mode), mode)
    save_model(load_model(FOLDER / "words.npz"), tmp_path / "again.npz")
    assert hear(tmp_path / "again.npz", mode=mode) == hear(FOLDER / "words.npz", mode=mode)


def test_a_paper_model_gives_its_frozen_events():
    assert_frozen(hear(FOLDER / "paper.npz"), "paper")


@pytest.mark.parametrize(("name", "events"), [("words.npz", "isolated"), ("paper.npz", "paper")])
def test_a_model_keeps_its_events_when_a_word_is_enrolled(corpora, copy, name, events):
    takes = sorted((corpora / "commands-ar/dev/rotate").iterdir())
    avq_command("enroll", "دوران", *takes[:3], "--model", model := copy(name))
    assert_frozen(hear(model), events)
    assert [word.word for word in avq.load(model).recognize(read_audio(takes[0]), 16000)] == [
        "دوران"
    ]


def test_a_typed_word_is_made_as_it_was(copy):
    model = copy("words.npz")
    avq_command("enroll", "lights on", "--text", "--replace", "--model", model)
    assert_frozen(hear(model), "isolated")


def test_a_profile_gives_its_frozen_events_also_once_written_again(copy):
    with serving(copy("profiles.db"), FOLDER / "words.npz") as client:
        assert_frozen(hear_as_ana(client), "profile")
        client.enroll_word("ana", "umbrella")
        client.remove_word("ana", "umbrella")
        assert_same_words_and_times(hear_as_ana(client), "profile")
        (profile,) = client.list_profiles()
    assert (profile.words, profile.utterances) == (
        ["kitchen", "good morning"],
        FROZEN["utterances"],
    )


def test_an_upgraded_model_hears_its_words_and_keeps_the_old_file(copy):
    model = copy("words.npz")
    outcome = avq_command("upgrade", model)
    assert "'open sesame', 'window': no band powers" in outcome.err
    assert load_model(model).encoder.identity == load_model().encoder.identity
    assert load_model(model).vocabulary == load_model(FOLDER / "words.npz").vocabulary
    assert_same_words_and_times(hear(model), "isolated")
    (backup,) = set(model.parent.iterdir()) - {model}
    assert backup.read_bytes() == (FOLDER / "words.npz").read_bytes()
    assert "up to date" in avq_command("upgrade", model).out


def test_a_profile_keeps_its_words_and_learning_under_another_encoder_and_back(copy):
    avq_command("upgrade", model := copy("words.npz"))
    assert load_model(model).encoder.identity != load_model(FOLDER / "words.npz").encoder.identity
    store = copy("profiles.db")
    with serving(store, model) as client:
        (profile,) = client.list_profiles()
        assert (profile.problem, profile.utterances) == ("", FROZEN["utterances"])
        assert_same_words_and_times(hear_as_ana(client), "profile")
        # Only the corrections make "nah" a "no".
        assert "no" not in [word.word for word in client.recognize_file(SPEECH.read_bytes())]
        client.enroll_word("ana", "umbrella")  # Stores it under the new encoder.
        assert_same_words_and_times(hear_as_ana(client), "profile")
    with serving(store, FOLDER / "words.npz") as client:
        assert {"kitchen", "good morning", "no"} <= {word.word for word in hear_as_ana(client)}
