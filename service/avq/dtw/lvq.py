"""DTW-LVQ: labelled templates, tuned so that classes separate (section 4)."""

from collections.abc import Callable, Iterable
from typing import Literal, Protocol, Self, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike

from avq.arrays import Floats, Ints
from avq.dtw.averaging import lenient_path
from avq.dtw.distances import Prototypes, all_pairs, as_sequences
from avq.dtw.estimator import SequenceEstimator
from avq.dtw.medians import Criterion, centermost, median
from avq.dtw.steps import guarded_step
from avq.errors import OptionError
from avq.vq.gains import Gain, LinearGain
from avq.vq.inputs import Labels, as_labels

Start: TypeAlias = Literal["random", "median"]
Tuning: TypeAlias = Literal["incremental", "border", "signed_median"]

TUNING_GAIN = LinearGain(0.15)
BORDER = 1.25  # A rival within this factor of the right template's distance is a threat.
INTERIOR_SHARE = 0.3  # Of a step, for a sequence that no rival threatens.
MEDIAN_SAMPLE = 256  # A class's median is sought among this many: all pairs are compared.


class Scorer(Protocol):
    """A winner search over some templates. One serves each call of `fit` or `partial_fit`."""

    def learners(self, sequence: Floats, label: object) -> list[tuple[int, float]]:
        """Return the templates that learn from a sequence, each with its signed share of a step."""

    def pair(self, sequence: Floats, template: int) -> tuple[Floats, Ints]:
        """Return the sequence's vectors, and rows of (its frame, the template's frame), if any."""

    def adopt(self, template: int, moved: Floats) -> Floats:
        """Take note that a template has moved, and return it as it is to be kept."""


