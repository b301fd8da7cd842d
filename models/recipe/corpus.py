"""The real recordings that train the encoder: train folders only."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from pocketsphinx import Decoder

from avq.arrays import Floats
from avq.audio.files import read_audio
from avq.datasets.labels import read_ctm
from avq.errors import AudioError
from models.recipe.recording import (
    FRONT_END,
    NOISE,
    PHONEMES,
    RATE,
    WINDOWS_PER_SECOND,
    WORLD,
    Recording,
    Span,
    loud_span,
    speech_by_loudness,
)

# In commands-ar these stand for a user's own words, so the shipped model must never hear them.
HELD_OUT_ARABIC = {"zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"}
_MAX_DIGITS = 6000
_MAX_UNLABELLED = {"common-voice-en": 2000, "common-voice-fa": 600}  # The other locales have 100.
_KEPT_QUIET = 30  # Windows, before and after a sentence.


def running_speech(corpora: Path) -> Iterator[Recording]:
    for folder in sorted((corpora / "speech-en" / "train").iterdir()):
        words, phonemes = _spans(folder / "words.ctm"), _spans(folder / "phones.ctm")
        for path in sorted(folder.glob("*.opus")):
            if path.stem in phonemes:
                timed = words.get(path.stem, ()), phonemes[path.stem]
                yield Recording.of(folder.name, _speaker(path), read_audio(path), *timed)


def english_commands(corpora: Path) -> Iterator[Recording]:
    paths = sorted((corpora / "commands-en" / "train").glob("*/*.opus"))
    words = (
        p.stem.rpartition("_")[2] if p.parent.name == "_unknown_" else p.parent.name for p in paths
    )
    return _lone_words("commands-en", zip(paths, words, strict=True))


def english_digits(more: Path) -> Iterator[Recording]:
    folder = more / "train" / "speech-commands"
    texts = _texts(folder)
    paths = _evenly(sorted(folder.glob("*.wav")), _MAX_DIGITS)
    return _lone_words("digits-en", ((path, texts[path.stem]) for path in paths))


def arabic_commands(corpora: Path) -> Iterator[Recording]:
    for path in sorted((corpora / "commands-ar" / "train").glob("*/*.opus")):
        if path.parent.name not in HELD_OUT_ARABIC:
            samples = read_audio(path)
            span = loud_span(f"Arabic {path.parent.name}", samples)
            yield Recording.of("commands-ar", _speaker(path), samples, (span,))


def transcribed_english(more: Path, source: str) -> Iterator[Recording]:
    """Sentences with the times that PocketSphinx finds, or with none if it lacks a word."""
    aligner, folder = _aligner(), more / "train" / source
    texts = _texts(folder)
    for path in sorted(folder.glob("*.*")):
        if path.stem in texts and len(samples := _sentence(path)):
            text = " ".join(re.findall(r"[a-z]+(?:'[a-z]+)?", texts[path.stem].lower()))
            yield Recording.of(source, _speaker(path), samples, *_align(aligner, text, samples))


def world_speech(more: Path) -> Iterator[Recording]:
    """Common Voice in every locale, less what `transcribed_english` takes."""
    for folder in sorted((more / "train").glob("common-voice-*")):
        taken = _texts(folder) if folder.name == "common-voice-en" else {}
        paths = [path for path in sorted(folder.glob("*.mp3")) if path.stem not in taken]
        for path in _evenly(paths, _MAX_UNLABELLED.get(folder.name, len(paths))):
            if len(samples := _sentence(path)):
                yield Recording.of(WORLD, _speaker(path), samples)


def noises(corpora: Path) -> Iterator[Recording]:
    for path in sorted((corpora / "noise" / "train").glob("*/*.opus")):
        yield Recording.of(NOISE, path.parent.name, read_audio(path))


def rooms(corpora: Path) -> list[Floats]:
    """Measured impulse responses."""
    return [read_audio(path) for path in sorted((corpora / "rooms" / "train").glob("*.flac"))]


def _lone_words(source: str, clips: Iterable[tuple[Path, str]]) -> Iterator[Recording]:
    """The clips in which PocketSphinx can time the phonemes of the word."""
    aligner = _aligner()
    for path, word in clips:
        samples = read_audio(path)
        spoken = tuple(span for span in _align(aligner, word, samples)[1] if span.label != "SIL")
        if phonemes := _fit_to_sound(spoken, samples):
            span = Span(word, phonemes[0].start, phonemes[-1].end)
            yield Recording.of(source, _speaker(path), samples, (span,), phonemes)


def _sentence(path: Path) -> Floats:
    """A sentence without its long silences at either end. Empty for the few clips that are bad."""
    try:
        samples = read_audio(path)
    except AudioError:
        return np.zeros(0, np.float32)
    speech = np.flatnonzero(speech_by_loudness(samples) == 1) if samples.std() > 1e-4 else []
    if len(speech) < WINDOWS_PER_SECOND // 2:
        return samples[:0]
    first, last = max(speech[0] - _KEPT_QUIET, 0), speech[-1] + _KEPT_QUIET
    return samples[first * FRONT_END.hop : last * FRONT_END.hop]


def _evenly(paths: list[Path], count: int) -> list[Path]:
    return [paths[i] for i in np.linspace(0, len(paths), min(count, len(paths)), False, dtype=int)]


def _texts(folder: Path) -> dict[str, str]:
    return dict(line.split(" ", 1) for line in (folder / "text").read_text("utf-8").splitlines())


def _speaker(path: Path) -> str:
    return path.name.partition("_")[0]


def _spans(ctm: Path) -> dict[str, tuple[Span, ...]]:
    return {
        utterance: tuple(
            Span(s.label, round(s.start * WINDOWS_PER_SECOND), round(s.end * WINDOWS_PER_SECOND))
            for s in segments
        )
        for utterance, segments in read_ctm(ctm).items()
    }


def _fit_to_sound(phonemes: tuple[Span, ...], samples: Floats) -> tuple[Span, ...]:
    """The aligner lets a word's outer phonemes run on into silence, and sometimes misses it."""
    if len(phonemes) < 2:
        return ()
    first, *inner, last = phonemes
    core, audible = loud_span("", samples, 12), loud_span("", samples, 38)
    if core.start < first.start - 5 or core.end > last.end + 5:
        return ()
    start = min(max(first.start, audible.start - 2), first.end - 3)
    end = max(min(last.end, audible.end + 2), last.start + 3)
    return replace(first, start=max(start, 0)), *inner, replace(last, end=end)


def _aligner() -> Decoder:
    return Decoder(samprate=RATE, lm=None, bestpath=False, loglevel="FATAL")


def _align(aligner: Decoder, text: str, samples: Floats) -> tuple[tuple[Span, ...], ...]:
    """Return the words and the phonemes of `text`, or none if it cannot be aligned."""
    pcm = (samples.clip(-1, 1) * 32767).astype(np.int16).tobytes()

    def decode() -> None:
        aligner.start_utt()
        aligner.process_raw(pcm, full_utt=True)
        aligner.end_utt()

    try:
        aligner.set_align_text(text)
        decode()
        aligner.set_alignment()  # The first pass found the words; the second times their phonemes.
        decode()
    except RuntimeError:
        return (), ()
    alignment = aligner.get_alignment()
    words = tuple(
        Span(word.name.partition("(")[0], word.start, word.start + word.duration)
        for word in alignment.words()
        if word.name[0].isalpha()
    )
    return words, tuple(
        Span(p.name if p.name in PHONEMES else "SIL", p.start, p.start + p.duration)
        for p in alignment.phones()
    )
