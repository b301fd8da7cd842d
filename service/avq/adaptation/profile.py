"""What has been learned of one speaker, and how a stream's new learning joins it."""

from dataclasses import dataclass, field, replace
from typing import Self

from avq.adaptation.codebook import Shifts
from avq.adaptation.corrections import MAX_CORRECTIONS, Correction
from avq.adaptation.memory import Memory, joined, new_memory
from avq.decoding.vocabulary import Vocabulary
from avq.errors import LimitError
from avq.families import require_learned
from avq.model.model import Model
from avq.model.words import WordModel

MAX_OWN_WORDS = 100


@dataclass(frozen=True, eq=False)
class Profile:
    """It never changes. Of what it heard in use, it holds only the encoder's vectors."""

    encoder: str  # Its identity. Under any other encoder these vectors would mean nothing.
    memory: Memory = field(repr=False)
    shifts: Shifts = field(repr=False)  # Of the phoneme codebook.
    matched_with: str = ""  # The identity of the model whose templates the memory refers to.
    words: tuple[WordModel, ...] = ()  # Its own.
    corrections: tuple[Correction, ...] = field(default=(), repr=False)
    utterances: int = 0  # All that it has learned from.
    second_look: str = ""  # The identity of the one that its own words have templates for.
    # When a store created or last reset it, in nanoseconds. Nothing heard before then may join it.
    generation: int = 0
    # Set by `fit_profile`: a model's identity, and the vocabulary to use if not that model's own.
    ready: tuple[str, Vocabulary | None] = field(default=("", None), init=False, repr=False)

    @classmethod
    def blank(cls, model: Model) -> Self:
        require_learned(model, "use adaptation or profiles")
        dimensions, look = model.encoder.dimensions, model.second_look
        memory, shifts = new_memory(0, dimensions), Shifts.none(dimensions)
        return cls(
            model.encoder.identity, memory, shifts, second_look=look.identity if look else ""
        )

    def vocabulary(self, model: Model) -> tuple[str, ...]:
        return self.with_own_words(model).vocabulary

    def with_own_words(self, model: Model) -> Model:
        """Add its words to a model. One of the same name as the model's takes that one's place."""
        if not self.words:
            return model
        words = {word.name: word for word in (*model.words, *self.words)}
        return replace(model, words=tuple(words.values()))

    def with_word(self, word: WordModel) -> Self:
        words = {own.name: own for own in (*self.words, word)}
        if len(words) > MAX_OWN_WORDS:
            raise LimitError(f"a profile may have at most {MAX_OWN_WORDS} words: remove one first")
        return replace(self, words=tuple(words.values()))

    def without_oldest_learning(self) -> Self:
        """Drop the older half of its utterances and corrections."""
        newest = self.memory["time"].argsort()[(len(self.memory) + 1) // 2 :]
        corrections = self.corrections[(len(self.corrections) + 1) // 2 :]
        return replace(self, memory=self.memory[newest], corrections=corrections)


@dataclass(frozen=True, eq=False)
class Learning:
    """What a stream has learned since it was last asked."""

    profile: Profile  # All that the stream knows now.
    since: int  # Utterances after this time are new,
    corrections: tuple[Correction, ...]  # and so are these.
    utterances: int
    frames: int  # That the codebook has learned from.
    drift: float  # The share of the way from the model's templates to the speaker, 0 to 1.

    @property
    def updates(self) -> int:
        """Each utterance and each correction is one, and so is any move of the codebook."""
        return self.utterances + len(self.corrections) + bool(self.frames)

    def __add__(self, later: "Learning") -> "Learning":
        corrections = (*self.corrections, *later.corrections)[-MAX_CORRECTIONS:]
        utterances, frames = self.utterances + later.utterances, self.frames + later.frames
        return Learning(later.profile, self.since, corrections, utterances, frames, later.drift)

    def merged_into(self, stored: Profile) -> Profile:
        """Add this to a profile, which other streams may have added to since this one began."""
        own = self.profile
        new = self if own.generation == stored.generation else self._after(stored.generation)
        # Otherwise a word has changed meanwhile, and `fit_profile` must match the memory again.
        agreed = stored.matched_with == own.matched_with or not len(stored.memory)
        corrections = {c.time: c for c in (*stored.corrections, *new.corrections)}
        return replace(
            stored,
            memory=joined(stored.memory, own.memory, new.since),
            shifts=stored.shifts.joined(own.shifts, new.frames),
            matched_with=own.matched_with if agreed else "",
            corrections=tuple(corrections.values())[-MAX_CORRECTIONS:],
            utterances=stored.utterances + new.utterances,
        )

    def _after(self, moment: int) -> "Learning":
        """Return the part that was heard later. Phoneme shifts have no such part."""
        since = max(self.since, moment)
        corrections = tuple(c for c in self.corrections if c.time > moment)
        utterances = int((self.profile.memory["time"] > since).sum())
        return Learning(self.profile, since, corrections, utterances, 0, self.drift)