class DTWLVQ(SequenceEstimator):
    """Classifies a sequence by its nearest template. By default, median first and then tuned.

    `start` is "median" or "random", for one sequence from each class, or else any starting
    templates, which `labels` names. `tuning` then runs for `epochs` passes, which may be none:

    "incremental": each sequence moves its best match by lvq_step, with q = +gain if their labels
        agree and -gain if not. With `retime`, equation 3 also moves their timing and length.
    "border": not in the paper. It carries the idea of SCL2 over to sequences. When a rival wins or
        nearly wins, it moves away and the right template moves closer; otherwise the right one
        takes a small step. It separates overlapping classes better.
    "signed_median": each template becomes the sequence of its class with the least sum of
        distances to those that it won, where other classes' sequences count negative.

    `scorer` makes a winner search of your own from the templates. It then chooses the steps.

    After fitting, `templates_` holds the sequences and `labels_` their classes.
    """

    def __init__(
        self,
        start: Start | Iterable[ArrayLike] = "median",
        *,
        labels: ArrayLike | None = None,
        tuning: Tuning = "incremental",
        epochs: int = 2,
        gain: Gain = TUNING_GAIN,
        retime: bool = False,
        criterion: Criterion = "sum",
        constrained: bool = False,
        scorer: Callable[[list[Floats]], Scorer] | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(epochs, gain, criterion, constrained, seed)
        if isinstance(start, str) and start not in get_args(Start):
            raise OptionError(f"start must be templates or one of {get_args(Start)}, not {start!r}")
        if isinstance(start, str) != (labels is None):
            raise OptionError("give labels= with starting templates, and only with them")
        if tuning not in get_args(Tuning):
            raise OptionError(f"tuning must be one of {get_args(Tuning)}, not {tuning!r}")
        if tuning == "signed_median" and criterion == "maximum":
            raise OptionError('signed medians add distances up: use "sum" or "squared"')
        self.start = start if isinstance(start, str) else as_sequences(start)
        self.labels = labels
        self.tuning = tuning
        self.retime = retime
        self.scorer = scorer

    def fit(self, X: Iterable[ArrayLike], y: ArrayLike) -> Self:
        """Start afresh, and tune on the sequences of X in random order."""
        sequences = as_sequences(X)
        labels = as_labels(y, len(sequences))
        self._start(sequences, labels)
        if self.tuning != "signed_median":
            self._tune(sequences, labels, self._shuffled(len(sequences)))
        else:
            for _ in range(self.epochs):
                self._take_signed_medians(sequences, labels)
        return self

    def partial_fit(self, X: Iterable[ArrayLike], y: ArrayLike) -> Self:
        """Take one incremental step for each sequence of X, in their order."""
        sequences = as_sequences(X)
        labels = as_labels(y, len(sequences))
        if not hasattr(self, "templates_"):
            self._start(sequences, labels)
        self._tune(sequences, labels, np.arange(len(sequences)))
        return self

    def _start(self, sequences: list[Floats], labels: Labels) -> None:
        self._random = np.random.default_rng(self.seed)
        if isinstance(self.start, str):
            names, templates = np.unique(labels), []
            for name in names:
                members = self._random.permutation(np.flatnonzero(labels == name))
                sample = [sequences[member] for member in members[:MEDIAN_SAMPLE]]
                if self.start == "random":
                    templates.append(sample[0])
                else:
                    templates.append(
                        sample[median(sample, self.criterion, constrained=self.constrained)]
                    )
        else:
            names, templates = as_labels(np.asarray(self.labels), len(self.start)), self.start
        self._begin(templates)
        self.labels_ = names
        self._anchors = list(self.templates_)

    def _tune(self, sequences: list[Floats], labels: Labels, order: Ints) -> None:
        scorer = (
            self.scorer(self.templates_) if self.scorer else self._own_scorer(sequences, labels)
        )
        for index, base_gain in zip(order, self._gains(len(order)), strict=True):
            for node, share in scorer.learners(sequences[index], labels[index]):
                vectors, path = scorer.pair(sequences[index], node)
                if len(path):
                    q = share * self._step_gain(base_gain, node)
                    length = self._next_length(node, vectors, q) if self.retime and q > 0 else 0
                    template, anchor = self.templates_[node], self._anchors[node]
                    moved = guarded_step(template, vectors, anchor, path, q, length)
                    self.templates_[node] = scorer.adopt(node, moved)

    def _own_scorer(self, sequences: list[Floats], labels: Labels) -> Scorer:
        assert self.labels_ is not None
        as_sequences([self.templates_[0], sequences[0]])
        if not (known := np.isin(labels, self.labels_)).all():
            raise OptionError(f"no template has the label {labels[known.argmin()].item()!r}")
        return _DistanceScorer(self.templates_, self.labels_, self.constrained, self.tuning)

    def _take_signed_medians(self, sequences: list[Floats], labels: Labels) -> None:
        assert self.labels_ is not None
        winners = self.winners(sequences)
        templates = list(self.templates_)
        for node, name in enumerate(self.labels_):
            won = np.flatnonzero(winners == node)
            signs = np.where(labels[won] == name, 1.0, -1.0)
            candidates = self._random.permutation(won[signs > 0])[:MEDIAN_SAMPLE]
            if len(candidates):
                distances = all_pairs(
                    [sequences[index] for index in candidates],
                    [sequences[index] for index in won],
                    constrained=self.constrained,
                )
                templates[node] = sequences[
                    candidates[centermost(distances, self.criterion, signs)]
                ]
        self._begin(templates)
        self._anchors = list(self.templates_)


class _DistanceScorer:
    """The paper's winner search, by equation 1."""

    def __init__(
        self, templates: list[Floats], labels: Labels, constrained: bool, tuning: Tuning
    ) -> None:
        self._prototypes, self._labels = Prototypes(templates), labels
        self._constrained, self._tuning = constrained, tuning

    def learners(self, sequence: Floats, label: object) -> list[tuple[int, float]]:
        distances = self._prototypes.lenient_distances(sequence, self._constrained)
        own = self._labels == label
        if self._tuning != "border":
            winner = int(distances.argmin())
            return [(winner, 1 if own[winner] else -1)]
        right = int(np.flatnonzero(own)[distances[own].argmin()])
        rivals = np.where(own, np.inf, distances)
        if rivals.min() < BORDER * distances[right]:
            return [(right, 1), (int(rivals.argmin()), -1)]
        return [(right, INTERIOR_SHARE)]

    def pair(self, sequence: Floats, template: int) -> tuple[Floats, Ints]:
        return sequence, lenient_path(
            sequence, self._prototypes.sequences[template], self._constrained
        )

    def adopt(self, template: int, moved: Floats) -> Floats:
        self._prototypes.replace(template, moved)
        return moved
