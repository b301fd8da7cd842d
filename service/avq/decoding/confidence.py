"""From log-odds to confidences: the likeliest words and "none of the words" share out the odds."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from avq.arrays import Floats, Ints
from avq.decoding.detections import Candidate
from avq.kernels.jit import kernel

CANDIDATES = 4
IMPOSSIBLE = -1e5  # Log-odds under this belong to a template that has no path, or was left out.


def rank(
    log_odds: Floats, word_of: Ints, names: Sequence[str]
) -> tuple[tuple[Candidate, ...], Ints]:
    """Return the candidates, best first, and the best template of each."""
    best, confidences = np.empty(CANDIDATES, np.int64), np.empty(CANDIDATES, np.float64)
    best = best[: _share_odds(log_odds, word_of, best, confidences)]
    words = [names[word] for word in word_of[best].tolist()]
    return tuple(map(Candidate, words, confidences.tolist())), best


@kernel
def _share_odds(
    log_odds: Floats, word_of: Ints, best: Ints, confidences: NDArray[np.float64]
) -> int:
    """Fill in the best templates of different words, in order. Return how many there are."""
    count, total = 0, 1.0
    while count < len(best):
        winner = -1
        for template in range(len(log_odds)):
            if log_odds[template] > (IMPOSSIBLE if winner < 0 else log_odds[winner]):
                taken = False
                for place in range(count):
                    taken |= word_of[best[place]] == word_of[template]
                winner = winner if taken else template
        if winner < 0:
            break
        best[count] = winner
        confidences[count] = np.exp(min(np.float64(log_odds[winner]), 500.0))
        total += confidences[count]
        count += 1
    for place in range(count):
        confidences[place] /= total
    return count
