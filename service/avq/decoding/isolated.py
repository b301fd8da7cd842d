"""Match each utterance between pauses as a whole.

Only an utterance short enough to be a word is matched, so running speech costs no DTW. A word that
closely follows other talk is probably part of it, and a sound that is barely speech is probably a
bark or a cough. Each draws a penalty, which is taken from every word's log-odds.
"""

from collections.abc import Iterator

import numpy as np

from avq.arrays import Floats
from avq.decoding.decoder import Detection
from avq.decoding.endpointer import Endpointer
from avq.decoding.matcher import Matcher
from avq.features.encoder import SPEECH
from avq.features.stream import Block
from avq.kernels.jit import kernel


class IsolatedDecoder:
    def __init__(self, matcher: Matcher) -> None:
        self._matcher, self._space = matcher, matcher.vocabulary.space
        _, *times = self._space.calibration.endpointing
        self._pause, self._margin, self._shortest = map(self._space.frames, times)
        longest = 2 * matcher.vocabulary.longest + self._pause
        self._endpointer = Endpointer(self._space, longest)
        matcher.look_back(self._margin + longest + self._pause)
        self._talk = 0.0  # From 0 to 1: how surely the last speech was conversation,
        self._talk_end = 0  # and when it ended.

    def decode(self, block: Block) -> Iterator[Detection]:
        self._matcher.follow(block)
        return map(self._judge, self._endpointer.decode(block))

    def finish(self) -> Iterator[Detection]:
        return map(self._judge, self._endpointer.finish())

    def _judge(self, utterance: Detection) -> Detection:
        if utterance.frames is None:
            self._talk, self._talk_end = 1.0, utterance.end
            return utterance
        space, first = self._space, utterance.start - self._margin
        rule = space.calibration.penalties
        fade, gap = space.frames(rule.talk_fade), utterance.start - self._talk_end
        talk = self._talk * min(max((fade - gap) / max(fade - self._pause, 1), 0), 1)
        clear_frames, peak = _clarity(utterance.frames, space.calibration.scoring.clear_speech)
        penalty = rule.after_talk * talk + rule.faint * max(rule.sure_speech - peak, 0)
        match = self._matcher.match(first, utterance.frames, penalty)
        nearly_a_word = match and match.log_odds[match.template] + penalty > rule.near_miss
        if clear_frames >= self._shortest and not nearly_a_word:
            self._talk = min(talk + clear_frames / space.frames(rule.talk), 1)
            self._talk_end = utterance.end
        if match is None:
            return utterance
        start, end = first + int(match.alignment.path[0]), first + match.alignment.end
        return Detection(start, end, utterance.decided, match, utterance.frames)


@kernel
def _clarity(frames: Floats, clear_speech: float) -> tuple[int, float]:
    """Return how many frames are clearly speech, and the best speech log-odds over three."""
    count, peak = 0, -np.inf
    for t in range(1, len(frames) - 1):
        count += frames[t, SPEECH] > clear_speech
        peak = max(peak, (frames[t - 1, SPEECH] + frames[t, SPEECH] + frames[t + 1, SPEECH]) / 3)
    return count, peak
