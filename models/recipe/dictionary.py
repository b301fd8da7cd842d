"""Make the pronouncing dictionary from CMUdict: python -m models.recipe.dictionary cmudict.dict

A line is a word and then the sound of each of its letters, as in "ox AA K+S" and "knee _ N IY _".
So the one file serves to look words up, and to guess others by analogy. A word whose letters do
not line up with its sounds, such as an abbreviation, has them all as one.
"""

import argparse
import lzma
import math
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from avq.grammar.dictionary import DICTIONARY, SILENT

_VOWELS = "AA AE AH AO AW AY EH ER EY IH IY OW OY UH UW"
_ANY_VOWEL = f"{_VOWELS} W Y " + " ".join(f"{glide}+{v}" for glide in "WY" for v in _VOWELS.split())
_SOUNDS = dict.fromkeys("aeiouy", _ANY_VOWEL) | {
    "b": "B", "c": "K S CH SH T+S", "d": "D T JH", "f": "F V", "g": "G JH ZH K F", "h": "HH",
    "j": "JH Y HH ZH", "k": "K", "l": "L AH+L Y", "m": "M AH+M M+AH", "n": "N NG AH+N N+Y",
    "p": "P F", "q": "K", "r": "R ER", "s": "S Z SH ZH IH+Z", "t": "T TH DH SH CH D",
    "v": "V F", "w": "W V F", "x": "K+S G+Z K+SH Z", "z": "Z S ZH T+S", "'": "IH AH",
}  # fmt: skip
_ALLOWED = {letter: {SILENT, *sounds.split()} for letter, sounds in _SOUNDS.items()}


def line_up(word: str, sounds: list[str], cost: Callable[[str, str], float]) -> tuple[str, ...]:
    """Return the sound of each letter, or nothing if they do not line up."""
    paths: dict[int, tuple[float, tuple[str, ...]]] = {0: (0.0, ())}  # By the sounds used up.
    for letter in word:
        reached: dict[int, tuple[float, tuple[str, ...]]] = {}
        for used, (total, path) in paths.items():
            for end in range(used, min(used + 2, len(sounds)) + 1):
                if (sound := "+".join(sounds[used:end]) or SILENT) in _ALLOWED.get(
                    letter, {SILENT}
                ):
                    # Of a doubled letter, the first is the one that sounds.
                    new = total + cost(letter, sound) - 1e-3 * end, (*path, sound)
                    reached[end] = min(reached.get(end, new), new)
        paths = reached
    return paths.get(len(sounds), (0, ()))[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="cmudict.dict")
    lines = parser.parse_args().source.read_text().splitlines()
    # Stress marks and the numbers of variants go, and with them some variants.
    plain = dict.fromkeys(re.sub(r"\(\d\)|(?<=[A-Z])\d| #.*", "", line) for line in lines)
    entries = [(word, sounds) for word, *sounds in map(str.split, plain)]
    counts: Counter[tuple[str, str]] = Counter()
    for word, sounds in entries[::10]:
        counts.update(zip(word, line_up(word, sounds, lambda *_: 0), strict=False))
    costs = {pair: -math.log(count) for pair, count in counts.items()}

    def line(word: str, sounds: list[str]) -> str:
        lined_up = line_up(word, sounds, lambda *pair: costs.get(pair, 0))
        return f"{word} {' '.join(lined_up) or '+'.join(sounds)}\n"

    text = "".join(line(*entry) for entry in sorted(entries, key=lambda entry: entry[0] + " "))
    DICTIONARY.write_bytes(lzma.compress(text.encode(), preset=9 | lzma.PRESET_EXTREME))


if __name__ == "__main__":
    main()
