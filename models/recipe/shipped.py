"""The recipe of the shipped model, but for its encoder."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from avq.enrollment.templates import Example, tune

from avq.arrays import Floats
from avq.audio.resample import resample
from avq.enrollment.codebook import fit_phoneme_codebook
from avq.enrollment.takes import Take, find_take, find_utterances
from avq.enrollment.words import fit_words
from avq.errors import AudioError
from avq.features.encoder import VECTOR, Encoder
from avq.features.stream import FrameEncoder
from avq.model.model import Model
from models.recipe.recording import (
    COMMANDS,
    FRONT_END,
    PHONEMES,
    RATE,
    SPEECH_SOURCES,
    Recording,
)
from models.recipe.rerecord import reverberate
from models.recipe.spelling import fit_spelling

_SAME_SOUNDS = {*COMMANDS, "know", "write", "rite", "wright"}
_TAKES_PER_COMMAND = 2000  # With their disturbed copies, so that every command weighs the same.
# The encoder trained on these very takes, so their scores would set the thresholds too high.
_THRESHOLD = 0.57  # Plus a template's frames to the power of -1/2.
_UP_RISE = 0.09  # A bark, a hiccup or a grunt is nearly an "up".
_NOISE_SPEEDS = (12_000, 14_000, 16_000, 18_000, 21_000)


def build_model(encoder: Encoder, recordings: Sequence[Recording], rule: str, seed: int) -> Model:
    """Fit the codebook by `rule`, the tables for typed words, and the ten commands."""
    rng, frame_encoder = np.random.default_rng(seed), FrameEncoder(encoder)
    model = _wordless_model(frame_encoder, recordings, rule, seed)
    clips: dict[str, list[Floats]] = {word: [] for word in COMMANDS}
    others: list[Floats] = []
    for recording in recordings:
        if recording.source == "commands-en":
            clips.get(recording.words[0].label, others).append(recording.samples)
    takes = {word: list(_takes(frame_encoder, clips[word])) for word in COMMANDS}
    model = fit_words(model, takes, seed=seed)

    # Disturbed copies would blur the averages, so they take part only in a second tuning.
    noises = [recording.samples for recording in recordings if recording.source == "noise"]
    examples: list[Example] = []
    for word in COMMANDS:
        chosen = np.resize(rng.permutation(len(clips[word])), _TAKES_PER_COMMAND)
        copies = (_disturbed(clips[word][index], noises, rng) for index in chosen)
        examples += [(word, take.frames) for take in _takes(frame_encoder, copies)]
    others += [_disturbed(clip, noises, rng) for clip in others]
    others += [resample(noise, speed, RATE) for noise in noises for speed in _NOISE_SPEEDS]
    others += _short_words(recordings)
    examples += [(None, u) for clip in others for u in find_utterances(frame_encoder, clip)]
    words = [
        replace(
            word,
            thresholds=tuple(_THRESHOLD + len(template) ** -0.5 for template in word.templates),
        )
        for word in model.words
    ]
    model = replace(model, words=tuple(tune(words, set(COMMANDS), examples, rng)))
    up = model.word("up")
    return model.with_word(
        replace(up, thresholds=tuple(threshold + _UP_RISE for threshold in up.thresholds))
    )


def _wordless_model(
    encoder: FrameEncoder, recordings: Sequence[Recording], rule: str, seed: int
) -> Model:
    speech = [recording for recording in recordings if recording.source in SPEECH_SOURCES]
    # The accents and narrow channels of the other sources would blur the classes.
    clear = [recording for recording in speech if recording.source == "librispeech"]
    labels = [recording.targets()[1 :: encoder.encoder.stack, 0] for recording in clear]
    vectors = [
        encoder.encode(r.samples)[: len(n), VECTOR] for r, n in zip(clear, labels, strict=True)
    ]
    all_labels = np.concatenate(labels).astype(np.int64)
    codebook = fit_phoneme_codebook(np.concatenate(vectors), all_labels, PHONEMES, rule, seed=seed)
    spelling = fit_spelling(encoder, codebook, speech, seed)
    return Model(encoder.encoder, codebook, spelling=spelling)


def _takes(encoder: FrameEncoder, clips: Iterable[Floats]) -> Iterator[Take]:
    for clip in clips:
        with contextlib.suppress(AudioError):  # A few clips of the corpus are silent.
            yield find_take(encoder, clip)


def _disturbed(clip: Floats, noises: Sequence[Floats], rng: np.random.Generator) -> Floats:
    clip = resample(clip, int(rng.choice([14_400, 15_200, 16_000, 16_800, 17_600])), RATE)
    if rng.random() < 0.2:
        clip = reverberate(clip, rng)
    if rng.random() < 0.5:
        noise = noises[int(rng.integers(len(noises)))]
        part = noise.take(rng.integers(len(noise)) + np.arange(len(clip)), mode="wrap")
        clip = clip + part * (clip.std() / noise.std() * 10 ** (-rng.uniform(3, 20) / 20))
    if rng.random() < 0.25:
        clip = resample(resample(clip, RATE, 8000), 8000, RATE)
    return clip


def _short_words(recordings: Sequence[Recording]) -> Iterator[Floats]:
    """Words of running speech that stand by a pause, as if each had been said alone."""
    for recording in recordings:
        if recording.source in SPEECH_SOURCES:
            pauses = {
                edge for s in recording.phonemes if s.label == "SIL" for edge in (s.start, s.end)
            }
            for word in recording.words:
                if word.label not in _SAME_SOUNDS and pauses & {word.start, word.end}:
                    # The pause itself is kept where there is one.
                    start = max(word.start - 10 * (word.start in pauses), 0)
                    end = word.end + 10 * (word.end in pauses)
                    yield recording.samples[start * FRONT_END.hop : end * FRONT_END.hop]
