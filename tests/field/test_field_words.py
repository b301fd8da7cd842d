"""Users' own words, as they really name, record and file them."""

import unicodedata

import numpy as np
import pytest
import soundfile
import soxr

import avq
from avq.audio.files import read_audio
from avq.enrollment.takes import TakeFinder
from avq.model.file import load_model
from commands import avq_command, heard, takes_of, word_folders
from speech import RATE

NAMES = {"fünf": "five", "dreißig": "three", "開く": "open", "lights on": "enable"}


def save(path, source, rate, subtype=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, soxr.resample(read_audio(source), RATE, rate), rate, subtype)
    return path


def test_takes_at_44_khz_are_heard_at_16_khz_and_over_a_telephone(corpora, tmp_path):
    words, model = list(NAMES.values()), tmp_path / "model.npz"
    for word in words:
        takes = [save(tmp_path / f"{t.stem}.wav", t, 44100) for t in takes_of(corpora, word)]
        avq_command("enroll", word, *takes, "--model", model)
    for word in words:
        later = takes_of(corpora, word, range(3, 7))
        calls = [save(tmp_path / f"{take.stem}.wav", take, 8000, "ULAW") for take in later]
        assert heard(model, *later) == heard(model, *calls) == [word] * 4


def test_tree_is_rejected_when_three_is_enrolled(corpora, tmp_path):
    others = corpora / "commands-en" / "train" / "_unknown_"
    threes, trees = (sorted(others.glob(f"*_{word}.opus")) for word in ("three", "tree"))
    avq_command("enroll", "three", *threes[:5], "--model", tmp_path / "model.npz")
    assert len(heard(tmp_path / "model.npz", *threes[5:])) >= 0.7 * len(threes[5:]) > 0
    assert len(heard(tmp_path / "model.npz", *trees)) <= 0.2 * len(trees)


def test_words_that_sound_alike_are_named_in_a_warning(corpora, tmp_path):
    takes = {"write": takes_of(corpora, "right"), "right": takes_of(corpora, "right", [3, 4, 5])}
    folder = word_folders(tmp_path / "words", takes | {"open": takes_of(corpora, "open")})
    (warning,) = avq_command("train", folder, "-o", tmp_path / "model.npz").err.splitlines()
    assert "'right' and 'write' sound alike" in warning

    enroll = ["enroll", "--model", tmp_path / "model.npz"]
    assert avq_command(*enroll, "close", *takes_of(corpora, "close")).err == ""
    again = avq_command(*enroll, "start", *takes_of(corpora, "open", [3, 4, 5]))
    assert "'open' and 'start' sound alike" in again.err


@pytest.mark.parametrize("command", ["train", "enroll"])
def test_names_come_back_unchanged(corpora, tmp_path, command):
    model = tmp_path / "model.npz"
    # As macOS stores them.
    takes = {unicodedata.normalize("NFD", n): takes_of(corpora, word) for n, word in NAMES.items()}
    folder = word_folders(tmp_path / "words", takes)
    if command == "train":
        avq_command("train", folder, "-o", model)
    else:
        for name, paths in takes.items():
            avq_command("enroll", name, *paths, "--model", model)

    later = [takes_of(corpora, word, [5])[0] for word in NAMES.values()]
    assert heard(model, *later) == list(NAMES)
    assert [avq.load(model).recognize(read_audio(p), RATE)[0].word for p in later] == list(NAMES)
    for arguments in (
        ["recognize", "--model", model, *later],
        ["evaluate", "--model", model, folder],
        ["evaluate", "--model", model, folder, "--json"],
        ["enroll", "--model", model, "--list"],
        ["inspect", model],
    ):
        output = avq_command(*arguments).out
        assert all(name in output for name in NAMES), arguments


def test_a_corrupt_flac_among_300_clips_is_named_and_training_goes_on(corpora, tmp_path):
    digits = (corpora / "digits-8k" / "dev").iterdir()
    folder = word_folders(tmp_path / "words", {d.name: d.glob("jackson_*") for d in digits})
    corrupt = folder / "six" / "jackson_nohash_7.flac"
    corrupt.write_bytes(corrupt.read_bytes()[:1500])
    outcome = avq_command("train", folder, "-o", tmp_path / "model.npz")
    (warning,) = [line for line in outcome.err.splitlines() if str(corrupt) in line]
    assert "damaged or cut short" in warning
    assert sum(word.take_count for word in load_model(tmp_path / "model.npz").words) == 299


def test_a_phrase_is_spotted_inside_running_speech_only_when_asked(corpora, tmp_path):
    clips = sorted((corpora / "phrases-en" / "dev" / "view glass").iterdir())
    avq_command("enroll", "view glass", *clips[:5], "--model", tmp_path / "model.npz")
    recognizer = avq.load(tmp_path / "model.npz")
    talk = read_audio(min((corpora / "speech-en/dev/arctic").glob("*.opus")))[RATE // 2 : RATE]
    spotted = isolated = 0
    for clip in clips[5:15]:
        samples = read_audio(clip)
        take = TakeFinder(recognizer.model).take(samples)
        phrase = samples[round(take.start * RATE) : round(take.end * RATE)]
        sentence = np.concatenate([talk, phrase * (talk.std() / phrase.std()), talk])
        spotted += len(recognizer.recognize(sentence, RATE, mode="spot"))
        isolated += len(recognizer.recognize(sentence, RATE))
    assert spotted >= 8
    assert isolated == 0
