"""What a model holds: an encoder, its calibration, a phoneme codebook, and words."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from avq.arrays import Floats, Ints, Seconds
from avq.errors import LimitError, ModelError, OptionError
from avq.features.encoder import Encoder, short_hash, unit_length
from avq.features.whisper import WIDTH, Dense
from avq.model.calibration import FORMAT_1_CALIBRATION, Calibration
from avq.model.words import MAX_TEMPLATE_FRAMES, USUAL_SENSITIVITY, WordModel, word_name

MAX_WORDS = 2000
MAX_PROTOTYPES = 4096
SILENCE = "SIL"  # The label of a pause, in codebooks and spellings.
_PAUSE_SHARE = 0.2  # Of the neighbours that are not known.


class Space(NamedTuple):
    """The frames that words are matched in: the encoder's, or the second look's."""

    dimensions: int
    frame_seconds: Seconds
    calibration: Calibration

    def frames(self, seconds: Seconds) -> int:
        """Turn one of the calibration's times into frames: at least one."""
        return min(max(round(seconds / self.frame_seconds), 1), MAX_TEMPLATE_FRAMES)


@dataclass(frozen=True, eq=False)
class PhonemeCodebook:
    """A frame takes the label of the prototype that is nearest in Euclidean distance."""

    vectors: Floats  # (prototypes, dimensions)
    labels: tuple[str, ...]

    def __post_init__(self) -> None:
        if self.vectors.ndim != 2 or not 1 <= len(self.vectors) == len(self.labels):
            raise ModelError("a codebook needs prototypes, and one label for each")
        if len(self.labels) > MAX_PROTOTYPES:
            raise LimitError(f"a codebook may have at most {MAX_PROTOTYPES} prototypes")


