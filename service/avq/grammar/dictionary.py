"""The pronunciations of English words: looked up in CMUdict or, failing that, guessed from it."""

import lzma
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache, lru_cache
from itertools import chain, count, groupby
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from avq.arrays import Ints
from avq.errors import LimitError, OptionError

Sounds: TypeAlias = tuple[str, ...]  # ARPAbet phonemes.

# Each line is a word and the sound of each letter. models/recipe/dictionary.py makes it.
DICTIONARY = Path(__file__).with_name("cmudict") / "cmudict.txt.xz"
SILENT = "_"
MAX_PHONEMES = 40
_EXAMPLES = 40  # Words that are asked how some letters sound.
_KEY_LETTERS, _BITS = 10, 5


def checked_phonemes(phonemes: Sequence[str], known: Collection[str]) -> Sounds:
    """Return phonemes that a user gave, in the form that models use."""
    if not 1 <= len(phonemes) <= MAX_PHONEMES:
        raise LimitError(f"a typed word may have 1 to {MAX_PHONEMES} phonemes, not {len(phonemes)}")
    # CMUdict marks stress with digits, which the networks do not tell apart.
    sounds = tuple(sound.upper().rstrip("012") for sound in phonemes)
    for sound in sounds:
        if sound not in known:
            listed = " ".join(sorted(known)) or "no ARPAbet ones"
            raise OptionError(f"the model has no phoneme {sound!r}; it has {listed}")
    return sounds


def look_up(word: str) -> list[Sounds]:
    """Return every pronunciation of a word in lower case, the commonest first."""
    text, key = _text(), f"\n{word} "

    def line_at(place: int) -> str:
        start = text.rfind("\n", 0, place + 1)
        return text[start : start + len(key)]

    start, found = bisect_left(range(len(text) - 1), key, key=line_at), []
    while text.startswith(key, start):
        end = text.index("\n", start + 1)
        found.append(_phonemes(text[start + len(key) : end]))
        start = end
    return found


@lru_cache(maxsize=1024)
def guess(word: str) -> Sounds:
    """Pronounce a word of the letters a to z by analogy.

    Each letter takes the sound that it has in the words that share the most letters around it.
    """
    index, codes = _index(), _codes(f" {word} ")
    votes = np.zeros((len(codes), len(index.names)))
    for start in range(len(codes) - 1):
        key = int(codes[start])
        for length, code in enumerate(codes[start + 1 : start + _KEY_LETTERS].tolist(), 2):
            key, shift = key << _BITS | code, _BITS * (_KEY_LETTERS - length)
            low, high = index.keys.searchsorted([key << shift, key + 1 << shift])
            if low == high:
                break
            found = index.places[low : high : -((low - high) // _EXAMPLES)]
            before = np.arange(length)
            # What follows a letter says a little more about it than what comes before.
            weights = 2.2**before * 2.6 ** before[::-1] / (len(found) + 1)
            weights[1:-1] *= 3
            np.add.at(votes, (start + before, index.sounds[found[:, None] + before]), weights)
    sounds = _phonemes(" ".join(index.names[best] for best in votes[1:-1].argmax(1)))
    return tuple(sound for sound, _ in groupby(sounds))


class _Index(NamedTuple):
    """Every place in the dictionary's letters, in the order of the letters that start there."""

    keys: Ints
    places: Ints
    sounds: Ints  # Of each letter, as its place in `names`.
    names: list[str]


@cache
def _index() -> _Index:
    entries = [e for e in map(str.split, _text().splitlines()) if e and len(e) == len(e[0]) + 1]
    codes = _codes(" ".join(["", *(entry[0] for entry in entries), " " * _KEY_LETTERS]))
    numbers: defaultdict[str, int] = defaultdict(count().__next__)
    for entry in entries:
        entry[0] = SILENT  # The sound of the space before it.
    sounds = np.fromiter(
        map(numbers.__getitem__, chain(*entries, [SILENT] * _KEY_LETTERS)), np.int64
    )
    keys = np.zeros(len(codes) - _KEY_LETTERS - 1, np.int64)
    for lag in range(_KEY_LETTERS):
        keys = keys << _BITS | codes[lag : lag + len(keys)]
    places = keys.argsort(kind="stable")
    return _Index(keys[places], places, sounds, [*numbers])


def _codes(letters: str) -> Ints:
    """A space is 0, the letters are 1 to 26, and any other character is 27."""
    codes = np.frombuffer(letters.encode("ascii", "replace"), np.uint8).astype(np.int64)
    return np.where(codes >= ord("a"), codes - ord("a") + 1, 27 * (codes != ord(" ")))


def _phonemes(sounds: str) -> Sounds:
    return tuple(re.findall("[A-Z]+", sounds))


@cache
def _text() -> str:
    return "\n" + lzma.decompress(DICTIONARY.read_bytes()).decode()
