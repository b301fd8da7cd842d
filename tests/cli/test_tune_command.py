"""Sensitivities, by hand and by `avq tune`, and single takes."""

import numpy as np
import pytest

from avq.audio.files import read_audio
from avq.model.file import load_model
from commands import avq_command, heard, takes_of, word_folders
from speech import RATE, write_wav


@pytest.fixture
def model(corpora, tmp_path):
    for word in ("open", "close"):
        avq_command("enroll", word, *takes_of(corpora, word), "--model", tmp_path / "my.npz")
    return tmp_path / "my.npz"


def test_one_words_sensitivity_leaves_the_others_alone(corpora, model):
    later = takes_of(corpora, "open", [5]) + takes_of(corpora, "close", [5])
    assert heard(model, *later) == ["open", "close"]
    avq_command("enroll", "open", "--sensitivity", 1e-6, "--model", model)
    assert heard(model, *later) == ["close"]
    avq_command("enroll", "open", *takes_of(corpora, "open", [3]), "--model", model)
    assert "1e-06" in avq_command("enroll", "--list", "--model", model).out
    for wrong in (0, 1, "nan"):
        assert (
            "between 0 and 1"
            in avq_command("enroll", "open", "--sensitivity", wrong, "--model", model, status=1).err
        )


def test_a_wrong_take_is_listed_as_odd_and_can_be_removed(corpora, model):
    before = load_model(model).word("open")
    avq_command("enroll", "open", *takes_of(corpora, "rotate", [0]), "--model", model)
    rows = avq_command("enroll", "open", "--list", "--model", model).out.splitlines()[1:]
    assert ["unlike" in row for row in rows] == [False, False, False, True]
    assert (
        "no take 5"
        in avq_command("enroll", "open", "--remove-take", 5, "--model", model, status=1).err
    )
    avq_command("enroll", "open", "--remove-take", 4, "--model", model)
    after = load_model(model).word("open")
    assert (load_model(model).vocabulary, after.take_count) == (("open", "close"), 3)
    assert (after.templates[0] * before.templates[0]).sum(1).mean() > 0.98


def test_tune_silences_what_fired_and_keeps_the_other_word(corpora, model, tmp_path):
    folder = word_folders(tmp_path / "room", {"close": takes_of(corpora, "close", range(3, 8))})
    # A television that says "open".
    sounds = [np.pad(read_audio(path), RATE) for path in takes_of(corpora, "open", range(3, 6))]
    television = write_wav(folder / "_background_noise_" / "tv.wav", np.concatenate(sounds))
    assert heard(model, television) == ["open"] * 3

    outcome = avq_command("tune", folder, "--model", model, "--alarms-per-hour", 1)
    assert "0 false alarms" in outcome.out
    assert "alarms an hour" in outcome.out
    assert "could confirm" in outcome.err
    assert heard(model, television, *takes_of(corpora, "close", [8, 9])) == ["close"] * 2

    avq_command("tune", folder, "--model", model, "--alarms-per-hour", 1e6)
    assert heard(model, television) == ["open"] * 3


def test_tune_needs_something_that_should_stay_silent(corpora, model, tmp_path):
    folder, before = (
        word_folders(tmp_path / "room", {"open": takes_of(corpora, "open")}),
        model.read_bytes(),
    )
    assert (
        "_background_noise_"
        in avq_command("tune", folder, "--model", model, "--alarms-per-hour", 1, status=1).err
    )
    assert model.read_bytes() == before
