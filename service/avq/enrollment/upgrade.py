"""Carry words over to a model with other networks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from avq.enrollment.fitting import fit_in_space
from avq.enrollment.second_look import with_second_looks
from avq.enrollment.takes import TakeFinder
from avq.enrollment.thresholds import recorded_thresholds
from avq.enrollment.typed import typed_word
from avq.errors import ModelError
from avq.model.file import load_model
from avq.model.migration import Migration, find_migration, fingerprint
from avq.model.model import Model
from avq.model.words import StoredTake, WordModel


def upgraded(model: Model, target: Model) -> Model:
    """Return `target`, with the words of `model` in place of its own."""
    if model.encoder.identity == target.encoder.identity:
        target = replace(target, codebook=model.codebook)  # It may be the user's own.
        words = model.words if _same_look(model, target) else without_second_looks(model.words)
    else:
        words = carried_over(model.words, model.encoder.identity, target)
    return with_second_looks(replace(target, words=words))


def without_second_looks(words: Sequence[WordModel]) -> tuple[WordModel, ...]:
    return tuple(replace(word, second_look=None) for word in words)


def carried_over(words: Sequence[WordModel], encoder: str, target: Model) -> tuple[WordModel, ...]:
    """Make words of the encoder with that identity again, for the encoder of `target`.

    A word is rebuilt from its spelling and its takes' band powers where it has those. The vectors
    of any other are translated by a migration, which is somewhat less exact.
    """
    finder, migration = TakeFinder(target), find_migration(encoder, target.encoder.identity)
    wordless, takes, rebuilt = replace(target, words=()), {}, {}
    for word in words:
        recorded = len(word.templates) > word.typed_templates
        if recorded and not (
            word.takes and word.has_band_powers and target.encoder.hears_fine_bands
        ):
            if migration is None:
                raise ModelError(
                    f"the word {word.name!r} has no band powers to be rebuilt from, and avq cannot"
                    f" translate from its encoder {encoder}: remove it, and record it again"
                )
            rebuilt[word.name] = _migrated(word, migration, target)
        elif recorded:
            takes[word.name] = [finder.restore(take) for take in word.takes]
    fitted = fit_in_space(
        target.space, [*rebuilt.values()], takes, (), "lvq", np.random.default_rng(0)
    )
    rebuilt = {word.name: word for word in fitted}

    def finished(old: WordModel) -> WordModel:
        new = rebuilt.get(old.name)
        if old.phonemes:
            new = typed_word(wordless.with_word(new) if new else wordless, old.name, old.phonemes)
        assert new
        return replace(new, sensitivity=old.sensitivity)

    return tuple(map(finished, words))


def _migrated(word: WordModel, migration: Migration, target: Model) -> WordModel:
    """Return the recorded part of a word, in the space of `target`."""
    takes = tuple(StoredTake(migration.translate(take.vectors), take.levels) for take in word.takes)
    recorded, copied = word.templates[word.typed_templates :], 0
    while copied < len(recorded) and fingerprint(recorded[copied]) in migration.shipped_templates:
        copied += 1
    templates = [migration.translate(template) for template in recorded[copied:]]
    if copied and (shipped := load_model()).encoder.identity == target.encoder.identity:
        # It is a copy of a shipped word, and the new one was trained on all the recordings.
        base = shipped.word(word.name)
        added = [
            recorded_thresholds([t], [t], target.space)[0] - migration.slack for t in templates
        ]
        return replace(
            base,
            templates=(*base.templates, *templates),
            thresholds=(*base.thresholds, *added),
            personal=tuple(range(len(base.templates), len(base.templates) + len(added))),
        )
    templates = [migration.translate(template) for template in recorded[:copied]] + templates
    thresholds = recorded_thresholds(
        templates, [t.vectors for t in takes] or templates, target.space
    )
    lowered = tuple(threshold - migration.slack for threshold in thresholds)
    return WordModel(word.name, tuple(templates), lowered, takes, word.take_count)


def _same_look(first: Model, second: Model) -> bool:
    looks = [model.second_look and model.second_look.identity for model in (first, second)]
    return looks[0] == looks[1]
