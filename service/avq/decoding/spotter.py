"""Find words inside running speech.

The search follows the stream, with a background that explains any sound for nothing. The first
word of its best path is due once no phrase that overlaps it is within reach. All the words then
compete for those frames, just as they do for a lone utterance.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from avq.arrays import Floats, Ints
from avq.decoding import search
from avq.decoding.detections import Detection
from avq.decoding.endpointer import NO_FLOOR
from avq.decoding.graph import WORD, Graph, Lexicon, Mask
from avq.decoding.history import History
from avq.decoding.matcher import Matcher
from avq.decoding.search import END_ARC, END_TIME, ENDS, TIME, Costs, Search, State
from avq.decoding.stretch import between
from avq.decoding.words import CONTINUATION, INNER_PAUSE, detection_of, search_costs
from avq.features.encoder import SPEECH, SPEECH_AHEAD
from avq.kernels.jit import kernel, unchecked

_QUIET, _HOLD, _OVERLAP, _CONTINUATION, _PAUSE, _LAG = range(6)  # A counter, and some lengths.
_SLACK = 0.5  # The share of the way to hopeless at which a word starts to gain on the background.


class Spotter:
    def __init__(self, matcher: Matcher, history: History, now: int, *, wake: bool = False) -> None:
        """A `wake` word that opens an utterance needs no more than a lone word would."""
        vocabulary, space = matcher.vocabulary, matcher.vocabulary.space
        self._matcher, self._history, self._space, self._wake = matcher, history, space, wake
        thresholds = matcher.thresholds(spot=True)
        if wake:
            thresholds = np.minimum(thresholds, matcher.thresholds())
        thresholds = thresholds + np.float32(_SLACK * matcher.hopeless / vocabulary.sharpness)
        costs = search_costs(space, background=False)
        self._search = Search(vocabulary.graph, vocabulary.lexicon, thresholds, costs)
        rule = space.calibration.spotting
        times = rule.hold, rule.overlap, CONTINUATION, INNER_PAUSE
        pause = space.frames(times[-1])
        self._longest = 2 * vocabulary.longest + pause
        self._numbers = np.array([pause, *map(space.frames, times), self._longest], np.int64)
        self._levels = space.calibration.endpointing.speech, space.calibration.searching.reach
        self._phrases = vocabulary.is_phrase
        self._search.restart(now)
        self._now = self._taken = now  # Frames before the latter belong to a word already found.
        history.keep(2 * self._longest + 2 * pause)

    def advance(self, until: int, *, hurry: bool = False) -> list[Detection]:
        """Follow the history up to frame `until`. With `hurry`, a word is not held for its peak."""
        found, follow = [], self._search
        state = (
            *follow.problem,
            follow.state,
            self._history.frames,
            self._numbers,
            self._phrases,
            *self._levels,
        )
        while (end := _until_due_kernel()(*state, until, hurry)) >= 0:
            self._now = max(self._now, follow.time)
            found += self._judge(end)
        self._now = until
        return found

    def finish(self) -> list[Detection]:
        found = []
        while chain := self._search.chain(self._search.best_between_words()[1]):
            found += self._judge(chain[0])
            self._search.advance(self._history.frames, self._now)
        return found

    def _judge(self, end: int) -> list[Detection]:
        (span,), space, matcher = self._search.path(end), self._space, self._matcher
        overlap = int(self._numbers[_OVERLAP])
        margin = space.frames(space.calibration.endpointing.margin)
        first = max(span.start - margin, span.end - self._longest, self._taken - overlap)
        stretch = between(first, min(span.end + margin, self._now), self._history, space)
        # The matcher's own path gives the edges, since its thresholds were set on such paths.
        free = np.zeros(len(stretch.times), np.float32)
        _, path, stop = matcher.vocabulary.templates.align(
            span.template, stretch.frames, free, free
        )
        match = None
        if len(path):
            stretch = stretch.part(int(path[0]), stop, 0)
            match = matcher.match(stretch, self._history, spot=True)
        accepted = bool(match and matcher.accepts(match, stretch.frames))
        if self._wake and match and not accepted and self._stands_out(stretch.times):
            match = matcher.match(stretch, self._history)
            accepted = bool(match and matcher.accepts(match, stretch.frames))
        # A word may begin inside one that was not accepted.
        self._search.restart(
            span.end if accepted else max((span.start + span.end + 1) // 2, first + 1)
        )
        self._numbers[_QUIET] = 0
        if not match or (self._wake and not accepted):
            return []
        detection = detection_of(match, stretch, self._now)
        if accepted:
            self._taken = detection.end
        return [detection._replace(partial=True, wake=self._wake)]

    def _stands_out(self, times: Ints) -> bool:
        """Whether no talk at its own level came just before."""
        history, margin = (
            self._history,
            self._space.frames(self._space.calibration.endpointing.margin),
        )
        before = np.arange(times[0] - self._numbers[_PAUSE], times[0] - margin)
        before = before[history.frames[before % len(history.frames), SPEECH] > self._levels[0]]
        talk, word = (
            history.levels.take(t, mode="wrap").max(initial=NO_FLOOR) for t in (before, times)
        )
        return bool(word > talk + self._space.calibration.penalties.far_voice)


@cache
def _until_due_kernel() -> Callable[..., int]:
    graph, *_, state = arguments = search.example_arguments()
    return unchecked(
        _until_due, *arguments, state.frame, state.counters, graph.final, 0.0, 0.0, 0, False
    )


@kernel
def _until_due(
    graph: Graph,
    lexicon: Lexicon,
    thresholds: Floats,
    costs: Costs,
    state: State,
    frames: Floats,
    numbers: Ints,
    phrases: Mask,
    speech: float,
    reach: float,
    until: int,
    hurry: bool,
) -> int:
    """Return the end of a word as soon as it is due, or -1 at frame `until`."""
    while True:
        time = state.counters[TIME]
        end, score = search.first_word(state)
        paused = numbers[_QUIET] >= numbers[_PAUSE]
        if end >= 0:
            ended = state.ends[end, END_TIME]
            crowded = 2 * state.counters[ENDS] > len(state.ends)
            if paused or crowded or time - ended >= numbers[_LAG]:
                return int(end)
            if time - ended >= numbers[_HOLD] or (hurry and time == until):
                before, own = ended - numbers[_OVERLAP], graph.arcs[state.ends[end, END_ARC], WORD]
                longer = search.best_inside(
                    graph, lexicon, state, before, numbers[_CONTINUATION], phrases, own
                )
                if longer < score - reach:
                    return int(end)
        if time >= until:
            return -1
        row = time % len(frames)
        spoken = frames[row, SPEECH] > speech or frames[row, SPEECH_AHEAD] > speech
        numbers[_QUIET] = 0 if spoken else numbers[_QUIET] + 1
        if paused and not spoken:
            search.start_at(graph, costs, state, time + 1)
        else:
            search.step(graph, lexicon, thresholds, costs, state, frames)
