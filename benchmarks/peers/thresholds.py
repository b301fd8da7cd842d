"""The thresholds that flatter a recogniser most: one a word, fitted on the test clips."""

from collections.abc import Sequence

from avq.evaluation import measures as evaluation
from avq.evaluation.measures import ClipResult, Rate
from avq.evaluation.tuning import best_thresholds
from avq.recognition.events import Candidate, Word


def fewest_missed(
    results: Sequence[ClipResult], alarms: Sequence[Word | Candidate], allowed: int
) -> Rate:
    """The least that can be missed while `allowed` of the alarms pass."""
    words = sorted({clip.word for clip in results if clip.word})
    candidates = [Candidate(alarm.word, alarm.confidence) for alarm in alarms]
    thresholds = best_thresholds(words, results, candidates, allowed)
    return evaluation.missed(c.at_threshold(thresholds[c.word]) for c in results if c.word)


def missed_beside_other_words(results: Sequence[ClipResult], fraction: float) -> Rate:
    """The least that can be missed while at most that fraction of the other words passes."""
    others = [clip for clip in results if clip.word is None]
    alarms = [clip.best for clip in others if clip.best]
    return fewest_missed(results, alarms, int(fraction * len(others)))
