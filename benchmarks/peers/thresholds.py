"""The thresholds that flatter a peer most: one a word, fitted on the test clips themselves."""

from collections.abc import Mapping, Sequence

import numpy as np

from avq.evaluation import measures as evaluation
from avq.evaluation.measures import ClipResult, Rate
from avq.recognition.events import Candidate, Word


def best_thresholds(
    results: Sequence[ClipResult], alarms: Sequence[Word | Candidate], allowed: int
) -> dict[str, float]:
    """A threshold for each word: those that miss least while `allowed` alarms pass in all."""
    # Over the words so far, the fewest misses and their thresholds, by the alarms allowed.
    best: list[tuple[int, dict[str, float]]] = [(0, {})] * (allowed + 1)
    for word in sorted({clip.word for clip in results if clip.word}):
        scores = sorted((alarm.confidence for alarm in alarms if alarm.word == word), reverse=True)
        thresholds = np.nextafter((scores + [0] * len(best))[: len(best)], np.inf).tolist()
        clips = [clip for clip in results if clip.word == word]
        misses = [
            evaluation.missed(c.at_threshold(threshold) for c in clips).count
            for threshold in thresholds
        ]
        best = [
            min(
                (
                    (best[n - k][0] + misses[k], best[n - k][1] | {word: thresholds[k]})
                    for k in range(n + 1)
                ),
                key=lambda choice: choice[0],
            )
            for n in range(len(best))
        ]
    return best[-1][1]


def rejecting_thresholds(results: Sequence[ClipResult], fraction: float) -> dict[str, float]:
    """The best thresholds that accept at most that fraction of the other words."""
    others = [clip for clip in results if clip.word is None]
    alarms = [clip.best for clip in others if clip.best]
    return best_thresholds(results, alarms, int(fraction * len(others)))


def missed_at(results: Sequence[ClipResult], thresholds: Mapping[str, float]) -> Rate:
    return evaluation.missed(c.at_threshold(thresholds[c.word]) for c in results if c.word)
