import numpy as np
import pytest
import soundfile

from avq.model.file import load_model
from commands import avq_command, heard, takes_of, word_folders
from speech import RATE, clear_take, say, write_wav

WORDS = ("open", "close", "rotate")


@pytest.fixture
def folder(corpora, tmp_path):
    return word_folders(tmp_path / "words", {word: takes_of(corpora, word) for word in WORDS})


@pytest.fixture
def labelled(corpora, tmp_path):
    """For the shipped model: three right clips, one mislabelled, one empty, two other words."""
    said = {"yes/1": "yes", "yes/2": "yes", "stop/1": "stop", "stop/2": "left", "$x^$/1": "go"}
    for name, word in said.items():
        write_wav(tmp_path / "test" / f"{name}.wav", clear_take(corpora, word))
    for name in ("yes/3", "_unknown_/1", "_silence_/1"):
        write_wav(tmp_path / "test" / f"{name}.wav", np.zeros(RATE))
    return tmp_path / "test"


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--method", "median"],
        ["--method", "random"],
        ["--features", "bands"],
        ["--features", "cepstrum"],
    ],
    ids=" ".join,
)
def test_a_trained_model_knows_new_takes_of_its_words(corpora, folder, tmp_path, options):
    model = tmp_path / "model.npz"
    assert "3 words from 9 takes" in avq_command("train", folder, "-o", model, *options).out
    assert load_model(model).vocabulary == tuple(sorted(WORDS))
    new = word_folders(tmp_path / "new", {w: takes_of(corpora, w, range(3, 7)) for w in WORDS})
    (result,) = avq_command("evaluate", new, "--model", model, "--json").records
    assert result["counts"]["top1_error"] == [0, 12]
    assert result["unknown_accepted"] is None


def test_training_is_repeatable(folder, tmp_path):
    for name in ("a.npz", "b.npz"):
        avq_command("train", folder, "-o", tmp_path / name)
    assert load_model(tmp_path / "a.npz").identity == load_model(tmp_path / "b.npz").identity


@pytest.mark.parametrize("method", ["lvq", "median"])
def test_counter_examples_are_not_words(corpora, folder, tmp_path, method):
    word_folders(folder, {"_unknown_": takes_of(corpora, "options")})
    write_wav(
        folder / "_background_noise_" / "hiss.wav", np.random.default_rng(0).normal(0, 0.01, RATE)
    )
    assert avq_command("train", folder, "-o", tmp_path / "model.npz", "--method", method).err == ""
    assert load_model(tmp_path / "model.npz").vocabulary == tuple(sorted(WORDS))
    assert heard(tmp_path / "model.npz", *takes_of(corpora, "options", [9])) == []


def test_a_word_with_no_usable_take_is_named(folder, tmp_path):
    write_wav(folder / "hush" / "1.wav", np.zeros(RATE))
    assert "'hush' is left out" in avq_command("train", folder, "-o", tmp_path / "model.npz").err
    write_wav(tmp_path / "quiet" / "hush" / "1.wav", np.zeros(RATE))
    before = (tmp_path / "model.npz").read_bytes()
    avq_command("train", tmp_path / "quiet", "-o", tmp_path / "model.npz", status=1)
    assert (tmp_path / "model.npz").read_bytes() == before


@pytest.mark.parametrize(("output", "message"), [("no/m.npz", "does not exist"), (".", "a folder")])
def test_a_bad_destination_is_refused_before_the_work(tmp_path, output, message):
    assert message in avq_command("train", "unread", "-o", tmp_path / output, status=1).err


def test_evaluate_counts_by_the_definitions(labelled):
    outcome = avq_command("evaluate", labelled, "--json")
    (result,) = outcome.records
    assert (result["top1_error"], result["correct"], result["unknown_accepted"]) == (0.4, 0.6, 0.5)
    assert result["words"]["stop"]["counts"] == {"top1_error": [1, 2], "correct": [1, 2]}
    assert result["noise"] == {"events": 0, "seconds": 1}
    worst = [clip["file"].removeprefix(f"{labelled}/") for clip in result["worst"]]
    assert (set(worst[:2]), worst[2:]) == ({"stop/2.wav", "$x^$/1.wav"}, ["yes/3.wav"])
    assert "counted as other words: $x^$" in outcome.err


def test_evaluate_names_a_bad_file_and_measures_the_rest(labelled):
    (labelled / "yes" / "4.m4a").write_bytes(b"\0\0\0\x18ftypM4A " + bytes(100))
    outcome = avq_command("evaluate", labelled, status=1)
    assert "ffmpeg -i" in outcome.err
    assert "60.0% (3/5)" in outcome.out
    assert "left (1)" in outcome.out


def test_evaluate_keeps_to_a_testing_list(labelled):
    (labelled / "testing_list.txt").write_text("yes/1.wav\nstop/2.wav\n")
    assert avq_command("evaluate", labelled, "--json").records[0]["counts"]["correct"] == [1, 2]


def test_plots_show_names_as_they_are(corpora, tmp_path):
    name, model = "$x^$ 開く", tmp_path / "model.npz"
    folder = word_folders(tmp_path / "words", {name: takes_of(corpora, "open")})
    avq_command("train", folder, "-o", model)
    avq_command("evaluate", folder, "--model", model, "--plot", tmp_path / "a.svg")
    assert f">{name}<" in (tmp_path / "a.svg").read_text()
    take = takes_of(corpora, "open")[0]
    avq_command("inspect", model, "--audio", take, "--plot", tmp_path / "b.svg")
    assert f"accepted: {name}" in (tmp_path / "b.svg").read_text()
    assert f">{name}: its best path" in (tmp_path / "b.svg").read_text()
    assert ".png" in avq_command("evaluate", folder, "--plot", "a.doc", status=1).err


def test_inspect_describes_a_model():
    (description,) = avq_command("inspect", "--json").records
    assert (len(description["words"]), len(description["phonemes"])) == (10, 40)
    assert description["identity"] in avq_command("inspect").out


def test_inspect_shows_what_was_rejected_and_how_nearly(corpora, tmp_path):
    path = write_wav(tmp_path / "a.wav", say(corpora, "left", "stop"))
    found = avq_command("inspect", "--audio", path, "--sensitivity", 0, "--json").records
    assert [(u["verdict"], next(iter(u["candidates"]))) for u in found] == [
        ("rejected", "left"),
        ("rejected", "stop"),
    ]
    assert found[1]["phonemes"][-3:] == ["T", "AA", "P"]


def test_inspect_draws_even_a_moment_of_silence(tmp_path):
    path = write_wav(tmp_path / "a.wav", np.zeros(50))
    outcome = avq_command("inspect", "--audio", path, "--plot", tmp_path / "a.svg", "--word", "go")
    assert "No speech" in outcome.out
    assert "go: the recording is too short" in (tmp_path / "a.svg").read_text()


def test_inspect_works_on_a_model_of_cepstra_and_plays_its_templates(corpora, folder, tmp_path):
    avq_command("train", folder, "-o", tmp_path / "model.npz", "--features", "cepstrum")
    avq_command("inspect", tmp_path / "model.npz", "--word", "open", "--wav", tmp_path / "a.wav")
    assert 0.2 < soundfile.info(tmp_path / "a.wav").duration < 1.2
    recording = ["inspect", tmp_path / "model.npz", "--audio", *takes_of(corpora, "open", [0])]
    assert "accepted  open" in avq_command(*recording).out
    assert "cannot draw" in avq_command(*recording, "--plot", tmp_path / "a.png", status=1).err
