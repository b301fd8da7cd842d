"""A caller's corrections, each applied to the words' own templates as one step of DTW-LVQ."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from avq.arrays import Floats
from avq.decoding.vocabulary import left_out_costs
from avq.dtw.match import Templates
from avq.dtw.steps import lvq_step
from avq.features.encoder import VECTOR, unit_length
from avq.model.model import Space
from avq.model.words import WordModel

MAX_CORRECTIONS = 40  # The latest are kept.
PULL = 0.3
PUSH = -0.15
# Corrections raise a template's threshold at most this share of the way to a perfect score.
_HIGHEST_RISE = 0.25


class Correction(NamedTuple):
    """An utterance whose word is known."""

    time: int  # The same as in the memory of utterances.
    word: str
    mistaken_for: str  # Empty if no other word won it.
    frames: Floats


def corrected(
    words: Sequence[WordModel],
    anchors: Sequence[WordModel],
    corrections: Iterable[Correction],
    space: Space,
) -> tuple[WordModel, ...]:
    """Draw each correction's word toward it, and push away the word that it was mistaken for.

    `anchors` are the same words before any correction. Templates keep their places and lengths.
    """
    result, first = {word.name: word for word in words}, {word.name: word for word in anchors}
    for correction in corrections:
        if correction.word in result:
            for name, q in ((correction.word, PULL), (correction.mistaken_for, PUSH)):
                if name in result:
                    result[name] = _stepped(result[name], first[name], correction.frames, q, space)
    return tuple(result.values())


def _stepped(
    word: WordModel, anchor: WordModel, frames: Floats, q: float, space: Space
) -> WordModel:
    matcher, costs = Templates(word.templates, space.dimensions), left_out_costs(frames, space)
    best = int((matcher.best(frames, *costs) - word.thresholds).argmax())
    path = matcher.align(best, frames, *costs).path
    if not len(path):
        return word
    templates, thresholds = list(word.templates), list(word.thresholds)
    moved = lvq_step(
        templates[best], frames[path, VECTOR], q, anchor=anchor.templates[best], aligned=True
    )
    templates[best] = unit_length(moved)
    highest = anchor.thresholds[best] + _HIGHEST_RISE * (1 - anchor.thresholds[best])
    thresholds[best] += max(q, 0) * (highest - thresholds[best])
    personal = tuple(sorted({*word.personal, best})) if q > 0 else word.personal
    return replace(
        word, templates=tuple(templates), thresholds=tuple(thresholds), personal=personal
    )
