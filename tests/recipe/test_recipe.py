"""The recipe of the shipped networks, on a small made-up language of tones."""

# ruff: noqa: E402

from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="the recipe needs PyTorch: pip install '.[recipe]'")

from avq.audio.files import read_audio
from avq.decoding.second_look import Reviewer
from avq.enrollment.typed import typed_word
from avq.features.bands import band_powers
from avq.features.encoder import VECTOR, unit_length
from avq.features.stream import FrameEncoder
from avq.features.whisper import BLOCKS
from avq.features.whisper_input import whisper_input
from avq.model.file import load_model, save_model
from avq.model.whisper_file import installed_whisper, read_whisper, whisper_path
from models.recipe import fit, head, network, teacher
from models.recipe.batches import FRAMES, PHONEME, SPOKEN, Batches
from models.recipe.migration import fit_migration
from models.recipe.recording import (
    COMMANDS,
    FRONT_END,
    NOISE,
    PHONEMES,
    RATE,
    WORLD,
    Recording,
    Span,
)
from models.recipe.shipped import wordless_model
from models.recipe.whisper import Whisper

WORDS = {
    word: np.random.default_rng(n).integers(1, 40, 4) for n, word in enumerate([*COMMANDS, *"abcd"])
}
STEPS = 30
torch.set_num_threads(1)  # On a busy machine, more only wait for each other.


def say(source, speaker, words, rng):
    """Each phoneme is a chord of its own."""
    sounds, spans, phonemes, now = [np.zeros(30 * FRONT_END.hop)], [], [Span("SIL", 0, 30)], 30
    for word in words:
        for phoneme in WORDS[word]:
            length = int(rng.integers(8, 14))
            time = np.arange(length * FRONT_END.hop) / RATE
            sounds.append(
                sum(np.sin(2 * np.pi * f * time) for f in (200 + 25 * phoneme, 3400 - 55 * phoneme))
            )
            phonemes.append(Span(PHONEMES[phoneme], now, now := now + length))
        spans.append(Span(word, phonemes[-4].start, now))
    samples = np.concatenate([*sounds, sounds[0]])
    samples = np.float32(samples + rng.normal(0, 1e-3, len(samples)))
    return Recording.of(
        source, speaker, samples, tuple(spans), (*phonemes, Span("SIL", now, now + 30))
    )


@pytest.fixture(scope="module")
def recordings():
    rng = np.random.default_rng(0)
    lone = [
        say(s, who, [w], rng)
        for s in ("commands-en", "commands-ar", "made-up")
        for who in "xy"
        for w in WORDS
    ]
    talk = [
        say(s, who, rng.permutation(list(WORDS)), rng)
        for s in ("librispeech", WORLD)
        for who in "xyzw"
    ]
    return [*lone, *talk, Recording.of(NOISE, "hiss", rng.standard_normal(3 * RATE, np.float32))]


@pytest.fixture(scope="module")
def batches(recordings):
    return Batches(recordings, [np.float32([0, 1, 0, 0.3])], np.random.default_rng(0))


@pytest.fixture(scope="module")
def whisper(second_look):
    weights = {
        name: torch.from_numpy(array) for name, array in read_whisper(whisper_path()).items()
    }
    return Whisper(weights, BLOCKS, torch.float32)


