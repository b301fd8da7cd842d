"""Set each template's threshold, so that a confidence means the same for every word and model.

Takes that agree closely are one speaker's. That speaker's next take will score high, but so will
their other words, so the threshold rises with the agreement. A word with many takes shows how low
its own scores really go, and counter-examples show how high the others' do.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from avq.arrays import Floats
from avq.decoding.vocabulary import Vocabulary, left_out_costs
from avq.dtw.match import Templates
from avq.enrollment.takes import as_utterance
from avq.enrollment.tuning import Example
from avq.model.model import Space
from avq.model.words import MANY_TAKES, WordModel

_USUAL_LENGTH, _LENGTHS = 0.5, (0.3, 0.7)  # In seconds. Beyond these, the effect is not measured.
_SAMPLE = 200
_TOLERATED_SHARE = 0.01  # Of the counter-examples, for each word.
_MAX_LOST = 0.05  # Of a word's own takes, since counter-examples may hold the word by mistake.


def recorded_thresholds(
    templates: Sequence[Floats], takes: Sequence[Floats], space: Space
) -> list[float]:
    """Return the thresholds of the templates that were made from `takes`."""
    rule, matcher = space.calibration.thresholds, Templates(templates, space.dimensions)
    utterances = (as_utterance(take, space) for take in takes[:: -(-len(takes) // _SAMPLE)])
    scores = np.clip([matcher.best(u, *left_out_costs(u, space)).max() for u in utterances], 0.5, 1)
    # If n takes have a mean cosine r, each scores sqrt((1 + (n - 1) r) / n) against their average.
    # The usual agreement counts as one more take, since a lone take cannot tell.
    count = len(takes) / len(templates)
    agreement = (count * np.median(scores) ** 2 - 1 + rule.usual_agreement) / count
    threshold = rule.usual + rule.agreement_weight * (agreement - rule.usual_agreement)
    # A short word is mostly edges, which vary more from take to take than its middle does.
    seconds = np.clip(matcher.lengths.mean() * space.frame_seconds, *_LENGTHS)
    threshold += rule.length_weight * np.log(seconds / _USUAL_LENGTH)
    if len(takes) == 1:
        threshold -= rule.lone_take_slack
    if len(takes) >= MANY_TAKES:
        threshold = np.quantile(scores, _MAX_LOST).clip(threshold - rule.max_lowered, threshold)
    # Of a word's templates, the shorter ones are the easier to match by chance.
    shortness = rule.shortness / np.sqrt(matcher.lengths * space.frame_seconds)
    return [float(threshold + rise) for rise in shortness - shortness.mean()]


def raised_over(
    words: Sequence[WordModel],
    movable: set[str],
    examples: Sequence[Example],
    space: Space,
    far: int,
) -> list[WordModel]:
    """Raise the thresholds that counter-examples would pass, but not over a word's own takes."""
    if all(name is not None for name, _ in examples):
        return list(words)
    vocabulary = Vocabulary(words, space)
    firsts = np.searchsorted(vocabulary.word_of, np.arange(len(words)))
    log_odds = np.array([np.maximum.reduceat(vocabulary.log_odds(f), firsts) for _, f in examples])
    names = np.array([name for name, _ in examples], object)
    near = log_odds[[name is None for name in names]]
    others = np.quantile(near, max(1 - _TOLERATED_SHARE * (1 + far / len(near)), 0), axis=0)
    raised = []
    for index, word in enumerate(words):
        if word.name in movable:
            own = np.quantile(log_odds[names == word.name, index], _MAX_LOST)
            rise = (
                max(min(others[index] + 1, (others[index] + own) / 2, own - 1), 0)
                / vocabulary.sharpness
            )
            word = replace(
                word, thresholds=tuple(threshold + float(rise) for threshold in word.thresholds)
            )
        raised.append(word)
    return raised
