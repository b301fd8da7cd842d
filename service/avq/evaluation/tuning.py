"""Thresholds for each word that miss the least within a budget of false alarms."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from avq.evaluation.measures import ClipResult, missed
from avq.model.model import Model
from avq.model.words import USUAL_SENSITIVITY
from avq.recognition.events import Candidate

MIN_SENSITIVITY, MAX_SENSITIVITY = 1e-6, 0.9
_HEADROOM = 1.3  # Odds over the strongest alarm to be stopped, which will not recur exactly.


def best_thresholds(
    words: Iterable[str],
    results: Sequence[ClipResult],
    alarms: Sequence[Candidate],
    allowed: int,
    lowest: float = 0.0,
) -> dict[str, float]:
    """Return the confidence that each word should need, if `allowed` alarms may pass in all.

    Of the choices that miss the fewest `results`, it takes the one with the lowest thresholds.
    """
    allowed = min(allowed, len(alarms))
    # Over the words so far, the least cost and its thresholds, by the alarms allowed.
    best: list[tuple[float, dict[str, float]]] = [(0, {})] * (allowed + 1)
    for word in words:
        own = sorted(
            (a.confidence for a in alarms if a.word == word and a.confidence >= lowest),
            reverse=True,
        )
        choices = [*np.nextafter(own, np.inf).tolist(), lowest][: allowed + 1]
        clips = [clip for clip in results if clip.word == word]
        costs = [missed(c.at_threshold(t) for c in clips).count + t / 1e4 for t in choices]
        best = [
            min(
                (
                    (best[n - k][0] + costs[k], best[n - k][1] | {word: choices[k]})
                    for k in range(min(n + 1, len(choices)))
                ),
                key=lambda choice: choice[0],
            )
            for n in range(len(best))
        ]
    return best[-1][1]


def with_usual_sensitivities(model: Model) -> Model:
    return with_sensitivities(model, dict.fromkeys(model.vocabulary, USUAL_SENSITIVITY))


def with_sensitivities(model: Model, sensitivities: dict[str, float]) -> Model:
    words = (replace(word, sensitivity=sensitivities[word.name]) for word in model.words)
    return replace(model, words=tuple(words))


def tuned_sensitivities(
    words: Sequence[str], results: Sequence[ClipResult], allowed: int
) -> dict[str, float]:
    """Return each word's sensitivity, from clips that were heard at the usual one.

    A word becomes more sensitive than usual only so far as that wins some of its own clips.
    """
    alarms = [candidate for clip in results if clip.word is None for candidate in clip.candidates]
    usual = 1 - USUAL_SENSITIVITY
    # With no alarm to spend, the recordings cannot show that a lower threshold would be safe.
    lowest = 1 - MAX_SENSITIVITY if allowed else usual
    sensitivities = {}
    for word, threshold in best_thresholds(words, results, alarms, allowed, lowest).items():
        own = [clip.best for clip in results if clip.word == word and clip.best_word == word]
        won = [best.confidence for best in own if best and best.confidence >= threshold]
        needed = _scaled(min(won, default=1.0), 1 / _HEADROOM)
        safe = threshold if threshold == lowest else _scaled(threshold, _HEADROOM)
        sensitivities[word] = max(1 - max(safe, min(needed, usual)), MIN_SENSITIVITY)
    return sensitivities


def _scaled(confidence: float, factor: float) -> float:
    """Multiply the odds of a confidence."""
    return confidence * factor / (confidence * factor + 1 - confidence)