@pytest.fixture(scope="module")
def teacher_vectors(whisper, recordings):
    def unit(recording):
        ((_, frames),) = whisper.encode([band_powers(recording.samples, FRONT_END)])
        return frames[recording.words[0].start // 2 : recording.words[0].end // 2]

    pairs = [(unit(a), unit(b)) for a, b in zip(recordings[:14], recordings[14:28], strict=True)]
    projection = teacher.discriminant(pairs, head.DIMENSIONS)
    return teacher.TeacherVectors(whisper, *projection, recordings, lambda *_: None)


@pytest.fixture(scope="module")
def fitted(batches, teacher_vectors, tmp_path_factory):
    """The encoder, its spelling, each step's losses, and the checkpoint."""
    losses, checkpoint = [], tmp_path_factory.mktemp("work") / "encoder.pt"
    result = fit.fit_encoder(
        batches, teacher_vectors, STEPS, 0, checkpoint, lambda _, terms: losses.append(terms)
    )
    return *result, losses, checkpoint


@pytest.fixture(scope="module")
def model(fitted, whisper, batches, teacher_vectors, recordings):
    examples = [head.draw_example(whisper, batches, teacher_vectors)]
    fitted_head = head.fit_head(examples, batches.transcripts.usual_frames(), 3, 0, lambda *_: None)
    return wordless_model(*fitted[:2], fitted_head, recordings, seed=0)


def test_a_batch_labels_each_frame_with_what_it_holds(batches):
    batch = batches.draw(disturbed=False)
    assert len(batch.powers) == 2 * len(batch.targets) == 2 * FRAMES == 2 * batch.excerpts[-1].end
    labels = [excerpt.label for excerpt in batch.excerpts if excerpt.label]
    assert labels[::2] == labels[1::2]
    assert set(COMMANDS) <= set(labels)
    power, spoken = batch.powers[1::2].sum(1), batch.targets[:, SPOKEN]
    assert np.percentile(power[spoken == 1], 10) > 100 * np.median(power[(spoken == 0)])
    known = batch.targets[:, PHONEME] > 0
    np.testing.assert_array_equal(batch.contexts.phonemes[known, 2], batch.targets[known, PHONEME])


def test_training_lowers_every_loss_and_goes_on_from_its_checkpoint(
    fitted, batches, teacher_vectors
):
    encoder, _, losses, checkpoint = fitted
    for name in fit.LOSS_WEIGHTS:
        assert np.mean([step[name] for step in losses[-5:]]) < np.mean(
            [step[name] for step in losses[:5]]
        )
    again, _ = fit.fit_encoder(batches, teacher_vectors, STEPS, 0, checkpoint, pytest.fail)
    assert again.identity == encoder.identity


def test_the_exported_encoder_gives_the_frames_that_pytorch_does(recordings):
    torch.manual_seed(0)
    trained, samples = network.Network(torch.float32), recordings[-2].samples[: 4 * RATE]
    inputs = torch.from_numpy(network.network_inputs(band_powers(samples, FRONT_END)))
    for _ in range(100):  # Moves the statistics of batch normalisation.
        trained(inputs)
    expected = trained.eval()(inputs).detach().numpy()
    expected[:, VECTOR] = unit_length(expected[:, VECTOR])
    inside = slice(network.LOOKBACK, -network.LOOKAHEAD)  # Each pads the ends in its own way.
    frames = FrameEncoder(trained.export()).encode(samples)
    np.testing.assert_allclose(frames[inside], expected[inside], atol=0.02)


def test_our_whisper_gives_the_frames_that_pytorch_does(whisper, recordings):
    powers = band_powers(recordings[-2].samples[:RATE], FRONT_END)
    ours, theirs = (
        installed_whisper().encode(powers),
        whisper.forward(whisper_input(powers)[None])[0],
    )
    assert (unit_length(ours) * unit_length(theirs)).sum(1).min() > 0.999


def test_the_exported_head_gives_the_vectors_that_pytorch_does(model, recordings):
    powers = band_powers(recordings[-2].samples[:RATE], FRONT_END)
    heard = installed_whisper().encode(powers)
    trained = head.Head(heard.astype(np.float16)).eval()
    parts = trained.export(model.second_look.spelling)._asdict()
    look = replace(model.second_look, **parts, share=1.0)
    reviewer = Reviewer(replace(model, second_look=look), installed_whisper())
    inside = slice(reviewer.context, -reviewer.context)
    joint = reviewer.encode(np.zeros((50, network.DIMENSIONS + 2), np.float32)[inside], powers)
    expected = trained(torch.from_numpy(heard)).detach().numpy()[inside]
    assert (joint[:, network.DIMENSIONS : -2] * expected).sum(1).min() > 0.995


def test_the_model_is_stored_in_bytes_and_comes_back_the_same(model, tmp_path):
    model = model.with_word(typed_word(model, "yes"))
    save_model(model, tmp_path / "model.npz")
    assert load_model(tmp_path / "model.npz").identity == model.identity
    with np.load(tmp_path / "model.npz") as arrays:
        assert arrays["weights_1"].dtype == arrays["head_hidden"].dtype == np.int8


def test_a_migration_learns_the_other_encoders_vectors(corpora, repository):
    paths = sorted((corpora / "speech-en/train/arctic").glob("*.opus"))[:21]
    *speech, unheard = (Recording.of("arctic", "", read_audio(path)) for path in paths)
    source, model = load_model(repository / "tests/formats/1/words.npz"), load_model()
    migration = fit_migration(source, model, speech, 150, seed=0)
    old, new = (
        FrameEncoder(m.encoder).encode(unheard.samples)[30:70, VECTOR] for m in (source, model)
    )
    likeness = migration.translate(old) @ new.T
    assert likeness.diagonal().mean() > max(likeness.mean() + 0.3, 0.6)
