"""Match a stretch of one stream: by the encoder's frames and, if in doubt, by a second look."""

import numpy as np

from avq.arrays import Floats
from avq.decoding.confidence import IMPOSSIBLE
from avq.decoding.decoder import Match
from avq.decoding.history import PowerHistory
from avq.decoding.second_look import Reviewer
from avq.decoding.vocabulary import Vocabulary, left_out_costs, thresholds
from avq.features.stream import Block

_CLOSE_RIVAL = 0.05  # A runner-up with this much confidence leaves even a strong match in doubt.


class Matcher:
    """A correction replaces its `vocabulary` by one whose templates have the same lengths."""

    def __init__(self, vocabulary: Vocabulary, reviewer: Reviewer | None, *, spot: bool) -> None:
        self.vocabulary, self.reviewer = vocabulary, reviewer
        self.spot = spot
        self._powers: PowerHistory | None = None

    def look_back(self, frames: int) -> None:
        """Make ready to match stretches that began up to this many frames ago."""
        if self.reviewer:
            self._powers = PowerHistory(frames + self.reviewer.reach)

    def follow(self, block: Block) -> None:
        if self._powers:
            self._powers.add(block.powers)

    def match(self, first: int, frames: Floats, penalty: float = 0.0) -> Match | None:
        """Match the frames from number `first` on. `penalty` is taken from all log-odds."""
        vocabulary = self.vocabulary
        own = vocabulary.spot_thresholds if self.spot else vocabulary.thresholds
        match = vocabulary.match(frames, own + np.float32(penalty / vocabulary.sharpness))
        if match and self._in_doubt(match):
            return self._reviewed(match, first, frames, penalty)
        return match

    def _in_doubt(self, match: Match) -> bool:
        if not self.reviewer:
            return False
        look, best = self.reviewer.look, match.log_odds.item(match.template)
        contested = any(rival.confidence > _CLOSE_RIVAL for rival in match.candidates[1:2])
        return best > look.hopeless and (best < look.safe or contested)

    def _reviewed(self, match: Match, first: int, frames: Floats, penalty: float) -> Match | None:
        """Give each candidate the log-odds of its second look, if it has one."""
        assert self.reviewer and self._powers
        vocabulary, space, context = self.vocabulary, self.reviewer.space, self.reviewer.context
        places = [vocabulary.templates_of[candidate.word] for candidate in match.candidates]
        words = [vocabulary.words[vocabulary.word_of[own.start]] for own in places]
        if not any(word.second_look for word in words):
            return match
        powers = self._powers.recall(first - context, first + len(frames) + context)
        joint, costs = self.reviewer.encode(frames, powers), left_out_costs(frames, space)
        log_odds = np.full_like(match.log_odds, 2 * IMPOSSIBLE)
        for word, own in zip(words, places, strict=True):
            log_odds[own] = before = match.log_odds[own]
            if form := word.second_look:
                scores = self.reviewer.scores(word, joint, costs)
                margin = np.subtract(scores, thresholds(word, form, space, self.spot)).max()
                after = (
                    before - before.max() + space.calibration.scoring.sharpness * margin - penalty
                )
                personal = list(word.personal)
                after[personal] = np.maximum(after[personal], before[personal])
                log_odds[own] = np.where(before > IMPOSSIBLE, after, before)
        return vocabulary.settle(log_odds, frames, costs)
