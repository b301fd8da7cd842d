"""Find words inside running speech.

Every template follows the stream frame by frame. The best peak above a floor is held a moment in
case a better one overlaps it. Its path then marks out a stretch of frames, which all the words
compete for just as they do for an isolated utterance.
"""

from collections.abc import Iterator

import numpy as np

from avq.arrays import Floats, Ints
from avq.decoding.decoder import Detection
from avq.decoding.history import new_history, recall, remember
from avq.decoding.matcher import Matcher
from avq.features.stream import Block
from avq.kernels.jit import kernel

_SLICE = 256  # Frames scored at a time, which bounds the memory of a long chunk.
_NOW, _TEMPLATE, _END = range(3)  # The counters. _TEMPLATE is -1 while no peak is held.
_HELD, _PREVIOUS = range(2)  # The evidence of the held peak, and of the last frame's best.


class SpotDecoder:
    def __init__(self, matcher: Matcher) -> None:
        vocabulary, space = matcher.vocabulary, matcher.vocabulary.space
        rule = space.calibration.spotting
        self._matcher = matcher
        self._hold, self._overlap = space.frames(rule.hold), space.frames(rule.overlap)
        self._floor = (
            matcher.reviewer.look.hopeless if matcher.reviewer else rule.floor
        ) / vocabulary.sharpness
        # "lights" waits until "lights on" has had time to finish.
        self._holds = self._hold + 3 * vocabulary.continuations // 2
        length = 2 * vocabulary.longest + int(self._holds.max(initial=0)) + 1
        self._history = new_history(length, space.dimensions)
        matcher.look_back(length)
        self._search = vocabulary.templates.start()
        self._counters = np.array([0, -1, 0], np.int64)
        self._evidence = np.full(2, -np.inf, np.float32)
        self._taken = 0  # Frames before this belong to a word already found.

    def decode(self, block: Block) -> Iterator[Detection]:
        self._matcher.follow(block)
        for first in range(0, len(block.frames), _SLICE):
            part, vocabulary = block.frames[first : first + _SLICE], self._matcher.vocabulary
            templates = vocabulary.templates
            margins = templates.advance(self._search, part, np.zeros(len(part), np.float32))
            margins -= vocabulary.spot_thresholds
            state = self._counters, self._evidence, self._history, templates.lengths, self._holds
            row = 0
            while (row := _until_peak(*state, self._hold, self._floor, part, margins, row)) >= 0:
                yield from self._judge_peak()

    def finish(self) -> Iterator[Detection]:
        return self._judge_peak()

    def _judge_peak(self) -> Iterator[Detection]:
        now, template, end = self._counters.tolist()
        self._counters[_TEMPLATE] = -1
        if template < 0:
            return
        vocabulary = self._matcher.vocabulary
        longest = 2 * int(vocabulary.templates.lengths[template])
        first = max(end - longest, self._taken - self._overlap)
        frames = recall(self._history, first, end)
        free = np.zeros(len(frames), np.float32)
        score, path, stop = vocabulary.templates.align(template, frames, free, free)
        if score - vocabulary.spot_thresholds[template] > self._floor:
            start, frames = first + int(path[0]), frames[path[0] : stop]
            match = self._matcher.match(start, frames)
            if match and match.log_odds[match.template] > 0:
                self._taken = first + stop
            yield Detection(start, first + stop, now, match, frames)


@kernel
def _until_peak(
    counters: Ints,
    evidence: Floats,
    history: Floats,
    lengths: Ints,
    holds: Ints,
    min_hold: int,
    floor: float,
    frames: Floats,
    margins: Floats,
    first_row: int,
) -> int:
    """Take in frames until the held peak is due. Return the next row, or -1 if it is not."""
    for row in range(first_row, len(frames)):
        best, strongest = -1, -np.inf
        for template in range(len(lengths)):
            margin = margins[row, template]
            # Of two words that clear their thresholds, the longer explains more.
            weight = margin * lengths[template] if margin > 0 else margin
            if margin > floor and weight > strongest:
                best, strongest = template, weight
        now, held = counters[_NOW], counters[_TEMPLATE]
        if held >= 0:
            waited = now - counters[_END]
            separate = (
                best >= 0 and strongest > 0 and waited >= max(min_hold, 3 * lengths[best] // 4)
            )
            if waited >= holds[held] or separate:
                return row
        remember(history, now, frames, row)
        counters[_NOW] += 1
        if strongest > evidence[_HELD if held >= 0 else _PREVIOUS]:
            counters[_TEMPLATE], counters[_END], evidence[_HELD] = best, now + 1, strongest
        evidence[_PREVIOUS] = strongest
    return -1
