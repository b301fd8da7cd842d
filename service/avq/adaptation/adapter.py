"""One stream's use of a profile, and its learning. docs/adaptation.md explains the method."""

import time
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from avq.adaptation.codebook import AdaptedCodebook
from avq.adaptation.corrections import MAX_CORRECTIONS, Correction, corrected
from avq.adaptation.memory import is_sound, least_needed, recalled_frames
from avq.adaptation.profile import Learning, Profile
from avq.adaptation.templates import AdaptedTemplates, anchors_of
from avq.arrays import Floats, Seconds
from avq.decoding.detections import Candidate, Match
from avq.decoding.vocabulary import Vocabulary
from avq.errors import LimitError, OptionError
from avq.features.encoder import SPEECH
from avq.model.model import Model
from avq.model.words import WordModel, word_name

CORRECTABLE = 8  # A stream's latest utterances.
MAX_CHANGES = 2  # How often the correction of one utterance may be changed.
_SAME_START: Seconds = 0.01


@dataclass
class _Recent:
    """An utterance that can still be corrected."""

    start: Seconds
    time: int
    frames: Floats
    corrections: int = 0


def fit_profile(profile: Profile, model: Model) -> Profile:
    """Make a profile ready for a model. If it was not, this can take some milliseconds."""
    if profile.ready[0] == model.identity:
        return profile
    if profile.encoder != model.encoder.identity or profile.words:
        profile = _with_current_words(profile, model)
    known, vocabulary = profile.with_own_words(model), None
    stale = len(profile.memory) and not (
        profile.matched_with == known.identity
        and is_sound(profile.memory, sum(len(word.templates) for word in known.words))
    )
    if profile.words or profile.corrections or stale:
        words = corrected(known.words, known.words, profile.corrections, model.space)
        vocabulary = Vocabulary(words, model.space)
    if vocabulary and stale:
        profile = replace(profile, memory=_rematched(profile, vocabulary).memory.copy())
    own = vocabulary if profile.words or profile.corrections else None
    return _ready(replace(profile, matched_with=known.identity), model, own)


def export_model(model: Model, profile: Profile) -> Model:
    """Return an ordinary model that hears as `model` does with the profile."""
    adapter = Adapter.alone(model, profile)
    return replace(
        model, codebook=adapter.phonemes.codebook, words=tuple(adapter.templates.words())
    )


