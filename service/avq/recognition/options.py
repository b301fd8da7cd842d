"""What a stream can ask for."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Literal, TypeAlias, get_args

from avq.arrays import Seconds
from avq.errors import LimitError, OptionError
from avq.grammar.source import Grammar
from avq.model.model import MAX_WORDS
from avq.model.words import word_name

Mode: TypeAlias = Literal["isolated", "spot"]
MAX_WAIT: Seconds = 3600


@dataclass(frozen=True, slots=True)
class Options:
    mode: Mode = "isolated"  # Words between pauses only, or also inside running speech.
    words: tuple[str, ...] | None = None  # Report only these. The others are heard, and rejected.
    sensitivity: float = 0.5  # A word is accepted at a confidence of 1 - sensitivity.
    phonemes: bool = False
    rejections: bool = False
    single_word: bool = False  # End after the first command, or a timeout.
    adapt: bool = False
    # Leave all but `words` out of the contest or, with no `words`, all but the profile's own.
    exclusive: bool = False
    grammar: Grammar | None = None  # Report its sentences, in place of words.
    partials: bool = False
    wake: str | None = None  # Commands count only in a window after this word.
    wake_window: Seconds = 5.0
    wake_sensitivity: float = 0.5
    speech_events: bool = False
    no_input_timeout: Seconds | None = None  # From the start of a turn.
    end_of_speech_timeout: Seconds | None = None

    def __post_init__(self) -> None:
        if self.mode not in get_args(Mode):
            raise OptionError(f"the mode must be isolated or spot, not {self.mode!r}")
        for name in "sensitivity", "wake_sensitivity":
            if not 0 <= (value := getattr(self, name)) <= 1:
                raise OptionError(f"the {name} must be from 0 to 1, not {value}")
        for name in "wake_window", "no_input_timeout", "end_of_speech_timeout":
            if (value := getattr(self, name)) is not None and not 0 < value <= MAX_WAIT:
                raise OptionError(f"the {name} must be over 0 and up to {MAX_WAIT} s, not {value}")
        if self.grammar and (self.words or self.exclusive or self.mode == "spot"):
            raise OptionError(
                "a grammar decides what is heard: leave out words, exclusive and spot"
            )
        if not isinstance(self.grammar, Grammar | None):
            raise OptionError("a grammar comes from avq.load_grammar(path) or avq.Grammar(text)")
        if self.partials and not self.grammar:
            raise OptionError("only sentences have partial results: give a grammar")
        if isinstance(self.words, str) or (self.words is not None and not self.words):
            raise OptionError("words must list at least one word; leave it out to hear them all")
        check_word_count(len(self.words or ()))

    def as_keywords(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def check_word_count(count: int) -> None:
    if count > MAX_WORDS:
        raise LimitError(f"words may list at most {MAX_WORDS} names")


def known_words(words: Iterable[str], vocabulary: Iterable[str]) -> set[str]:
    """Return the words as a model names them, or refuse one that it lacks."""
    wanted = set(map(word_name, words))
    if missing := wanted.difference(vocabulary):
        raise OptionError(f"the model has no word {min(missing)!r}; choose from its vocabulary")
    return wanted