@dataclass(frozen=True, eq=False)
class Spelling:
    """For typed words: the frames of a phoneme, given its neighbours.

    A frame is its phoneme's centre plus relu(inputs @ hidden) @ output.
    """

    CONTEXT: ClassVar[int] = 5
    KNOTS: ClassVar[int] = 4
    ANY: ClassVar[int] = -1  # In a context, a neighbour that is not known.

    phonemes: tuple[str, ...]  # Silence first.
    frames: Floats  # (phonemes,): the usual length of each.
    centres: Floats  # (phonemes, dimensions). Zero for a phoneme that cannot be typed.
    hidden: Floats
    output: Floats

    def __post_init__(self) -> None:
        count = len(self.phonemes)
        shapes = self.frames.shape, self.centres.shape, self.hidden.shape
        inputs = self.CONTEXT * count + self.KNOTS
        if shapes != ((count,), (count, *self.output.shape[1:]), (inputs, len(self.output))):
            raise ModelError("the tables for typed words do not fit their phonemes")

    @classmethod
    def inputs(cls, contexts: Ints, places: Floats, phonemes: int) -> Floats:
        """Describe frames to the network: CONTEXT phonemes, one-hot, with the frame's own in the
        middle, and then the nearness of its place, from 0 to 1, to each of KNOTS along that one."""
        unknown = np.full(phonemes, (1 - _PAUSE_SHARE) / max(phonemes - 1, 1))
        unknown[0] = _PAUSE_SHARE
        rows = np.vstack([np.eye(phonemes), unknown], dtype=np.float32)
        one_hot = rows[contexts].reshape(len(contexts), -1)
        nearness = 1 - np.abs(places[:, None] * (cls.KNOTS - 1) - np.arange(cls.KNOTS))
        return np.hstack([one_hot, nearness.clip(0)], dtype=np.float32)

    @cached_property
    def typeable(self) -> frozenset[str]:
        return frozenset(compress(self.phonemes, map(np.any, self.centres))) - {SILENCE}

    def vectors(self, contexts: Ints, places: Floats) -> Floats:
        hidden = np.maximum(self.inputs(contexts, places, len(self.phonemes)) @ self.hidden, 0)
        return unit_length(self.centres[contexts[:, self.CONTEXT // 2]] + hidden @ self.output)


@dataclass(frozen=True, eq=False)
class SecondLook:
    """Our head on Whisper's frames x, which gives x @ linear + gelu(x @ hidden) @ output.

    The last rows of `linear` and `hidden` are biases.
    """

    linear: Floats
    hidden: Floats
    output: Floats
    share: float  # Of a cosine. The encoder's vector, which stands beside the head's, has the rest.
    hopeless: float  # A candidate is in doubt if the encoder gives it log-odds above this
    safe: float  # and below this.
    context: Seconds  # That Whisper hears on each side of the frames that are matched.
    calibration: Calibration
    spelling: Spelling  # Of the head's vectors alone.

    def __post_init__(self) -> None:
        # The kernels trust these sizes, and a model file may hold anything.
        inner, dimensions = self.output.shape
        shapes = self.linear.shape, self.hidden.shape, self.spelling.output.shape[1:]
        if (
            shapes != ((WIDTH + 1, dimensions), (WIDTH + 1, inner), (dimensions,))
            or not (Dense.fits(inner) and Dense.fits(dimensions))
            or not 0 <= self.share <= 1
        ):
            raise ModelError("the parts of its second look do not fit each other")

    @cached_property
    def identity(self) -> str:
        """A short hash of all that decides its frames."""
        return short_hash("", [self.linear, self.hidden, self.output, (self.share, self.context)])


@dataclass(frozen=True, eq=False)
class Model:
    """Everything that recognition needs. It never changes; the `with` methods return copies."""

    encoder: Encoder
    calibration: Calibration
    codebook: PhonemeCodebook
    words: tuple[WordModel, ...] = ()
    spelling: Spelling | None = None
    second_look: SecondLook | None = None

    def __post_init__(self) -> None:
        if len(self.words) > MAX_WORDS:
            raise LimitError(f"a model may have at most {MAX_WORDS} words")
        if len(set(self.vocabulary)) < len(self.words):
            raise ModelError("two words have the same name")
        own = [self.codebook.vectors, *(s for word in self.words for s in word.sequences)]
        _check_dimensions([*own, self.spelling.output] if self.spelling else own, self.space)
        if self.second_look and not (self.encoder.hears_fine_bands and self.spelling):
            raise ModelError("a second look needs an encoder of fine bands, with typed words")
        if seconds := [t for w in self.words if w.second_look for t in w.second_look.templates]:
            _check_dimensions(seconds, self.second_space)

    @cached_property
    def space(self) -> Space:
        return Space(self.encoder.dimensions, self.encoder.frame_seconds, self.calibration)

    @cached_property
    def second_space(self) -> Space:
        if not self.second_look:
            raise ModelError("it has words for a second look, but no second look")
        dimensions = self.encoder.dimensions + self.second_look.output.shape[1]
        return Space(dimensions, self.encoder.frame_seconds, self.second_look.calibration)

    @cached_property
    def vocabulary(self) -> tuple[str, ...]:
        return tuple(word.name for word in self.words)

    @cached_property
    def identity(self) -> str:
        """A short hash of all that decides what the model hears."""
        forms = [form for word in self.words for form in (word, word.second_look) if form]
        parts: list[ArrayLike] = [self.codebook.vectors]
        for form in forms:
            parts += [*form.templates, form.thresholds]
        # What format 1 lacked counts only where it differs, since stored profiles name identities.
        for index, word in enumerate(self.words):
            if word.sensitivity != USUAL_SENSITIVITY or (word.personal and word.second_look):
                parts.append((index, word.sensitivity, *word.personal))
        if self.calibration != FORMAT_1_CALIBRATION:
            parts += self.calibration
        if look := self.second_look:
            parts += [int(look.identity[:6], 16), look.hopeless, look.safe]
            parts += look.calibration
        return short_hash(
            repr((self.encoder.identity, self.codebook.labels, self.vocabulary)), parts
        )

    def word(self, name: str) -> WordModel:
        name = word_name(name)
        if name not in self.vocabulary:
            raise OptionError(f"the model has no word {name!r}; `avq inspect` lists its words")
        return self.words[self.vocabulary.index(name)]

    def with_word(self, word: WordModel) -> "Model":
        """Add a word, or replace the one of that name."""
        words = {known.name: known for known in (*self.words, word)}
        return replace(self, words=tuple(words.values()))

    def without_word(self, name: str) -> "Model":
        removed = self.word(name)
        return replace(self, words=tuple(word for word in self.words if word is not removed))


def _check_dimensions(sequences: list[Floats], space: Space) -> None:
    if {frames.shape[1:] for frames in sequences} != {(space.dimensions,)}:
        raise ModelError(f"its vectors do not all have the encoder's {space.dimensions} dimensions")
