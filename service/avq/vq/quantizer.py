"""What the four rules share: sample initialisation, the winner search and the update."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from avq.arrays import Floats, Ints
from avq.errors import OptionError
from avq.kernels.jit import helper
from avq.kernels.simd import LANES
from avq.vq.gains import PAPER_GAIN, Gain, HarmonicGain
from avq.vq.inputs import MAX_MAGNITUDE, Labels, as_labels, as_vectors, majority_labels
from avq.vq.search import find_nearest, nearest, pack, search_space


class DivergenceError(OptionError):
    """Punishments outweighed rewards until the prototypes overflowed."""


def bipolar(values: ArrayLike, steepness: float) -> Floats:
    """Return 2 / (1 + exp(-steepness * x)) - 1, the bipolar logistic signal of equation 48."""
    return np.asarray(np.tanh(np.asarray(values) * (steepness / 2)), np.float32)


class Run(NamedTuple):
    """One call's arrays, as the learning kernels take them."""

    samples: Floats
    order: Ints  # The sample of each step.
    gains: Floats  # The gain of each step.
    harmonic: bool
    prototypes: Floats
    packed: Floats  # The prototypes again, laid out for the search.
    wins: Ints
    distances: Floats  # Row 0: the squared distance from the current sample to each prototype.


@helper
def compete(run: Run, sample: int) -> int:
    """Return the winning prototype (equation 14)."""
    return find_nearest(run.samples, sample, run.packed, run.distances)


@helper
def step_gain(run: Run, step: int, prototype: int) -> float:
    """Return c_t for a prototype that is about to learn."""
    gain: float = run.gains[step]
    return gain / (1 + gain * run.wins[prototype]) if run.harmonic else gain


