"""Teach a model words from takes: one a word or thousands, by the same steps."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import get_args

import numpy as np

from avq.arrays import Floats
from avq.decoding.vocabulary import Vocabulary
from avq.dtw.distances import all_pairs
from avq.enrollment.fitting import KEPT_TAKES, Method, fit_in_space
from avq.enrollment.second_look import with_second_looks
from avq.enrollment.takes import Take, TakeFinder, as_utterance
from avq.enrollment.typed import typed_word
from avq.errors import LimitError, OptionError
from avq.families import family_of
from avq.model.model import MAX_WORDS, Model, Space
from avq.model.words import word_name
from avq.papers.words import fit_paper_words

_ALIKE_LOG_ODDS = 1.0


def fit_words(
    base: Model,
    takes: Mapping[str, Sequence[Take]],
    counter_examples: Iterable[Floats] = (),
    method: Method = "lvq",
    seed: int = 0,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Model:
    """Return `base` with these words added or extended. Its other words stay as they are.

    Counter-examples are recordings of anything that is none of the words.
    """
    if method not in get_args(Method):
        raise OptionError(
            f"the method must be one of {', '.join(get_args(Method))}, not {method!r}"
        )
    taught: dict[str, list[Take]] = {}
    for name, word_takes in takes.items():
        if not word_takes:
            raise OptionError(f"{name!r} has no usable take: record it again")
        taught.setdefault(word_name(name), []).extend(word_takes)
    if len(base.vocabulary | taught.keys()) > MAX_WORDS:
        raise LimitError(f"a model may have at most {MAX_WORDS} words")
    if not taught:
        return base
    if not family_of(base).learned:
        spoken = {name: [take.vectors for take in said] for name, said in taught.items()}
        return fit_paper_words(base, spoken, method, seed, progress)

    finder, rng = TakeFinder(base), np.random.default_rng(seed)
    others = [take for samples in counter_examples for take in finder.utterances(samples)]
    words = fit_in_space(base.space, base.words, taught, others, method, rng, progress)
    # A word that was fitted afresh has lost its second look, and is rebuilt from all its takes.
    afresh = {word.name for word in words if word.name in base.vocabulary and not word.second_look}
    new = {name: said for name, said in taught.items() if name not in afresh}
    model = with_second_looks(replace(base, words=tuple(words)), new, others, method, seed)
    progress(1, 1)
    return model


def without_take(model: Model, name: str, index: int) -> Model:
    """Return the model with a word fitted again, from all its takes but one."""
    word = model.word(name)
    if word.take_count > len(word.takes):
        raise OptionError(
            f"{name!r} has kept only {len(word.takes)} of its {word.take_count} takes, so it cannot"
            " be fitted again without one: teach it afresh with --replace"
        )
    if not 0 <= index < len(word.takes):
        raise OptionError(f"{name!r} has no take {index + 1}: --list shows its {len(word.takes)}")
    kept = word.takes[:index] + word.takes[index + 1 :]
    if not (kept or word.phonemes):
        raise OptionError(f"that is the only take of {name!r}: remove the word with --remove")
    rest = model.without_word(name)
    if word.phonemes:
        rest = rest.with_word(typed_word(rest, name, word.phonemes))
    if kept:
        rest = fit_words(rest, {name: [*map(TakeFinder(model).restore, kept)]})
    return model.with_word(replace(rest.word(name), sensitivity=word.sensitivity))


def take_distances(vectors: Sequence[Floats]) -> Floats:
    """Return how far each take is from the nearer of the others. A lone take is at 0."""
    if len(vectors) < 2:
        return np.zeros(len(vectors), np.float32)
    sample = np.linspace(0, len(vectors) - 1, min(len(vectors), KEPT_TAKES)).astype(int)
    distances = all_pairs(vectors, [vectors[i] for i in sample])
    distances[sample, np.arange(len(sample))] = np.nan
    return np.asarray(np.nanquantile(distances, 0.25, axis=1, method="lower"))


def odd_takes(vectors: Sequence[Floats], space: Space) -> list[int]:
    """Return the indices of takes that are unlike the others. Of two unlike takes, both."""
    far = take_distances(vectors) > space.calibration.thresholds.odd_distance
    return [int(index) for index in np.flatnonzero(far)]


def similar_words(model: Model) -> list[tuple[str, str]]:
    """Return the pairs of words of which one would pass for the other."""
    if not family_of(model).learned:
        return []
    vocabulary = Vocabulary(model.words, model.space)
    pairs = set()
    for index, word in enumerate(model.words):
        said = [take.vectors for take in word.takes[:3]] or word.templates
        log_odds = np.median(
            [vocabulary.log_odds(as_utterance(v, model.space)) for v in said], axis=0
        )
        for other in vocabulary.word_of[log_odds > _ALIKE_LOG_ODDS].tolist():
            if other != index:
                pairs.add((min(index, other), max(index, other)))
    return [(model.vocabulary[a], model.vocabulary[b]) for a, b in sorted(pairs)]
