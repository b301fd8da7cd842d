"""From takes to templates in one space: the median, the DTW average, DTW-LVQ, then thresholds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np

from avq.arrays import Floats
from avq.dtw.averaging import average_many
from avq.dtw.distances import all_pairs
from avq.dtw.medians import median
from avq.enrollment.takes import Take, as_utterance
from avq.enrollment.thresholds import raised_over, recorded_thresholds
from avq.enrollment.tuning import Example, tune
from avq.features.encoder import unit_length
from avq.model.model import Space
from avq.model.words import MAX_TEMPLATES, StoredTake, WordModel

Method: TypeAlias = Literal["random", "median", "lvq"]

KEPT_TAKES = 16  # For each word. Enough to extend it, and to defend it when others are tuned.
_MAX_KEPT_TAKES = 12_000  # Of all words, so that the largest vocabulary fits in a file.
TAKES_PER_TEMPLATE = 30
MAX_CLUSTERS = 4
_MEDIAN_SAMPLE = 64
_AVERAGE_SAMPLE = 400


def fit_in_space(
    space: Space,
    known: Sequence[WordModel],
    takes: Mapping[str, Sequence[Take]],
    counter_examples: Sequence[Take],
    method: Method,
    rng: np.random.Generator,
    progress: Callable[[int, int], None] = lambda done, total: None,
    far: int = 0,
) -> list[WordModel]:
    """Return the known words, with those in `takes` added or extended.

    `far` counts further counter-examples, which were left out for being like none of the words.
    """
    if not takes:
        return list(known)
    words = {word.name: word for word in known}
    kept = min(KEPT_TAKES, _MAX_KEPT_TAKES // len(words.keys() | takes.keys()))
    examples: list[Example] = [
        (word.name, as_utterance(take.vectors, space)) for word in known for take in word.takes
    ]
    for done, (name, said) in enumerate(takes.items(), 1):
        word = _extended(words.get(name), name, [take.stored for take in said], space, method, rng)
        sample = sorted(rng.permutation(len(word.takes))[:kept])
        words[name] = replace(word, takes=tuple(word.takes[i] for i in sample))
        examples += [(name, take.frames) for take in said]
        progress(done, len(takes) + 1)
    examples += [(None, take.frames) for take in counter_examples]
    fitted = list(words.values())
    if method == "lvq":
        fitted = tune(fitted, set(takes), examples, space, rng)
    return raised_over(fitted, set(takes), examples, space, far)


def _extended(
    old: WordModel | None,
    name: str,
    new: list[StoredTake],
    space: Space,
    method: Method,
    rng: np.random.Generator,
) -> WordModel:
    # A word that has kept all its takes is fitted afresh. Any other keeps its templates.
    afresh = old is None or old.take_count <= len(old.takes)
    takes = [*old.takes, *new] if old else new
    vectors = [take.vectors for take in (takes if afresh else new)]
    templates = first_templates(vectors, method, rng)
    thresholds = recorded_thresholds(templates, vectors, space)
    if old is None:
        return WordModel(name, tuple(templates), tuple(thresholds), tuple(takes), len(takes))
    # When there is no more room, the latest additions give way, never the first training.
    stay = min(
        old.typed_templates if afresh else len(old.templates), MAX_TEMPLATES - len(templates)
    )
    added = () if afresh else range(stay, stay + len(templates))
    return replace(
        old,
        templates=(*old.templates[:stay], *templates),
        thresholds=(*old.thresholds[:stay], *thresholds),
        takes=tuple(takes),
        take_count=old.take_count + len(new),
        second_look=None if afresh else old.second_look,
        personal=(*(index for index in old.personal if index < stay), *added),
    )


def first_templates(
    takes: Sequence[Floats], method: Method, rng: np.random.Generator
) -> list[Floats]:
    """Return a word's templates before tuning. Many takes give one for each way of saying it."""
    takes = [takes[i] for i in rng.permutation(len(takes))[:_AVERAGE_SAMPLE]]
    if method == "random":
        return [takes[0]]
    if method == "median":
        return [takes[median(takes[:_MEDIAN_SAMPLE])]]
    count = min(max(len(takes) // TAKES_PER_TEMPLATE, 1), MAX_CLUSTERS)
    groups = np.array_split(np.argsort([len(take) for take in takes], kind="stable"), count)
    templates = [average([takes[i] for i in sorted(group)]) for group in groups]
    for _ in range(2 * (count > 1)):
        winners = all_pairs(takes, templates).argmin(1)
        templates = [
            average([takes[i] for i in np.flatnonzero(winners == group)])
            for group in np.unique(winners)
            if np.sum(winners == group) >= TAKES_PER_TEMPLATE // 4
        ]
    return templates


def average(takes: Sequence[Floats]) -> Floats:
    """Average takes, starting from their median so that an odd one cannot set the timing."""
    centre = median(takes[:_MEDIAN_SAMPLE])
    ordered = [takes[centre], *takes[:centre], *takes[centre + 1 :]]
    return unit_length(average_many(ordered, refinements=2, constrained=True))
