"""The shipped model from its fitted networks: a codebook, and ten words taught as a user would."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from avq.arrays import Floats
from avq.audio.resample import resample
from avq.enrollment.codebook import fit_phoneme_codebook
from avq.enrollment.takes import Take, TakeFinder
from avq.enrollment.words import fit_words
from avq.errors import AudioError
from avq.features.encoder import VECTOR, Encoder
from avq.features.stream import FrameEncoder
from avq.model.archive import in_eight_bits
from avq.model.model import Model, PhonemeCodebook, SecondLook, Spelling
from avq.model.words import StoredTake, WordModel
from models.recipe.calibration import ENCODER, SECOND_LOOK, SECOND_LOOK_USE
from models.recipe.head import FittedHead
from models.recipe.recording import (
    COMMANDS,
    FRONT_END,
    NOISE,
    PHONEMES,
    RATE,
    SPEECH_SOURCES,
    WORLD,
    Recording,
)
from models.recipe.rerecord import reverberate

_SAME_SOUNDS = {*COMMANDS, "know", "write", "rite", "wright"}
_TAKES_PER_COMMAND = 1000  # With their disturbed copies, so that every command weighs the same.
_DISTURBED_SHARE = 0.5
_OTHER_WORDS = 3000  # Of each kind.
_SPEEDS = (14_400, 15_200, 16_000, 16_800, 17_600)


def wordless_model(
    encoder: Encoder,
    spelling: Spelling,
    head: FittedHead,
    recordings: Sequence[Recording],
    seed: int,
) -> Model:
    """Round the networks as the file will hold them, and fit the codebook."""
    layers = (replace(layer, weights=in_eight_bits(layer.weights)) for layer in encoder.layers)
    encoder = replace(encoder, layers=tuple(layers))
    look = SecondLook(
        *map(in_eight_bits, head[:3]),
        **SECOND_LOOK_USE,
        calibration=SECOND_LOOK,
        spelling=_rounded_spelling(head.spelling),
    )
    codebook = _codebook(encoder, recordings, seed)
    return Model(encoder, ENCODER, codebook, (), _rounded_spelling(spelling), look)


def with_commands(
    model: Model, recordings: Sequence[Recording], rooms: Sequence[Floats], seed: int
) -> Model:
    rng, finder = np.random.default_rng(seed), TakeFinder(model)
    noises = [recording for recording in recordings if recording.source == NOISE]

    def varied(chosen: Sequence[Recording], count: int) -> Iterator[Floats]:
        for index in np.resize(rng.permutation(len(chosen)), count):
            clean = chosen[index].samples
            yield (
                _disturbed(clean, noises, rooms, rng) if rng.random() < _DISTURBED_SHARE else clean
            )

    lone = [r for r in recordings if r.source in ("commands-en", "digits-en")]
    takes = {
        word: _takes(
            finder, varied([r for r in lone if r.words[0].label == word], _TAKES_PER_COMMAND)
        )
        for word in COMMANDS
    }
    others = [r for r in lone if r.source == "commands-en" and r.words[0].label not in COMMANDS]
    counter_examples = [
        *varied(others, _OTHER_WORDS),
        *varied(list(_words_by_pauses(recordings)), _OTHER_WORDS),
        *(resample(noise.samples, speed, RATE) for noise in noises for speed in _SPEEDS[::2]),
        *(recording.samples for recording in recordings if recording.source == WORLD),
    ]
    model = fit_words(model, takes, counter_examples, seed=seed)
    return replace(model, words=tuple(map(_for_shipping, model.words)))


def _codebook(encoder: Encoder, recordings: Sequence[Recording], seed: int) -> PhonemeCodebook:
    # The accents and narrow channels of the other sources would blur the classes.
    clear = [r for r in recordings if r.source == "librispeech" and r.phonemes]
    labels = [recording.targets()[1 :: encoder.stack, 0] for recording in clear]
    encode = FrameEncoder(encoder).encode
    vectors = [encode(r.samples)[: len(n), VECTOR] for r, n in zip(clear, labels, strict=True)]
    all_labels = np.concatenate(labels).astype(np.int64)
    codebook = fit_phoneme_codebook(np.concatenate(vectors), all_labels, PHONEMES, seed=seed)
    return replace(codebook, vectors=in_eight_bits(codebook.vectors))


def _rounded_spelling(spelling: Spelling) -> Spelling:
    return replace(
        spelling, hidden=in_eight_bits(spelling.hidden), output=in_eight_bits(spelling.output)
    )


def _for_shipping(word: WordModel) -> WordModel:
    """Round the templates, and drop the band powers: the corpora's audio is not ours to ship."""
    return replace(
        word,
        templates=tuple(map(in_eight_bits, word.templates)),
        takes=tuple(StoredTake(take.vectors) for take in word.takes),
        second_look=word.second_look and _for_shipping(word.second_look),
    )


def _takes(finder: TakeFinder, clips: Iterable[Floats]) -> list[Take]:
    takes = []
    for clip in clips:
        with contextlib.suppress(AudioError):  # A few clips of the corpus are silent.
            takes.append(finder.take(clip))
    return takes


def _disturbed(
    clip: Floats, noises: Sequence[Recording], rooms: Sequence[Floats], rng: np.random.Generator
) -> Floats:
    clip = resample(clip, int(rng.choice(_SPEEDS)), RATE)
    if rng.random() < 0.3:
        clip = reverberate(clip, rooms, rng)
    if rng.random() < 0.6:
        noise = noises[int(rng.integers(len(noises)))].samples
        part = noise.take(rng.integers(len(noise)) + np.arange(len(clip)), mode="wrap")
        clip = clip + part * np.float32(clip.std() / noise.std() * 10 ** (-rng.uniform(3, 20) / 20))
    if rng.random() < 0.3:
        clip = resample(resample(clip, RATE, 8000), 8000, RATE)
    return clip


def _words_by_pauses(recordings: Sequence[Recording]) -> Iterator[Recording]:
    """Words of running speech that stand by a pause, as if each had been said alone."""
    for recording in recordings:
        if recording.source in SPEECH_SOURCES:
            pauses = {e for s in recording.phonemes if s.label == "SIL" for e in (s.start, s.end)}
            for word in recording.words:
                if word.label not in _SAME_SOUNDS and pauses & {word.start, word.end}:
                    # The pause itself is kept where there is one.
                    start = max(word.start - 10 * (word.start in pauses), 0)
                    end = word.end + 10 * (word.end in pauses)
                    halves = recording.halves[start * FRONT_END.hop : end * FRONT_END.hop]
                    yield Recording(recording.source, recording.speaker, halves)
