"""Every stage of one recording's recognition, kept so that a person can see what went wrong."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from avq.arrays import Floats, Ints, Seconds
from avq.audio.files import read_audio
from avq.dtw.match import align
from avq.features.bands import band_powers
from avq.features.encoder import SPEECH, VECTOR
from avq.features.stream import FrameEncoder
from avq.model.model import Model
from avq.model.words import WordModel
from avq.recognition.events import Candidate, Rejection, Word
from avq.recognition.phoneme_runs import PhonemeRun, phoneme_runs
from avq.recognition.recognizer import Recognizer

MAX_SECONDS = 600


@dataclass(frozen=True)
class Utterance:
    start: Seconds
    end: Seconds
    accepted: bool
    candidates: tuple[Candidate, ...]
    phonemes: tuple[str, ...]

    @property
    def verdict(self) -> str:
        if self.accepted:
            return "accepted"
        return "rejected" if self.candidates else "too long or short for any word"


@dataclass(frozen=True)
class Warp:
    """A word's best template, laid against the recording."""

    word: str
    similarity: Floats  # (template frames, input frames)
    path: Ints  # The input frame of each template frame. Empty if the input is too short.
    threshold: float  # The score that the template is judged against.


@dataclass(frozen=True)
class Diagnosis:
    name: str
    frame_seconds: Seconds
    powers: Floats  # (windows, bands)
    speech: Floats  # The probability of speech in each frame.
    phonemes: list[PhonemeRun]
    utterances: list[Utterance]
    warp: Warp | None  # None if the model has no words.


def diagnose(
    recognizer: Recognizer, path: Path, word: str | None = None, **options: Any
) -> Diagnosis:
    """Hear a file, and align `word` with it: by default the best candidate."""
    model = recognizer.model
    rate = model.encoder.front_end.rate
    samples = read_audio(path, rate, max_seconds=MAX_SECONDS)
    options |= {"rejections": True, "phonemes": len(model.codebook.labels) > 1}
    events = recognizer.recognize(samples, rate, **options)
    runs = list(phoneme_runs(events))
    utterances = [_utterance(e, runs) for e in events if isinstance(e, Word | Rejection)]

    candidates = [candidate for utterance in utterances for candidate in utterance.candidates]
    if word is None and candidates:
        word = max(candidates, key=lambda candidate: candidate.confidence).word
    frames = recognizer.frame_encoder.encode(samples)
    return Diagnosis(
        path.name,
        model.encoder.frame_seconds,
        band_powers(samples, model.encoder.front_end),
        (1 + np.tanh(frames[:, SPEECH] / 2)) / 2,
        runs,
        utterances,
        _best_warp(model.words if word is None else (model.word(word),), frames[:, VECTOR]),
    )


def warp_word(model: Model, word: str, samples: Floats) -> Warp | None:
    """Lay a word against samples at the model's rate."""
    return _best_warp((model.word(word),), FrameEncoder(model.encoder).encode(samples)[:, VECTOR])


def _utterance(event: Word | Rejection, runs: list[PhonemeRun]) -> Utterance:
    phonemes = tuple(r.phoneme for r in runs if event.start <= (r.start + r.end) / 2 <= event.end)
    if isinstance(event, Rejection):
        return Utterance(event.start, event.end, False, event.candidates, phonemes)
    candidates = (Candidate(event.word, event.confidence), *event.alternatives)
    return Utterance(event.start, event.end, True, candidates, phonemes)


def _best_warp(words: tuple[WordModel, ...], vectors: Floats) -> Warp | None:
    best, best_margin = None, -np.inf
    for word in words:
        for template, threshold in zip(word.templates, word.thresholds, strict=True):
            score, path = align(template, vectors)
            if score - threshold > best_margin:
                best = Warp(word.name, template @ vectors.T, path, float(threshold))
                best_margin = score - threshold
    return best