@helper
def move(run: Run, prototype: int, sample: int, weight: float) -> None:
    """m += weight * (x - m)."""
    run.wins[prototype] += 1
    x, m = run.samples[sample], run.prototypes[prototype]
    for axis in range(len(m)):
        m[axis] += np.float32(weight) * (x[axis] - m[axis])
    block = run.packed[prototype // LANES]
    for axis in range(len(m)):
        block[axis, prototype % LANES] = m[axis]


class Quantizer(ABC):
    """The competitive AVQ algorithm of section II. A subclass gives its third step, the update.

    `prototypes` is their number, or their starting vectors, which `labels` may name. Given a
    number, they start as distinct samples; supervised rules draw evenly from the classes.
    With `steepness`, inputs pass through equation 48 first, and prototypes live in its range.

    After fitting, `prototypes_` is (prototypes, dimensions), `labels_` has their names or is
    None, and `wins_` counts each one's updates. UCL and DCL use `y` only to name prototypes.
    """

    supervised: ClassVar[bool] = False

    def __init__(
        self,
        prototypes: int | ArrayLike,
        *,
        labels: ArrayLike | None = None,
        gain: Gain = PAPER_GAIN,
        steepness: float | None = None,
        epochs: int = 1,
        seed: int = 0,
    ) -> None:
        if epochs < 1:
            raise OptionError(f"epochs must be at least 1, not {epochs}")
        if steepness is not None and not steepness > 0:
            raise OptionError(f"steepness must be above 0, not {steepness}")
        self.prototypes = prototypes
        self.labels = labels
        self.gain = gain
        self.steepness = steepness
        self.epochs = epochs
        self.seed = seed

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Start afresh, and learn from the rows of X in random order, `epochs` times."""
        samples, labels = self._checked(X, y)
        self._start(samples, labels)
        passes = [self._random.permutation(len(samples)) for _ in range(self.epochs)]
        self._run(samples, labels, np.concatenate(passes))
        if labels is not None and not self.supervised:
            self.label(X, labels)
        return self

    def partial_fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Learn from the rows of X once, in their order. Prototypes keep any names they have."""
        samples, labels = self._checked(X, y)
        if not hasattr(self, "prototypes_"):
            self._start(samples, labels)
        self._run(samples, labels, np.arange(len(samples)))
        if labels is not None and self.labels_ is None:
            self.label(X, labels)
        return self

    def label(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Name each prototype by majority vote of these samples, which may be few."""
        winners = self.winners(X)
        nearest_samples = nearest(self.prototypes_, self._signals(X))
        self.labels_: Labels | None = majority_labels(
            winners, as_labels(y, len(winners)), nearest_samples
        )
        return self

    def winners(self, X: ArrayLike) -> Ints:
        """Return the index of the nearest prototype to each row of X (equation 14)."""
        if not hasattr(self, "prototypes_"):
            raise OptionError("there are no prototypes yet: call fit or partial_fit first")
        return nearest(self._signals(X), self.prototypes_)

    def predict(self, X: ArrayLike) -> Labels:
        """Return each row's winner: its label, or its index while prototypes have no names."""
        winners = self.winners(X)
        return winners if self.labels_ is None else self.labels_[winners]

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Return the share of rows whose prediction is their label."""
        predicted = self.predict(X)
        return float(np.mean(predicted == as_labels(y, len(predicted))))

    @abstractmethod
    def _learn(self, run: Run, classes: Ints, owners: Ints) -> None:
        """Make the steps. Supervised rules get the class of each sample and of each prototype."""

    def _signals(self, X: ArrayLike) -> Floats:
        vectors = as_vectors(X)
        return vectors if self.steepness is None else bipolar(vectors, self.steepness)

    def _checked(self, X: ArrayLike, y: ArrayLike | None) -> tuple[Floats, Labels | None]:
        if y is None and self.supervised:
            raise OptionError(f"{type(self).__name__} needs labels; UCL and DCL learn without")
        samples = self._signals(X)
        return samples, None if y is None else as_labels(y, len(samples))

    def _start(self, samples: Floats, labels: Labels | None) -> None:
        self._random = np.random.default_rng(self.seed)
        if isinstance(self.prototypes, int | np.integer):
            if self.labels is not None:
                raise OptionError("labels name starting vectors: give those, not their number")
            classes = labels if self.supervised else None
            chosen = _draw(samples, classes, int(self.prototypes), self._random)
            vectors, names = samples[chosen], None if classes is None else classes[chosen]
        else:
            vectors = as_vectors(self.prototypes).copy()
            names = None if self.labels is None else as_labels(self.labels, len(vectors))
            if names is None and self.supervised:
                raise OptionError(f"{type(self).__name__} needs labels= for its starting vectors")
        self.prototypes_: Floats = vectors
        self.labels_ = names
        self.wins_ = np.zeros(len(vectors), np.int64)
        self._seen = 0

    def _run(self, samples: Floats, labels: Labels | None, order: Ints) -> None:
        if samples.shape[1] != self.prototypes_.shape[1]:
            raise OptionError(
                f"expected {self.prototypes_.shape[1]} dimensions, not {samples.shape[1]}"
            )
        classes = owners = np.empty(0, np.int64)
        if self.supervised and labels is not None and self.labels_ is not None:
            codes = np.unique(np.concatenate([labels, self.labels_]), return_inverse=True)[1]
            classes, owners = codes[: len(labels)], codes[len(labels) :]
            if not (known := np.isin(classes, owners)).all():
                raise OptionError(f"no prototype has the label {labels[known.argmin()].item()!r}")
        moved = self.prototypes_.copy()
        packed = pack(moved)
        run = Run(
            samples,
            order,
            self.gain.values(self._seen, len(order)),
            isinstance(self.gain, HarmonicGain),
            moved,
            packed,
            self.wins_,
            search_space(packed),
        )
        self._learn(run, classes, owners)
        if not np.abs(moved).max() < MAX_MAGNITUDE:
            raise DivergenceError(
                "the prototypes fled without bound, as they do when most samples are"
                " misclassified: use a smaller gain, more prototypes, or SCL2"
            )
        self.prototypes_ = moved
        self._seen += len(order)


def _draw(samples: Floats, labels: Labels | None, count: int, random: np.random.Generator) -> Ints:
    """Choose the starting samples, taking the classes in turn."""
    classes = np.zeros(len(samples)) if labels is None else labels
    groups = [np.flatnonzero(classes == name) for name in np.unique(classes)]
    if not len(groups) <= count <= len(samples):
        raise OptionError(
            f"the number of prototypes must be from {len(groups)} to {len(samples)}"
            f" for these samples, not {count}"
        )
    candidates = [_distinct_first(samples, random.permutation(group), count) for group in groups]
    turns = np.concatenate([np.arange(len(group)) for group in candidates])
    return np.concatenate(candidates)[np.argsort(turns, kind="stable")[:count]]


def _distinct_first(samples: Floats, indices: Ints, count: int) -> Ints:
    """Return up to `count` of the indices, with repeats last: a prototype's twin never wins."""
    first_of: dict[bytes, int] = {}
    repeats = []
    for index in indices:
        if first_of.setdefault(samples[index].tobytes(), index) != index:
            repeats.append(index)
        if len(first_of) == count:
            break
    return np.array([*first_of.values(), *repeats][:count])
