"""DTW-SOM: a self-organising map with a whole sequence at each node (section 4)."""

from collections.abc import Callable, Iterable
from typing import Literal, Self, TypeAlias, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from avq.arrays import Floats, Ints
from avq.dtw.averaging import average_many, blend, lenient_path
from avq.dtw.distances import Prototypes, all_pairs, as_sequences
from avq.dtw.estimator import SequenceEstimator
from avq.dtw.medians import Criterion, centermost
from avq.errors import OptionError
from avq.vq.gains import Gain, LinearGain
from avq.vq.inputs import as_labels, majority_labels

Training: TypeAlias = Literal["incremental", "batch_mean", "batch_median"]

ORDERING_GAIN = LinearGain(0.5)
FINAL_RADIUS = 0.3  # In grid steps. At the end, a neighbour learns 0.4% as much as the winner.
MIN_NEIGHBOURHOOD = 0.05  # A node that would learn less than this share of a step skips it.


class DTWSOM(SequenceEstimator):
    """Sorts sequences onto a grid of `shape` nodes, where neighbours hold similar sequences.

    Nodes start as white noise with the data's mean, variance and mean length. The neighbourhood
    is a Gaussian whose radius shrinks from half the grid to FINAL_RADIUS. `training` is:

    "incremental": each sequence is averaged into its best match and that node's neighbours, by
        equations 2 and 3, with q = gain * neighbourhood.
    "batch_mean", "batch_median": in each epoch, all sequences are listed under their best match.
        Each node then becomes the average, or the median by `criterion`, of the lists around it.

    After fitting, `templates_` holds the nodes row by row. Given labels, which it never learns
    from, it names nodes by majority vote in `labels_`. `progress` gets (done, total).
    """

    def __init__(
        self,
        shape: tuple[int, int] = (4, 5),
        *,
        training: Training = "incremental",
        epochs: int = 10,
        gain: Gain = ORDERING_GAIN,
        criterion: Criterion = "sum",
        constrained: bool = False,
        seed: int = 0,
        progress: Callable[[int, int], object] | None = None,
    ) -> None:
        super().__init__(epochs, gain, criterion, constrained, seed)
        if len(shape) != 2 or min(shape) < 1:
            raise OptionError(f"shape must be (rows, columns), each at least 1, not {shape}")
        if training not in get_args(Training):
            raise OptionError(f"training must be one of {get_args(Training)}, not {training!r}")
        self.shape = shape
        self.training = training
        self.progress = progress

    @property
    def positions(self) -> Ints:
        """The (row, column) of each node."""
        return np.indices(self.shape).reshape(2, -1).T

    def fit(self, X: Iterable[ArrayLike], y: ArrayLike | None = None) -> Self:
        """Start afresh from noise, and organise the map."""
        sequences = as_sequences(X)
        self._start(sequences)
        if self.training == "incremental":
            self._average_in(sequences, self._shuffled(len(sequences)))
        else:
            self._run_batches(sequences)
        return self if y is None else self.label(sequences, y)

    def partial_fit(self, X: Iterable[ArrayLike], y: ArrayLike | None = None) -> Self:
        """Take one incremental step for each sequence of X, in their order.

        The neighbourhood shrinks with the gain. To spread both over many calls, give the gain its
        number of steps. After `fit`, only the best match learns, so that the order is kept.
        """
        sequences = as_sequences(X)
        if not hasattr(self, "templates_"):
            self._start(sequences)
        as_sequences([self.templates_[0], sequences[0]])
        self._average_in(sequences, np.arange(len(sequences)))
        return self if y is None or self.labels_ is not None else self.label(sequences, y)

    def label(self, X: Iterable[ArrayLike], y: ArrayLike) -> Self:
        """Name each node by majority vote of these sequences."""
        distances = self.transform(X)
        labels = as_labels(y, len(distances))
        self.labels_ = majority_labels(distances.argmin(1), labels, distances.argmin(0))
        return self

    def _start(self, sequences: list[Floats]) -> None:
        self._random = np.random.default_rng(self.seed)
        frames = np.concatenate(sequences)
        size = len(self.positions), round(len(frames) / len(sequences)), frames.shape[1]
        self._begin(self._random.normal(frames.mean(0), frames.std(0), size).astype(np.float32))
        self.labels_ = None
        self._remaining = 1.0  # The share of the radius's way that is still to go.

    def _neighbourhood(self, grid_distances: Ints) -> NDArray[np.float64]:
        """Turn squared distances on the grid into shares of a step."""
        radius = FINAL_RADIUS * (max(self.shape) / 2 / FINAL_RADIUS) ** self._remaining
        shares: NDArray[np.float64] = np.exp(-grid_distances / (2 * radius**2))
        shares[shares < MIN_NEIGHBOURHOOD] = 0
        return shares

    def _grid_distances(self) -> Ints:
        squares: Ints = ((self.positions[:, None] - self.positions) ** 2).sum(2)
        return squares

    def _average_in(self, sequences: list[Floats], order: Ints) -> None:
        prototypes, grid = Prototypes(self.templates_), self._grid_distances()
        for step, base_gain in enumerate(self._gains(len(order))):
            sequence = sequences[order[step]]
            winner = int(prototypes.lenient_distances(sequence, self.constrained).argmin())
            gain = self._step_gain(base_gain, winner)
            # A gain that never falls cannot pace the radius, so the call's own progress does.
            falls = isinstance(self.gain, LinearGain)
            pace = base_gain / self.gain.start if falls else 1 - step / len(order)
            self._remaining = min(self._remaining, pace)
            shares = self._neighbourhood(grid[winner])
            for node in np.flatnonzero(shares).tolist():
                template, q = self.templates_[node], gain * float(shares[node])
                path = lenient_path(sequence, template, self.constrained)
                length = self._next_length(node, sequence, q)
                prototypes.replace(node, blend(sequence, template, path, q, length))
            if self.progress:
                self.progress(step + 1, len(order))

    def _run_batches(self, sequences: list[Floats]) -> None:
        grid, by_median = self._grid_distances(), self.training == "batch_median"
        pairs = all_pairs(sequences, constrained=self.constrained) if by_median else None
        for epoch in range(self.epochs):
            self._remaining = 1 - (epoch + 1) / self.epochs
            winners = self.winners(sequences)
            templates: list[Floats] = []
            taken: list[int] = []
            for node, shares in enumerate(self._neighbourhood(grid)):
                weights = shares[winners]
                members = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
                # Two nodes with one median would tie for ever, and the map would fold up.
                candidates = np.setdiff1d(members, taken)
                if not len(candidates):
                    templates.append(self.templates_[node])
                elif pairs is None:
                    listed = [sequences[member] for member in members]
                    mean = average_many(listed, weights[members], constrained=self.constrained)
                    templates.append(mean)
                else:
                    distances = pairs[np.ix_(candidates, members)]
                    taken.append(
                        candidates[centermost(distances, self.criterion, weights[members])]
                    )
                    templates.append(sequences[taken[-1]])
            self._begin(templates)
            if self.progress:
                self.progress(epoch + 1, self.epochs)
