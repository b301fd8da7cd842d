"""What a stream can ask for."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from avq.errors import LimitError, OptionError
from avq.model.model import MAX_WORDS
from avq.model.words import word_name

Mode: TypeAlias = Literal["isolated", "spot"]


@dataclass(frozen=True, slots=True)
class Options:
    mode: Mode = "isolated"  # Words between pauses only, or also inside running speech.
    words: tuple[str, ...] | None = None  # Report only these. The others are heard, and rejected.
    sensitivity: float = 0.5  # A word is accepted at a confidence of 1 - sensitivity.
    phonemes: bool = False
    rejections: bool = False
    single_word: bool = False  # End after the first accepted word.
    adapt: bool = False

    def __post_init__(self) -> None:
        if self.mode not in get_args(Mode):
            raise OptionError(f"the mode must be isolated or spot, not {self.mode!r}")
        if not 0 <= self.sensitivity <= 1:
            raise OptionError(f"the sensitivity must be from 0 to 1, not {self.sensitivity}")
        if isinstance(self.words, str) or (self.words is not None and not self.words):
            raise OptionError("words must list at least one word; leave it out to hear them all")
        check_word_count(len(self.words or ()))


def check_word_count(count: int) -> None:
    if count > MAX_WORDS:
        raise LimitError(f"words may list at most {MAX_WORDS} names")


def known_words(words: Iterable[str], vocabulary: Iterable[str]) -> set[str]:
    """Return the words as a model names them, or refuse one that it lacks."""
    wanted = set(map(word_name, words))
    if missing := wanted.difference(vocabulary):
        raise OptionError(f"the model has no word {min(missing)!r}; choose from its vocabulary")
    return wanted
