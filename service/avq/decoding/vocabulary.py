"""A set of words made ready to match, and the one score that they all compete on.

A template's score is the mean similarity along its best path, less a cost for speech that the
path leaves out. Its log-odds against "none of the words" rise in a line from its threshold.
"""

import math
import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from avq.arrays import Floats, Ints, Seconds
from avq.decoding.confidence import rank
from avq.decoding.detections import Match
from avq.decoding.graph import Graph, Lexicon, Mask
from avq.dtw.match import Templates
from avq.features.encoder import SPEECH
from avq.kernels.jit import kernel
from avq.model.model import Space
from avq.model.words import WordModel

_GAP = r"[\s_-]+"  # Between the words of a name.
_PHRASE: Seconds = 0.6


class Vocabulary:
    """It never changes, so any number of streams share one."""

    def __init__(self, words: Sequence[WordModel], space: Space) -> None:
        self.words, self.space = tuple(words), space
        self.names = tuple(word.name for word in words)
        self.sharpness = space.calibration.scoring.sharpness
        self.templates = Templates([t for word in words for t in word.templates], space.dimensions)
        counts = np.array([len(word.templates) for word in words], np.int64)
        self.word_of: Ints = np.repeat(np.arange(len(words)), counts)  # For each template.
        ends = counts.cumsum().tolist()
        self.templates_of = dict(zip(self.names, map(range, [0, *ends], ends), strict=False))
        self.longest = int(self.templates.lengths.max(initial=0))
        self.thresholds, self.spot_thresholds = (
            np.array([t for word in words for t in thresholds(word, word, space, spot)], np.float32)
            for spot in (False, True)
        )

    def log_odds(self, frames: Floats) -> Floats:
        """Return each template's log-odds for being all the speech of an utterance."""
        scores = self.templates.best(frames, *left_out_costs(frames, self.space))
        return self.sharpness * (scores - self.thresholds)

    def match(self, frames: Floats, thresholds: Floats) -> Match | None:
        """Match `frames` as a whole. None if they are too few for every template."""
        costs = left_out_costs(frames, self.space)
        scores = self.templates.likeliest(frames, *costs, thresholds)
        return self.settle(self.sharpness * (scores - thresholds), frames, costs)

    def settle(
        self, log_odds: Floats, frames: Floats, costs: tuple[Floats, Floats]
    ) -> Match | None:
        """Return the match that these log-odds make."""
        candidates, best = rank(log_odds, self.word_of, self.names)
        if not candidates:
            return None
        winner = best.item(0)
        return Match(candidates, winner, self.templates.align(winner, frames, *costs), log_odds)

    @cached_property
    def graph(self) -> Graph:
        return Graph.loop(len(self.words))

    @cached_property
    def lexicon(self) -> Lexicon:
        return Lexicon.of([word.templates for word in self.words], self.space.dimensions)

    @cached_property
    def names_by_letters(self) -> dict[str, str]:
        """Each name under its letters alone, by which the names of its parts find it."""
        return {letters_of(name): name for name in self.names}

    @cached_property
    def continuations(self) -> dict[str, list[str]]:
        """For the letters of the first words of some names, those names."""
        found: dict[str, list[str]] = {}
        for name in self.names:
            for gap in re.finditer(_GAP, name):
                found.setdefault(letters_of(name[: gap.start()]), []).append(name)
        return found

    @cached_property
    def is_phrase(self) -> Mask:
        """Whether each word is long enough to hold a pause, or to begin with another."""
        lengths = np.bincount(self.word_of, self.templates.lengths) / np.bincount(self.word_of)
        named = np.array([bool(re.search(_GAP, name)) for name in self.names], np.bool_)
        return np.asarray(named | (lengths >= self.space.frames(_PHRASE)))

    @cached_property
    def has_phrases(self) -> bool:
        return bool(self.is_phrase.any())


def letters_of(*names: str) -> str:
    return re.sub(_GAP, "", "".join(names).casefold())


def thresholds(word: WordModel, form: WordModel, space: Space, spot: bool) -> list[float]:
    """Return the thresholds in force for `form`, which is a word or its second look."""
    rule, own = space.calibration.spotting, list(form.thresholds)
    if spot:
        lengths = (len(template) * space.frame_seconds for template in form.templates)
        chance = [rule.chance_score + rule.chance_rise / math.sqrt(seconds) for seconds in lengths]
        own = [
            max(threshold - rule.slack, least) for threshold, least in zip(own, chance, strict=True)
        ]
    rise = word.rise / space.calibration.scoring.sharpness
    return [threshold + rise for threshold in own]


def left_out_costs(frames: Floats, space: Space) -> tuple[Floats, Floats]:
    """Return the cost of the speech before each frame, and of that after it."""
    before, after = np.empty(len(frames), np.float32), np.empty(len(frames), np.float32)
    scoring = space.calibration.scoring
    _add_up_speech(frames, scoring.left_out_cost, scoring.clear_speech, before, after)
    return before, after


@kernel
def _add_up_speech(
    frames: Floats, cost: float, clear: float, before: Floats, after: Floats
) -> None:
    total = 0.0
    for t in range(len(frames)):
        before[t] = total
        total += cost / (1 + np.exp(clear - max(frames[t, SPEECH], -30.0)))
        after[t] = total
    for t in range(len(frames)):
        after[t] = total - after[t]
