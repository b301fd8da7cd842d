"""What DTW-SOM and DTW-LVQ share: template sequences, and the search for the best match."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from avq.arrays import Floats, Ints
from avq.dtw.distances import all_pairs, as_sequences
from avq.dtw.medians import Criterion
from avq.errors import OptionError
from avq.vq.gains import Gain, HarmonicGain
from avq.vq.inputs import Labels, as_labels


class SequenceEstimator:
    """Templates that compete for sequences by equation 1."""

    templates_: list[Floats]
    labels_: Labels | None
    _random: np.random.Generator

    def __init__(
        self, epochs: int, gain: Gain, criterion: Criterion, constrained: bool, seed: int
    ) -> None:
        if epochs < 0:
            raise OptionError(f"epochs cannot be negative, as {epochs} is")
        self.epochs = epochs
        self.gain = gain
        self.criterion = criterion
        self.constrained = constrained
        self.seed = seed

    def transform(self, X: Iterable[ArrayLike]) -> Floats:
        """Return the (sequences, templates) distances.

        A sequence that slope constraints keep from every template is compared without them.
        """
        if not hasattr(self, "templates_"):
            raise OptionError("there are no templates yet: call fit or partial_fit first")
        sequences = as_sequences(X, self.templates_[0].shape[1])
        distances = all_pairs(sequences, self.templates_, constrained=self.constrained)
        if len(lost := np.flatnonzero(np.isinf(distances).all(1))):
            distances[lost] = all_pairs([sequences[index] for index in lost], self.templates_)
        return distances

    def winners(self, X: Iterable[ArrayLike]) -> Ints:
        """Return the index of each sequence's best-matching template."""
        winners: Ints = self.transform(X).argmin(1)
        return winners

    def predict(self, X: Iterable[ArrayLike]) -> Labels:
        """Return each sequence's best match: its label, or its index if it has none."""
        winners = self.winners(X)
        return winners if self.labels_ is None else self.labels_[winners]

    def score(self, X: Iterable[ArrayLike], y: ArrayLike) -> float:
        """Return the share of sequences whose prediction is their label."""
        predicted = self.predict(X)
        return float(np.mean(predicted == as_labels(y, len(predicted))))

    def _begin(self, templates: Iterable[Floats]) -> None:
        self.templates_ = [template.copy() for template in templates]
        # Lengths are kept unrounded: small steps could never change a whole number of frames.
        self._lengths = np.array([len(template) for template in self.templates_], float)
        self._wins = np.zeros(len(self.templates_), np.int64)
        self._seen = 0

    def _shuffled(self, count: int) -> Ints:
        return self._random.permuted(np.tile(np.arange(count), (self.epochs, 1)), axis=1).ravel()

    def _gains(self, count: int) -> list[float]:
        self._seen += count
        return [float(gain) for gain in self.gain.values(self._seen - count, count)]

    def _step_gain(self, gain: float, winner: int) -> float:
        wins = int(self._wins[winner])
        self._wins[winner] += 1
        return gain / (1 + gain * wins) if isinstance(self.gain, HarmonicGain) else gain

    def _next_length(self, node: int, sequence: Floats, q: float) -> int:
        """Move a template's length by equation 3, and return it in whole frames."""
        self._lengths[node] += q * (len(sequence) - self._lengths[node])
        return round(float(self._lengths[node]))
