"""The papers' front ends, and models over them in the real recogniser."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import avq
from avq.audio.files import read_audio
from avq.dtw import distance
from avq.features.encoder import VECTOR
from avq.features.stream import FrameEncoder
from avq.model.file import load_model
from avq.papers.front_ends import PAPER_FEATURES, paper_encoder, paper_vectors, unit_vectors
from avq.papers.synthesis import MARGIN_FRAMES, synthesise
from avq_client import Client
from commands import avq_command, heard, takes_of, word_folders
from servers import running_server

WORDS = ("close", "open", "rotate")


def vectors_of(samples, encoder):
    return paper_vectors(FrameEncoder(encoder).encode(np.float32(samples))[:, VECTOR])


def test_bands_are_those_of_kong_and_kosko():
    noise = np.random.default_rng(0).normal(size=2000)
    # Frame 9 is described by the window that ends with the next hop.
    powers = np.abs(np.fft.rfft(noise[1100 - 256 : 1100] * np.hamming(256))) ** 2
    bands = np.r_[powers[5:77].reshape(12, 6).mean(1), powers[77:].reshape(4, 13).mean(1)]
    decibels = 10 * np.log10(bands)
    encoder = paper_encoder("bands")
    assert (encoder.front_end.rate, encoder.frame_seconds) == (10_000, 0.01)
    assert_allclose(vectors_of(noise, encoder)[9], decibels - decibels.mean(), atol=0.01)


def test_the_first_cepstrum_of_a_hiss_is_large_and_negative():
    hiss = np.diff(np.random.default_rng(0).normal(size=4000))
    cepstra = vectors_of(hiss, paper_encoder("cepstrum"))[5:-5]
    assert cepstra.shape[1] == 10
    assert cepstra[:, 0].mean() < -np.abs(cepstra[:, 1:].mean(0)).max()
    assert_allclose(paper_vectors(unit_vectors(cepstra)), cepstra, atol=1e-4)


@pytest.fixture(scope="module", params=PAPER_FEATURES)
def model(request, corpora, tmp_path_factory):
    root = tmp_path_factory.mktemp("paper")
    folder = word_folders(root / "words", {word: takes_of(corpora, word) for word in WORDS})
    avq_command("train", folder, "--features", request.param, "-o", root / "model.npz")
    return root / "model.npz"


@pytest.fixture(scope="module")
def spoken(corpora):
    return np.concatenate([read_audio(*takes_of(corpora, word, [5])) for word in WORDS])


@pytest.mark.parametrize("gain", [1, 0.03])
def test_events_do_not_depend_on_gain_or_chunks(model, spoken, gain):
    recognizer = avq.load(model)
    whole = recognizer.recognize(spoken, 16_000)
    stream = recognizer.stream(16_000)
    pieces = [e for part in np.array_split(gain * spoken, 171) for e in stream.feed(part)]
    pieces += stream.finish()
    assert tuple(event.word for event in whole) == tuple(event.word for event in pieces) == WORDS
    for index, (first, second) in enumerate(zip(whole, pieces, strict=True)):
        assert index <= first.start < first.end <= index + 1
        assert (first.start, first.end) == pytest.approx((second.start, second.end), abs=0.011)
        assert first.confidence == pytest.approx(second.confidence, abs=0.001)


def test_silence_and_noise_give_no_word(model):
    noise = np.random.default_rng(0).normal(0, 0.1, 160_000)
    audio = np.concatenate([np.zeros(16_000), noise, np.zeros(16_000)])
    assert avq.load(model).recognize(audio, 16_000) == []


def test_it_can_be_extended(model, corpora, tmp_path):
    copy = tmp_path / "copy.npz"
    copy.write_bytes(model.read_bytes())
    avq_command("enroll", "seven", *takes_of(corpora, "seven"), "--model", copy)
    avq_command("enroll", "open", *takes_of(corpora, "open", [3]), "--model", copy)
    assert load_model(copy).word("open").take_count == 4
    new_takes = [path for word in (*WORDS, "seven") for path in takes_of(corpora, word, [6])]
    assert heard(copy, *new_takes) == [*WORDS, "seven"]


def test_the_server_serves_it(model, corpora):
    (take,) = takes_of(corpora, "open", [5])
    with running_server(model=model) as server, Client(server.address) as client:
        assert [event.word for event in client.recognize_file(take.read_bytes())] == ["open"]


def test_what_it_cannot_do_is_refused(model, corpora):
    (take,) = takes_of(corpora, "open", [5])
    for arguments, message in [
        (["recognize", take, "--mode", "spot"], "isolated words only"),
        (["recognize", take, "--adapt"], "adaptation"),
        (["phonemes", take], "avq codebook"),
        (["enroll", "lamp", "--text"], "typed words"),
    ]:
        assert message in avq_command(*arguments, "--model", model, status=1).err


def test_a_synthesised_template_sounds_like_it(model, tmp_path):
    loaded = load_model(model)
    templates = [paper_vectors(word.templates[0]) for word in loaded.words]
    for index, template in enumerate(templates):
        again = vectors_of(synthesise(template, loaded.encoder), loaded.encoder)
        distances = [distance(again[MARGIN_FRAMES:-MARGIN_FRAMES], other) for other in templates]
        assert np.argmin(distances) == index
    avq_command("inspect", model, "--word", "open", "--wav", tmp_path / "open.wav")
    assert heard(model, tmp_path / "open.wav") == ["open"]


def test_the_learned_encoder_has_nothing_to_synthesise(tmp_path):
    outcome = avq_command("inspect", "--word", "yes", "--wav", tmp_path / "yes.wav", status=1)
    assert "--features cepstrum" in outcome.err
