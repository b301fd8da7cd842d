"""Synthetic training sound: made-up words in many languages, and noises that the corpora lack.

The real corpora hold some seventy spoken commands in two languages. An encoder that hears only
those learns those; made-up words make it keep every contrast that a user's words may turn on.
"""

import ctypes
import ctypes.util
from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from avq.arrays import Floats
from avq.audio.resample import resample
from avq.errors import AvqError
from models.recipe.recording import NOISE, RATE, Recording, loud_span

_Sound: TypeAlias = NDArray[Any]

LANGUAGES = (
    "af", "az", "ca", "cs", "cy", "da", "de", "en-us", "en-gb", "es", "et", "eu", "fi", "fr-fr",
    "hr", "hu", "id", "is", "it", "lt", "lv", "mt", "nb", "nl", "pl", "pt", "pt-br", "ro", "sk",
    "sq", "sv", "sw", "tr", "uz",
)  # fmt: skip
VOICES = (
    "m1", "m2", "m3", "m4", "m5", "m6", "m7", "f1", "f2", "f3", "f4", "f5", "klatt", "klatt2",
    "klatt3", "klatt4", "Andy", "Annie", "aunty", "belinda", "benjamin", "david", "edward",
    "grandma", "grandpa", "linda", "max", "Michael", "paul", "quincy", "steph", "travis",
)  # fmt: skip
_ONSETS = (*"bbcddfgghjkkllmmnnpprrssttvwyz", "", "", "", "sh", "ch", "st", "tr", "pl", "kr", "ts")
_VOWELS = (*"aaaaeeeiiiooouuyäöü", "ai", "au", "ei", "ie", "aa", "uo")
_CODAS = (*"dfklmnnprrsstt", *[""] * 22, "ng", "sh", "nt", "ks")
# Mandarin syllables. With a digit after each, the same ones make words that only tone tells apart.
_INITIALS = (*"bpmdtnlgkh", "zh", "ch", "sh", "z", "c", "s")
_FINALS = ("a", "u", "ai", "ao", "ou", "an", "ang", "eng")
_TONAL_SHARE = 0.2
_TAKES = 3
_SPEED, _PITCH, _PITCH_RANGE = 1, 3, 4  # espeak_PARAMETER in speak_lib.h
_SYNCHRONOUS, _UTF8 = 2, 1


