"""Real commands for the tests of transport, which are not tests of accuracy."""

import functools
import json
import threading
import time
from contextlib import contextmanager, suppress

import numpy as np
import soundfile

import avq
from avq.audio.files import read_audio

RATE = 16000
PAUSE_SECONDS = 0.4
CANDIDATES = 12


@functools.cache
def clear_take(corpora, word):
    """Of a few recordings of the word, the one that the shipped model is surest of."""
    recognizer = avq.load()

    def confidence(samples):
        heard = recognizer.recognize(samples, RATE)
        return heard[0].confidence if [event.word for event in heard] == [word] else 0

    paths = sorted((corpora / "commands-en" / "dev" / word).iterdir())[:CANDIDATES]
    return max(map(read_audio, paths), key=confidence)


def say(corpora, *words):
    """16 kHz samples of the words, each followed by a pause."""
    pause = np.zeros(round(PAUSE_SECONDS * RATE), np.float32)
    return np.concatenate([part for word in words for part in (clear_take(corpora, word), pause)])


def in_one_breath(corpora, *words, gap=0.1):
    """The words at one level and `gap` seconds apart, with quiet before and after."""
    parts = []
    for word in words:
        samples = clear_take(corpora, word)
        (heard,) = avq.load().recognize(samples, RATE)
        own = samples[round(heard.start * RATE) : round(heard.end * RATE)]
        parts += [own * (0.05 / own.std()), np.zeros(round(gap * RATE), np.float32)]
    joined = np.pad(np.concatenate(parts), RATE)
    return joined + np.random.default_rng(0).normal(0, 3e-4, len(joined)).astype(np.float32)


def first_order(corpora):
    """The path of a coffee order, and its slots."""
    name, slots = next(iter(json.loads((corpora / "orders-en/dev.json").read_text()).items()))
    return corpora / "orders-en/dev" / f"{name}.opus", slots


def pcm(samples):
    return (np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes()


def write_wav(path, samples, rate=RATE):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate)
    return path


class LivePipe:
    """Writes to a pipe as a sound card would: at real-time pace, silence unless told otherwise."""

    BLOCK_BYTES = 2 * RATE // 20

    def __init__(self, pipe):
        self._pipe = pipe
        self._unsaid = bytearray()
        self._stopped = threading.Event()
        self.seconds = 0.0  # How much has been written.

    def say(self, samples):
        """Return the time in the stream by which it will have been said."""
        self._unsaid += pcm(samples)
        return self.seconds + len(self._unsaid) / (2 * RATE)

    def _write(self):
        began = time.monotonic()
        with suppress(BrokenPipeError), self._pipe:
            while not self._stopped.wait(began + self.seconds - time.monotonic()):
                block = bytes(self._unsaid[: self.BLOCK_BYTES])
                del self._unsaid[: len(block)]
                self._pipe.write(block.ljust(self.BLOCK_BYTES, b"\0"))
                self._pipe.flush()
                self.seconds += self.BLOCK_BYTES / (2 * RATE)

    @contextmanager
    def speaking(self):
        """The pipe closes at the end of the block."""
        threading.Thread(target=self._write, daemon=True).start()
        try:
            yield self
        finally:
            self._stopped.set()
