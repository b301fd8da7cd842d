"""`avq codebook` and `avq cluster` on real speech."""

import shutil

import numpy as np
import pytest
import soundfile
from praat import textgrid

from avq.audio.files import read_audio
from avq.datasets.labels import read_ctm
from avq.enrollment import codebook_frames
from avq.enrollment.codebook import RULES, fit_phoneme_codebook
from avq.enrollment.codebook_frames import UNLABELLED, frame_labels, read_frames
from avq.model.file import load_model
from commands import avq_command, takes_of

UTTERANCES = [f"bdl_b{number:04}" for number in range(1, 13)]
# Shares of frames, from half a minute of speech. The commonest phoneme has about a tenth.
RIGHT_WITH_LABELS, RIGHT_WITHOUT = 0.4, 0.25


@pytest.fixture(scope="module")
def source(corpora):
    return corpora / "speech-en" / "dev" / "arctic"


@pytest.fixture(scope="module")
def phones(source):
    return read_ctm(source / "phones.ctm")


@pytest.fixture(scope="module")
def samples(source):
    return {name: read_audio(source / f"{name}.opus") for name in UTTERANCES}


@pytest.fixture
def folder(samples, tmp_path):
    (tmp_path / "speech").mkdir()
    for name in UTTERANCES:
        soundfile.write(tmp_path / "speech" / f"{name}.wav", samples[name], 16_000)
    return tmp_path / "speech"


def fit(folder, *options):
    outcome = avq_command("codebook", folder, "-o", folder.parent / "m.npz", *options)
    return load_model(folder.parent / "m.npz"), outcome


def write_textgrid(path, segments):
    blanked = [(start, end, "" if label == "SIL" else label) for start, end, label in segments]
    path.write_text(textgrid({"words": [], "phones": blanked}), "utf-16")


def share_right(model_path, source, phones):
    """Of the frames of ten sentences that the codebook has not heard."""
    classes, right = {}, []
    paths = [source / f"bdl_b{number:04}.opus" for number in range(13, 23)]
    runs = avq_command("phonemes", "--json", "--model", model_path, *paths).records
    for path in paths:
        heard = [(r["start"], r["end"], r["phoneme"]) for r in runs if r["file"] == str(path)]
        count = round(heard[-1][1] / 0.02)
        ours, theirs = (frame_labels(s, count, 0.02, classes) for s in (heard, phones[path.stem]))
        right.extend(ours == theirs)
    return np.mean(right)


@pytest.mark.parametrize("rule", RULES)
def test_each_rule_gives_a_working_model(folder, source, phones, rule):
    for name in ("words.ctm", "phones.ctm"):
        shutil.copy(source / name, folder)
    model, outcome = fit(folder, "--rule", rule, "--size", 60)
    least = RIGHT_WITH_LABELS if rule.startswith("scl") else RIGHT_WITHOUT
    assert "60 prototypes" in outcome.out
    assert model.vocabulary == load_model(None).vocabulary
    assert share_right(folder.parent / "m.npz", source, phones) > least


def test_the_three_formats_give_the_same_labels(folder, source, phones, tmp_path):
    model = load_model(None)

    def labels(path):
        frames = read_frames(folder, model, path, None, pytest.fail)
        spoken = np.array(frames.names)[frames.labels[frames.labels != UNLABELLED]]
        return spoken[spoken != "SIL"].tolist()

    for kind in ("phn", "praat"):
        (tmp_path / kind).mkdir()
    for name in UTTERANCES:
        lines = [f"{round(a * 16e3)} {round(b * 16e3)} {label}\n" for a, b, label in phones[name]]
        (tmp_path / "phn" / f"{name.upper()}.PHN").write_text("".join(lines))
        write_textgrid(tmp_path / "praat" / f"{name}.TextGrid", phones[name])
    assert labels(source / "phones.ctm") == labels(tmp_path / "phn") == labels(tmp_path / "praat")


@pytest.mark.parametrize("features", ["encoder", "bands"])
def test_speech_left_blank_in_praat_is_not_called_silence(folder, phones, features):
    """One phone is labelled, and the rest of the sentence is blank."""
    name = UTTERANCES[0]
    vowel, end = phones[name][2], phones[name][-1].end
    blanks = [(0, vowel.start, ""), vowel, (vowel.end, end, "")]
    write_textgrid(folder / f"{name}.TextGrid", blanks)
    model, outcome = fit(folder, "--features", features)
    frames = read_frames(folder, model, None, None, pytest.fail)
    silence = np.sum(frames.labels == frames.names.index("SIL")) * model.encoder.frame_seconds
    assert silence < end / 4
    assert "by dcl" in outcome.out