class _Espeak:
    """libespeak-ng in this process: starting its program for each word takes ten times as long."""

    def __init__(self) -> None:
        library = ctypes.util.find_library("espeak-ng")
        if library is None:
            raise AvqError("fitting an encoder needs espeak-ng: install it, as by apt-get")
        self._library = ctypes.CDLL(library)
        self._rate = self._library.espeak_Initialize(_SYNCHRONOUS, 0, None, 0)
        self._pcm = bytearray()
        callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)
        self._callback = callback(self._collect)
        self._library.espeak_SetSynthCallback(self._callback)

    def _collect(self, samples: int | None, count: int, _events: Any) -> int:
        if samples:
            self._pcm += ctypes.string_at(samples, 2 * count)
        return 0

    def say(self, text: str, voice: str, rng: np.random.Generator) -> Floats:
        self._library.espeak_SetVoiceByName(voice.encode())
        for parameter, low, high in (_SPEED, 120, 200), (_PITCH, 20, 80), (_PITCH_RANGE, 20, 90):
            self._library.espeak_SetParameter(parameter, int(rng.integers(low, high)), 0)
        self._pcm.clear()
        utf8 = (text + rng.choice(list("..!?,"))).encode()
        self._library.espeak_Synth(utf8, len(utf8) + 1, 0, 0, 0, _UTF8, None, None)
        samples = np.frombuffer(bytes(self._pcm), np.int16) / np.float32(32768)
        return np.pad(resample(samples, self._rate, RATE), RATE // 10)


def made_up_words(families: int, rng: np.random.Generator) -> Iterator[Recording]:
    """Families of two words that differ in a syllable or a tone, each said by several voices."""
    espeak = _Espeak()

    def syllable() -> str:
        return "".join(rng.choice(part) for part in (_ONSETS, _VOWELS, _CODAS))

    def toneless() -> tuple[str, list[str]]:
        syllables, texts = [syllable() for _ in range(rng.choice([1, 2, 2, 2, 3]))], []
        for _ in range(2):
            syllables[rng.integers(len(syllables))] = syllable()
            texts.append("".join(syllables))
        return rng.choice(LANGUAGES), texts

    def tonal() -> tuple[str, list[str]]:
        first, last = (rng.choice(_INITIALS) + rng.choice(_FINALS) for _ in range(2))
        pattern = rng.choice([f"{first}{{}}", f"{first}{{}} {last}4", f"{first}1 {last}{{}}"])
        return "cmn-latn-pinyin", [pattern.format(tone) for tone in 1 + rng.permutation(4)[:2]]

    for family in range(families):
        language, texts = tonal() if rng.random() < _TONAL_SHARE else toneless()
        for text in texts:
            for voice in rng.choice(VOICES, _TAKES, replace=False):
                samples = espeak.say(text, f"{language}+{voice}", rng)
                span = loud_span(f"{family:05} {text}", samples)
                yield Recording.of("made-up", voice, samples, (span,))


def made_up_noises(speech: list[Recording], rng: np.random.Generator) -> Iterator[Recording]:
    """Hiss, buzz, clicks, beeps, music and the murmur of a crowd, five seconds each."""
    length = 5 * RATE
    time = np.arange(length) / RATE

    def hiss() -> _Sound:
        spectrum = np.fft.rfft(rng.standard_normal(length))
        return np.fft.irfft(spectrum / np.arange(50, len(spectrum) + 50) ** rng.uniform(0, 1.2))

    def tone(hertz: float, count: int, timbre: _Sound, vibrato: float = 0) -> _Sound:
        """`timbre` is the strength of each overtone."""
        wave = np.fft.irfft(np.r_[0, timbre[: int(RATE / 2 / hertz)]], 1024)
        cycles = hertz * (time[:count] + vibrato / 35 * np.sin(35 * time[:count]))
        return np.interp(cycles % 1, np.arange(1024) / 1024, wave, period=1)

    def timbre(most: int) -> _Sound:
        overtones = np.arange(1, rng.integers(2, most))
        return np.asarray(rng.uniform(0.1, 1, len(overtones)) / overtones ** rng.uniform(0, 2))

    def buzz() -> _Sound:
        return tone(rng.choice([50, 60, 100, 120]), length, timbre(120))

    def clicks() -> _Sound:
        ring = hiss()[:800] * np.exp(-np.arange(800) / 10 ** rng.uniform(0, 2.4))
        return np.convolve(rng.random(length) < rng.uniform(1, 8) / RATE, ring, "same")

    def beeps() -> _Sound:
        on = time * rng.uniform(0.7, 8) % 1 < rng.uniform(0.2, 0.8)
        return np.asarray(on * tone(400 * 10 ** rng.random(), length, timbre(6)))

    def instrument() -> _Sound:
        sound, colour, beat = np.zeros(2 * length), timbre(30), int(rng.integers(1500, RATE))
        lowest, attack, decay = rng.integers(40), 10 ** rng.uniform(1, 3), rng.uniform(0, 3) ** 2
        vibrato = rng.choice([0, 0, 0.02]) * rng.random()
        for start in range(0, length, beat):
            count = int(beat * rng.uniform(0.6, 3))
            shape = np.tanh(time[:count] * attack) * np.exp(-time[:count] * decay)
            shape *= np.tanh(time[count - 1 :: -1] * 20)
            for step in rng.integers(14, size=rng.choice([0, 1, 1, 1, 2, 3])):
                note = tone(55 * 2 ** ((lowest + step) / 12), count, colour, vibrato)
                sound[start : start + count] += note * shape
        return sound[:length]

    def music() -> _Sound:
        parts = [instrument() for _ in range(rng.integers(1, 5))] + [clicks()] * rng.integers(2)
        sound = sum(part / (part.std() + 1e-9) * rng.uniform(0.3, 1) for part in parts)
        hall = rng.standard_normal(RATE) * np.exp(-time[:RATE] * rng.uniform(4, 30))
        hall[0] = 30
        return np.fft.irfft(np.fft.rfft(sound) * np.fft.rfft(hall, length))

    def murmur() -> _Sound:
        talkers = [speech[i].samples for i in rng.integers(len(speech), size=12)]
        voices = [np.resize(np.roll(t, rng.integers(RATE)), length) / t.std() for t in talkers]
        return np.asarray(np.sum(voices, 0))

    for kind, count in (
        (hiss, 25),
        (buzz, 25),
        (clicks, 30),
        (beeps, 30),
        (music, 200),
        (murmur, 40),
    ):
        for _ in range(count):
            sound = kind()
            sound = sound / (np.abs(sound).max() + 1e-9) + 10 ** rng.uniform(
                -4, -2
            ) * rng.standard_normal(length)
            yield Recording.of(NOISE, kind.__name__, (0.3 * sound).astype(np.float32))
