"""DTW-LVQ on a model's words, with the recogniser's own score as the winner search."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from avq.arrays import Floats, Ints
from avq.decoding.vocabulary import Vocabulary, left_out_costs
from avq.dtw.lvq import DTWLVQ
from avq.features.encoder import VECTOR, unit_length
from avq.model.model import Space
from avq.model.words import WordModel
from avq.vq.gains import Gain

Example: TypeAlias = tuple[str | None, Floats]  # A word, or None, and an utterance's frames.

_EPOCHS = 3
_MAX_STEPS = 60_000
_MIN_SHARE = 0.1  # Smaller steps are not worth tracing a path for.
_BATCH = 64  # Examples between two layouts of the moved templates.
_NO_WORD = ""


def tune(
    words: Sequence[WordModel],
    movable: set[str],
    examples: Sequence[Example],
    space: Space,
    rng: np.random.Generator,
) -> list[WordModel]:
    """Return the words, after those that are `movable` have learned from the examples."""

    def with_templates(templates: Sequence[Floats]) -> list[WordModel]:
        moved = iter(templates)
        return [replace(w, templates=tuple(next(moved) for _ in w.templates)) for w in words]

    lvq = DTWLVQ(
        [template for word in words for template in word.templates],
        labels=[word.name for word in words for _ in word.templates],
        scorer=lambda templates: _Scorer(Vocabulary(with_templates(templates), space), movable),
    )
    order = np.concatenate([rng.permutation(len(examples)) for _ in range(_EPOCHS)])[:_MAX_STEPS]
    size = max(_BATCH, len(words))
    for first in range(0, len(order), size):
        names, frames = zip(*(examples[i] for i in order[first : first + size]), strict=True)
        lvq.gain = Gain(space.calibration.tuning.gain * (1 - first / len(order)))
        lvq.partial_fit(frames, [name or _NO_WORD for name in names])
    return with_templates(lvq.templates_)


class _Scorer:
    """An example's own best template, its best rival and "no word" share out the odds.

    The own template is drawn toward the example by the share that it lacks, and the rival is
    pushed away by the share that it took. So an example that wins clearly moves nothing.
    """

    def __init__(self, vocabulary: Vocabulary, movable: set[str]) -> None:
        self._vocabulary, self._movable = vocabulary, movable
        self._owners = np.array(vocabulary.names, object)[vocabulary.word_of]

    def learners(self, sequence: Floats, label: object) -> list[tuple[int, float]]:
        rule, log_odds = (
            self._vocabulary.space.calibration.tuning,
            self._vocabulary.log_odds(sequence),
        )
        own = np.where(self._owners == label, log_odds, -np.inf)
        rivals = np.where(self._owners == label, -np.inf, log_odds)
        right, nothing = (0.0, -np.inf) if label == _NO_WORD else (float(own.max()), 0.0)
        if right < rule.hopeless:
            return []
        contest = np.array([right - rule.margin, rivals.max(), nothing]) / rule.softness
        won, lost, _ = np.exp(contest - np.logaddexp.reduce(contest)).tolist()
        shares = (int(own.argmax()), (1 - won) * (label != _NO_WORD)), (int(rivals.argmax()), -lost)
        return [
            (t, q) for t, q in shares if abs(q) > _MIN_SHARE and self._owners[t] in self._movable
        ]

    def pair(self, sequence: Floats, template: int) -> tuple[Floats, Ints]:
        costs = left_out_costs(sequence, self._vocabulary.space)
        path = self._vocabulary.templates.align(template, sequence, *costs).path
        return np.ascontiguousarray(sequence[:, VECTOR]), np.column_stack([path, range(len(path))])

    def adopt(self, template: int, moved: Floats) -> Floats:
        return unit_length(moved)
