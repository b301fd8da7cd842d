"""A real speaker whom a model knows badly: digits taught by two others."""

import functools
from dataclasses import replace

import numpy as np

import avq
from avq.audio.files import read_audio
from avq.enrollment.takes import TakeFinder
from avq.enrollment.words import fit_words
from avq.recognition.recognizer import Recognizer

RATE = 16000
DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
GAP = np.zeros(RATE, np.float32)


@functools.cache
def digit_files(corpora, speaker, word):
    paths = sorted((corpora / "digits-8k" / "dev" / word).iterdir())
    speakers = sorted({path.stem.split("_")[0] for path in paths})
    return [path for path in paths if path.stem.split("_")[0] == speakers[speaker]]


@functools.cache
def digits_recognizer(corpora, speaker=1, words=DIGITS):
    """Five takes of each word by the other two speakers."""
    shipped = avq.load()
    first, second = (speaker + 1) % 3, (speaker + 2) % 3
    takes = {
        word: [
            TakeFinder(shipped.model).take(read_audio(path))
            for path in digit_files(corpora, first, word)[:3]
            + digit_files(corpora, second, word)[:2]
        ]
        for word in words
    }
    return Recognizer(fit_words(replace(shipped.model, words=()), takes))


@functools.cache
def said(corpora, takes, speaker=1, words=DIGITS):
    """Those takes of each word, in one recording."""
    paths = [digit_files(corpora, speaker, word)[take] for take in takes for word in words]
    return np.concatenate([part for path in paths for part in (read_audio(path), GAP)])


def learn(recognizer, samples, profile=None):
    """Return the finished stream."""
    stream = recognizer.stream(adapt=True, profile=profile)
    stream.feed(samples)
    stream.finish()
    return stream


def misses(recognizer, corpora, profile=None, speaker=1, words=DIGITS):
    """Of takes 20 to 29, which no test learns from."""
    count = 0
    for word in words:
        samples = said(corpora, range(20, 30), speaker, (word,))
        heard = recognizer.recognize(samples, RATE, profile=profile)
        count += max(10 - sum(event.word == word for event in heard), 0)
    return count