class Adapter:
    """It works on copies, so what it learns changes no other stream."""

    def __init__(
        self, model: Model, shared: Vocabulary, profile: Profile | None, *, learns: bool
    ) -> None:
        profile = fit_profile(profile or Profile.blank(model), model)
        self.templates = AdaptedTemplates(profile.ready[1] or shared, profile.memory)
        self.phonemes = AdaptedCodebook(model.codebook, profile.shifts, learns=learns)
        self._model, self._shared, self._learns = model, shared, learns
        self._known = replace(profile, memory=profile.memory[:0].copy())  # All but the memory.
        self._latest = self._saved_until = int(profile.memory["time"].max(initial=0))
        self._unsaved_corrections: deque[Correction] = deque(maxlen=MAX_CORRECTIONS)
        self._utterances = self._saved_utterances = profile.utterances
        self._saved_frames = profile.shifts.frames
        self._recent: deque[_Recent] = deque(maxlen=CORRECTABLE)

    @classmethod
    def alone(cls, model: Model, profile: Profile) -> "Adapter":
        """Make one that belongs to no stream."""
        return cls(model, Vocabulary(model.words, model.space), profile, learns=True)

    @property
    def vocabulary(self) -> Vocabulary:
        """What utterances are matched against before they come here. A correction replaces it."""
        return self.templates.vocabulary

    @property
    def own_words(self) -> list[str]:
        return [word.name for word in self._known.words]

    @property
    def uncorrected_words(self) -> tuple[WordModel, ...]:
        return self._known.with_own_words(self._model).words

    @property
    def profile(self) -> Profile:
        """A snapshot of all that it knows."""
        memory = self.templates.memory.copy()
        snapshot = replace(
            self._known, memory=memory, shifts=self.phonemes.shifts, utterances=self._utterances
        )
        own = None if self.vocabulary is self._shared else self.vocabulary
        return _ready(snapshot, self._model, own)

    def judge(self, start: Seconds, frames: Floats, match: Match) -> tuple[Candidate, ...]:
        """Return an utterance's candidates for this speaker, and only then learn from it."""
        if not self._learns:
            return self.templates.rescore(frames, match)
        self._recent.append(_Recent(start, self._count_utterance(), frames))
        return self.templates.learn(frames, match, self._latest)

    def correct(self, start: Seconds, word: str) -> None:
        for recent in reversed(self._recent):
            if abs(recent.start - start) < _SAME_START:
                if recent.corrections == MAX_CHANGES + 1:  # Each takes milliseconds.
                    raise LimitError(f"the utterance at {start:g} s has been corrected enough")
                self._teach(recent.frames, word, recent.time)
                recent.corrections += 1
                return
        raise OptionError(
            f"none of the last {CORRECTABLE} word-length utterances started at {start:g} s:"
            " give the start of a recent word or rejection"
        )

    def teach(self, frames: Floats, word: str) -> None:
        """Learn from an utterance that it has not heard, whose word is known."""
        self._teach(frames, word, self._count_utterance())

    def take_learning(self) -> Learning | None:
        utterances = self._utterances - self._saved_utterances
        frames = self.phonemes.shifts.frames - self._saved_frames
        if not (utterances or frames or self._unsaved_corrections):
            return None
        corrections = tuple(self._unsaved_corrections)
        learning = Learning(
            self.profile, self._saved_until, corrections, utterances, frames, self.templates.drift
        )
        self._saved_until, self._saved_utterances = self._latest, self._utterances
        self._saved_frames += frames
        self._unsaved_corrections.clear()
        return learning

    def warm_up(self, frames: Floats) -> None:
        """Compile or load every kernel of adaptation. It is of no use afterwards."""
        anchors_of(self._shared)
        # A correction lays its vocabulary out again, which is quick for a single word.
        few = replace(self._model, words=self._model.words[:1])
        utterance = np.resize(frames, (self._shared.longest + 1, frames.shape[1]))
        Adapter.alone(few, Profile.blank(few)).teach(utterance, few.vocabulary[0])
        least_needed(self.templates.memory)
        utterance[:, SPEECH:] = 1
        self.phonemes.hear(utterance)
        self.phonemes.flush()

    def _count_utterance(self) -> int:
        self._utterances += 1
        self._latest = max(time.time_ns(), self._latest + 1)
        return self._latest

    def _teach(self, frames: Floats, word: str, moment: int) -> None:
        word, vocabulary, known = word_name(word), self.vocabulary, self._known
        if word not in vocabulary.names:
            raise OptionError(f"the model has no word {word!r}; choose from its vocabulary")
        anchors, space = known.with_own_words(self._model).words, vocabulary.space
        others = tuple(other for other in known.corrections if other.time != moment)
        if len(others) < len(known.corrections):  # It replaces one, whose step must be undone.
            vocabulary = Vocabulary(corrected(anchors, anchors, others, space), space)
        match = vocabulary.match(frames, vocabulary.thresholds)
        shortest = min(map(len, vocabulary.words[vocabulary.names.index(word)].templates))
        if match is None or 2 * len(frames) < shortest:
            raise OptionError(f"the utterance is too short to be {word!r}")
        self.templates.forget(moment)
        heard = self.templates.learn(frames, match, moment, word)[0].word
        correction = Correction(moment, word, "" if heard == word else heard, frames)
        words = corrected(vocabulary.words, anchors, [correction], space)
        self.templates.vocabulary = Vocabulary(words, space)
        self._known = replace(known, corrections=(*others, correction)[-MAX_CORRECTIONS:])
        self._unsaved_corrections.append(correction)


def _with_current_words(profile: Profile, model: Model) -> Profile:
    """Return the profile in the model's spaces, with any second looks that its words lack."""
    # Slow to import, and `avq recognize --adapt` needs neither.
    from avq.adaptation.migration import migrated
    from avq.enrollment.second_look import with_second_looks

    profile = migrated(profile, model)
    words = with_second_looks(replace(model, words=profile.words)).words
    return replace(profile, words=words)


def _ready(profile: Profile, model: Model, own: Vocabulary | None) -> Profile:
    object.__setattr__(profile, "ready", (model.identity, own))  # `replace` drops it again.
    return profile


def _rematched(profile: Profile, vocabulary: Vocabulary) -> AdaptedTemplates:
    """Hear the remembered utterances again, in order, with words that have changed."""
    templates = AdaptedTemplates(vocabulary, profile.memory[:0])
    taught = {c.time: c.word for c in profile.corrections if c.word in vocabulary.names}
    for record in profile.memory[profile.memory["time"].argsort()]:
        frames, moment = recalled_frames(record), int(record["time"])
        if match := vocabulary.match(frames, vocabulary.thresholds):
            templates.learn(frames, match, moment, taught.get(moment, ""))
        else:
            templates.keep(record)
    return templates
