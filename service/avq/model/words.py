"""A word as models and profiles hold it: its templates, and the takes that they came from."""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from avq.arrays import Floats
from avq.errors import LimitError, ModelError, OptionError
from avq.features.bands import FINE_BANDS

MAX_NAME_CHARACTERS = 200
MAX_TEMPLATES = 12  # For each word.
MAX_VARIANTS = 4  # Pronunciations of a typed word.
MANNERS = 2  # Templates of each: one careful and one hasty.
OR = "|"  # Stands between two pronunciations.
MANY_TAKES = 20  # Enough to show how low the scores of a word really go.
MAX_TEMPLATE_FRAMES = 500
USUAL_SENSITIVITY = 0.5

# (windows, FINE_BANDS): how far each band is under the loudest, in steps of LEVEL_STEP.
Levels: TypeAlias = NDArray[np.uint8]
LEVEL_STEP = 0.5  # Decibels.
LEVEL_MARGIN = 30  # Windows of a take's surroundings that are kept on each side of the word.


def composed_name(text: str, owner: str) -> str:
    """Return a name in Unicode NFC, or refuse one that is too long."""
    # Composing joins at most four characters into one, and takes quadratic time on many marks.
    if (
        len(text) > 4 * MAX_NAME_CHARACTERS
        or len(name := unicodedata.normalize("NFC", text)) > MAX_NAME_CHARACTERS
    ):
        raise LimitError(f"{owner}'s name may have at most {MAX_NAME_CHARACTERS} characters")
    return name


def word_name(text: str) -> str:
    """Return a word's name as models keep it: as typed, in Unicode NFC."""
    name = composed_name(text, "a word")
    if not name.strip():
        raise OptionError("a word needs a name that is not blank")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise OptionError(
            f"the name {name!r} holds a control character, or is not UTF-8: rename it"
        )
    return name


def variants_of(phonemes: Sequence[str]) -> list[tuple[str, ...]]:
    return [tuple(sounds) for is_or, sounds in groupby(phonemes, OR.__eq__) if not is_or]


def to_levels(powers: Floats) -> Levels:
    relative = (powers / (powers.max() + 1e-30)).clip(1e-30)
    levels: Levels = np.rint(-10 / LEVEL_STEP * np.log10(relative)).clip(0, 255).astype(np.uint8)
    return levels


def to_powers(levels: Levels) -> Floats:
    """The reverse of `to_levels`. The last step stands for digital silence."""
    steps = np.append(10 ** (-LEVEL_STEP / 10 * np.arange(255)), 0).astype(np.float32)
    return steps[levels]


class StoredTake(NamedTuple):
    vectors: Floats  # (frames, dimensions): the word alone.
    levels: Levels | None = None  # From these, any of our networks can hear the take afresh.


@dataclass(frozen=True, eq=False)
class WordModel:
    """A word's templates, and what is needed to extend or rebuild it later."""

    name: str
    templates: tuple[Floats, ...]  # Each (frames, dimensions).
    thresholds: tuple[float, ...]  # For each template, the score at which confidence is one half.
    takes: tuple[StoredTake, ...] = ()  # All of them, or a sample.
    take_count: int = 0
    phonemes: tuple[str, ...] = ()  # If it was typed, the pronunciations of its first templates.
    sensitivity: float = USUAL_SENSITIVITY  # Moves all its thresholds, as a stream's would.
    second_look: "WordModel | None" = None  # The same word in the second look's space.
    # Templates that were added or moved later. The second look cannot overrule these.
    personal: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", word_name(self.name))
        if not 1 <= len(self.templates) == len(self.thresholds) <= MAX_TEMPLATES:
            raise ModelError(
                f"{self.name!r} needs 1 to {MAX_TEMPLATES} templates, each with a threshold"
            )
        if not all(1 <= len(frames) <= MAX_TEMPLATE_FRAMES for frames in self.sequences):
            raise ModelError(f"{self.name!r} must be 1 to {MAX_TEMPLATE_FRAMES} frames long")
        if not 0 < self.sensitivity < 1:
            raise OptionError(f"a word's sensitivity lies between 0 and 1, not {self.sensitivity}")
        if not set(self.personal) <= set(range(len(self.templates))) or any(
            levels is not None and levels.shape != (2 * (len(vectors) + LEVEL_MARGIN), FINE_BANDS)
            for vectors, levels in self.takes
        ):
            raise ModelError(f"the parts of {self.name!r} do not fit each other")

    @property
    def sequences(self) -> list[Floats]:
        """Its templates, and the vectors of its takes."""
        return [*self.templates, *(take.vectors for take in self.takes)]

    @property
    def rise(self) -> float:
        """The log-odds by which its sensitivity raises its thresholds."""
        return math.log(1 / self.sensitivity - 1)

    @property
    def typed_templates(self) -> int:
        """How many of its templates, the first ones, were typed."""
        return MANNERS * len(variants_of(self.phonemes))

    @property
    def has_band_powers(self) -> bool:
        """Whether all of it can be made again in another space, with nothing lost."""
        return all(take.levels is not None for take in self.takes)