def test_without_labels_dcl_borrows_names_or_numbers_its_prototypes(folder, source, phones):
    _, outcome = fit(folder, "--size", 60)
    assert "old codebook" in outcome.err
    assert share_right(folder.parent / "m.npz", source, phones) > RIGHT_WITHOUT
    model, outcome = fit(folder, "--features", "bands", "--size", 3)
    assert model.codebook.labels == ("0", "1", "2")


def test_a_bad_label_file_is_named_and_the_rest_are_used(folder, phones):
    for name in UTTERANCES:
        write_textgrid(folder / f"{name}.TextGrid", phones[name])
    (folder / f"{UTTERANCES[0]}.TextGrid").write_text("nonsense")
    write_textgrid(folder / f"{UTTERANCES[1]}.TextGrid", [(0, 60, "AA")])
    _, outcome = fit(folder)
    assert f"{UTTERANCES[0]}.TextGrid" in outcome.err
    assert "labels run to 60.00 s" in outcome.err
    assert "by scl2" in outcome.out


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({}, ["--rule", "scl1"], "needs labelled frames"),
        ({}, ["--size", 5000], "2 to 4096"),
        ({}, ["--labels", "missing.ctm"], "no labels at"),
        ({"a.ctm": "stranger 1 0 1 AA"}, [], "recording's name"),
        ({"a.ctm": "bdl_b0001 1 0 1 A", "b.ctm": "bdl_b0001 1 0 1 B"}, [], "--labels"),
    ],
)
def test_refusals_write_no_model(folder, files, options, message):
    for name, text in files.items():
        (folder / name).write_text(text)
    output = folder.parent / "m.npz"
    assert message in avq_command("codebook", folder, "-o", output, *options, status=1).err
    assert not output.exists()


def test_frames_are_thinned_past_the_limit(folder, monkeypatch):
    monkeypatch.setattr(codebook_frames, "MAX_FRAMES", 300)
    frames = read_frames(folder, load_model(None), None, None, pytest.fail)
    assert 140 < len(frames.vectors) <= 300


def test_scl_moves_a_border_toward_the_rarer_class():
    """The centroids' midpoint is at 1, and the best border at 2.1."""
    random = np.random.default_rng(0)
    labels = (random.random(20_000) < 0.1).astype(int)
    vectors = np.float32(random.normal(2 * labels))[:, None]
    for rule in ("scl1", "scl2"):
        assert 1.5 < fit_phoneme_codebook(vectors, labels, "ab", rule, 2).vectors.mean() < 2.6


def test_dcl_is_blind_to_labels_and_is_not_ucl():
    vectors = np.random.default_rng(0).normal(size=(500, 4)).astype(np.float32)

    def prototypes(rule, labels):
        return sorted(fit_phoneme_codebook(vectors, labels, "ab", rule, 6).vectors.tolist())

    labels = np.arange(500) % 2
    assert prototypes("dcl", labels) == prototypes("dcl", np.full(500, UNLABELLED))
    assert prototypes("dcl", labels) != prototypes("ucl", labels)


@pytest.fixture
def unsorted(corpora, tmp_path):
    for word in ("open", "close", "rotate"):
        for take, path in enumerate(takes_of(corpora, word, range(6))):
            shutil.copy(path, tmp_path / f"{word}-{take}.opus")
    return tmp_path


@pytest.mark.parametrize("features", ["encoder", "cepstrum"])
def test_cluster_keeps_words_apart(unsorted, features):
    (unsorted / "broken.wav").write_text("not audio")
    outcome = avq_command("cluster", unsorted, "--json", "--features", features)
    listed = [[name.split("/")[-1].split("-")[0] for name in n["files"]] for n in outcome.records]
    assert sum(map(len, listed)) == 18
    assert all(len(set(words)) <= 1 for words in listed)
    assert "broken.wav" in outcome.err


def test_cluster_prints_and_draws_its_map(unsorted):
    lines = avq_command("cluster", unsorted, "--size", "1x3", "--plot", unsorted / "map.svg").out
    assert lines.count("\nnode 1,") == 3
    assert lines.count(".opus") == 18
    assert "1,3: " in (unsorted / "map.svg").read_text()
    assert "400 nodes" in avq_command("cluster", unsorted, "--size", "50x50", status=1).err
