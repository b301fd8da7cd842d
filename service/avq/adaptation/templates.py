"""The templates of one speaker: a vocabulary, as a memory of utterances has adapted it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from weakref import WeakKeyDictionary

import numpy as np

from avq.adaptation import replay
from avq.adaptation.memory import (
    MAX_UTTERANCES,
    NOBODY,
    POINTS,
    RIVALS,
    Memory,
    least_needed,
    new_memory,
    sample_points,
)
from avq.arrays import Floats
from avq.decoding.confidence import rank
from avq.decoding.detections import Candidate, Match
from avq.decoding.vocabulary import Vocabulary, left_out_costs
from avq.features.encoder import unit_length
from avq.kernels.jit import unchecked
from avq.model.calibration import FORMAT_1_CALIBRATION
from avq.model.words import MAX_TEMPLATES, WordModel

# A runner-up does not compete this far behind the best word, or with log-odds this low.
_OUTCLASSED = 4.5
_HOPELESS = -7.0
_EXPORTED_WEIGHT = 0.5


_anchors: WeakKeyDictionary[Vocabulary, replay.Anchors] = WeakKeyDictionary()


def anchors_of(vocabulary: Vocabulary) -> replay.Anchors:
    """Return what all the adapting streams of a vocabulary share."""
    if vocabulary not in _anchors:
        points = [sample_points(t) for word in vocabulary.words for t in word.templates]
        _anchors[vocabulary] = replay.Anchors(
            np.array(points, np.float32),
            vocabulary.thresholds,
            vocabulary.word_of,
            vocabulary.sharpness,
        )
    return _anchors[vocabulary]


@cache
def _competition(dimensions: int) -> Callable[..., None]:
    """Return `replay.compete` without the check of its types, which takes as long as it does."""
    floats, ints = np.zeros(1, np.float32), np.zeros(1, np.int64)
    rows, memory = replay.workspace(dimensions), new_memory(1, dimensions)
    anchors = replay.Anchors(rows[None], floats, ints, 1.0)
    rule = FORMAT_1_CALIBRATION.adapting  # Only its type matters.
    return unchecked(
        replay.compete, memory, rows, ints, floats, ints, anchors, rule, True, rows, floats
    )


class AdaptedTemplates:
    """The model's templates still compete beside these, so another speaker loses nothing."""

    def __init__(self, vocabulary: Vocabulary, memory: Memory) -> None:
        self.vocabulary, self.rule = vocabulary, vocabulary.space.calibration.adapting
        dimensions = memory["vectors"].shape[-1]
        self._records = new_memory(MAX_UTTERANCES + 1, dimensions)  # The spare is for a new one.
        self._records[: len(memory)] = memory
        self._count = len(memory)
        self._kernel, self._sums = _competition(dimensions), replay.workspace(dimensions)
        self._times, self._taught = self._records["time"], self._records["taught"]

    @property
    def memory(self) -> Memory:
        return self._records[: self._count]

    @property
    def drift(self) -> float:
        """The share of the way that templates have gone from the model's to the speaker."""
        weights, fits, first_fits = (self.memory[key] for key in ("weights", "fits", "first_fits"))
        gone, way = (weights * (fits - first_fits)).sum(), (weights * (1 - first_fits)).sum()
        return float(np.clip(gone / max(way, 1e-6), 0, 1))

    def rescore(self, frames: Floats, match: Match) -> tuple[Candidate, ...]:
        """Return an utterance's candidates for this speaker, and learn nothing from it."""
        return self._compete(frames, match, "", learn=False)

    def learn(
        self, frames: Floats, match: Match, time: int, word: str = ""
    ) -> tuple[Candidate, ...]:
        """Rescore an utterance, and then learn from it: as `word`, if that is known."""
        self._times[self._count] = time
        candidates = self._compete(frames, match, word, learn=True)
        if self._count < MAX_UTTERANCES:
            self._count += 1
        else:
            self._records[least_needed(self._records)] = self._records[-1]
        return candidates

    def keep(self, utterance: np.void) -> None:
        """Remember one that none of these words can match, for the words of another model."""
        blank = new_memory(1, utterance["vectors"].shape[1])[0]
        blank["taught"] = blank["owner"] = blank["templates"] = NOBODY
        for name in ("time", "length", "speech", "vectors"):
            blank[name] = utterance[name]
        self._records[self._count] = blank
        self._count += 1

    def forget(self, time: int) -> None:
        for row in np.flatnonzero(self.memory["time"] == time):
            self._count -= 1
            self._records[row] = self._records[self._count]

    def words(self) -> Iterator[WordModel]:
        """Yield the vocabulary's words, each with the templates that it has gained."""
        anchors, templates_of = anchors_of(self.vocabulary), self.vocabulary.templates_of
        for word in self.vocabulary.words:
            templates, thresholds = list(word.templates), list(word.thresholds)
            for place, index in enumerate(templates_of[word.name]):
                weight, rise, trusted = replay.adapted_template(
                    self.memory, index, anchors, self.rule, self._sums
                )
                if trusted and weight > _EXPORTED_WEIGHT and len(templates) < MAX_TEMPLATES:
                    templates.append(_moved(templates[place], self._sums[:POINTS, :-POINTS]))
                    thresholds.append(
                        thresholds[place] + rise * weight / (weight + self.rule.anchor)
                    )
            personal = (*word.personal, *range(len(word.templates), len(templates)))
            yield replace(
                word, templates=tuple(templates), thresholds=tuple(thresholds), personal=personal
            )

    def _compete(
        self, frames: Floats, match: Match, word: str, *, learn: bool
    ) -> tuple[Candidate, ...]:
        """Return the candidates, with what adaptation adds to the log-odds of the first few."""
        anchors, templates_of = anchors_of(self.vocabulary), self.vocabulary.templates_of
        log_odds, frames = match.log_odds, np.ascontiguousarray(frames, np.float32)
        if word:  # Among many words, a match gives no score to those that have no chance.
            log_odds = self.vocabulary.log_odds(frames).astype(np.float32)
        rivals, paths = [match.template, len(match.alignment.path)], [match.alignment.path]
        names = [candidate.word for candidate in match.candidates[:RIVALS]]
        if word and word not in names:
            names[RIVALS - 1 :] = [word]
        taught, costs = 0 if word == names[0] else NOBODY, None
        least = max(log_odds.item(match.template) - _OUTCLASSED, _HOPELESS)
        for name in names[1:]:
            template = max(templates_of[name], key=log_odds.item)
            if not word and log_odds.item(template) < least:
                break
            costs = costs or left_out_costs(frames, self.vocabulary.space)
            if len(path := self.vocabulary.templates.align(template, frames, *costs).path):
                taught = len(paths) if name == word else taught
                rivals += template, len(path)
                paths.append(path)
        self._taught[self._count] = taught
        memory, gains = self._records[: self._count + 1], np.empty(len(paths), np.float32)
        joined = np.concatenate(paths) if len(paths) > 1 else paths[0]
        contest = frames, np.array(rivals, np.int64), log_odds, joined
        self._kernel(memory, *contest, anchors, self.rule, learn, self._sums, gains)
        if learn:
            replay.take_steps(memory, self.rule)
        if not gains.any():
            return match.candidates
        log_odds = log_odds.copy()
        log_odds[rivals[::2]] += gains
        return rank(log_odds, self.vocabulary.word_of, self.vocabulary.names)[0]


def _moved(template: Floats, sums: Floats) -> Floats:
    """Move a template as its points have moved."""
    moves = unit_length(sums) - sample_points(template)
    frames = np.arange(len(template))
    between = [np.interp(frames, sample_points(frames), axis) for axis in moves.T]
    return unit_length(template + np.array(between, np.float32).T)
