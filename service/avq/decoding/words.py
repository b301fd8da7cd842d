"""Read an utterance as one word, or as a run of words."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from avq.arrays import Seconds
from avq.decoding.detections import Detection, HeardWord, Match
from avq.decoding.history import History
from avq.decoding.matcher import Matcher
from avq.decoding.search import Costs, Search, Span
from avq.decoding.stretch import Stretch
from avq.decoding.vocabulary import letters_of
from avq.features.encoder import SPEECH
from avq.model.model import Space

INNER_PAUSE: Seconds = 0.6  # Of a phrase. The weak edges of its words count toward it.
CONTINUATION: Seconds = 0.16  # The least by which a longer command must go on.
_LONGEST_RUN: Seconds = 3.0  # Of a longer one, the first words are given while it goes on.
_SHORTEST_WORD: Seconds = 0.2


def search_costs(space: Space, *, background: bool, lattice: float = 0.0) -> Costs:
    """With `background`, speech that no word explains counts against a path."""
    rule, scoring = space.calibration.searching, space.calibration.scoring
    cost = scoring.left_out_cost * background
    return Costs(rule.hold, rule.skip, rule.word, cost, scoring.clear_speech, rule.beam, lattice)


class WordReader:
    def __init__(self, matcher: Matcher) -> None:
        self._matcher, self._space = matcher, matcher.vocabulary.space
        self.longest = max(2 * matcher.vocabulary.longest, self._space.frames(_LONGEST_RUN))

    def patience(self, stretch: Stretch) -> int:
        """For how many frames of a pause a longer command could still continue this stretch."""
        if not self._matcher.vocabulary.has_phrases:
            return 0
        rule, search = self._space.calibration.searching, self._search(stretch)
        score, end = search.best_between_words()
        if self._begins_a_name(spans := search.path(end)):
            return self._space.frames(INNER_PAUSE)
        spoken, part = (
            np.flatnonzero(stretch.frames[:, SPEECH] > 0),
            self._space.frames(CONTINUATION),
        )
        # A path that has only just entered a word says nothing of what comes next.
        begun, whole = (
            int(spoken.max(initial=0)) - part,
            spans[-1].arc if spans and score > 0 else -1,
        )
        unfinished = search.best_inside(begun, part, self._matcher.vocabulary.is_phrase, whole)
        least = max(score - rule.reach, -rule.prefix_slack * len(spoken) - rule.word)
        return self._space.frames(INNER_PAUSE) if unfinished > least else 0

    def read(self, stretch: Stretch, history: History, penalty: float, now: int) -> list[Detection]:
        """Return its words in order, or else the one word that it comes nearest to, if any."""
        match = None
        if len(stretch.times) <= 2 * self._matcher.vocabulary.longest + self._space.frames(0.4):
            match = self._matcher.match(stretch, history, penalty)
        whole = [detection_of(match, stretch, now)] if match else []
        if (whole and self.accepts(whole[0])) or len(stretch.times) < self._shortest_run:
            return whole
        return self._run(stretch, self._spans(stretch), history, penalty, now) or whole

    def read_start(
        self, stretch: Stretch, history: History, penalty: float, now: int
    ) -> list[Detection]:
        """Return the first words of a run that is still going on."""
        spans = self._spans(stretch)
        if len(spans) < 3:
            return []
        return self._run(stretch.part(0, spans[-2].end, 0), spans[:-1], history, penalty, now)[:-1]

    def guess(self, _stretch: Stretch) -> tuple[HeardWord, ...]:
        return ()

    def accepts(self, detection: Detection) -> bool:
        match, frames = detection.match, detection.frames
        return bool(match and frames is not None and self._matcher.accepts(match, frames))

    @property
    def _shortest_run(self) -> int:
        margin = self._space.calibration.endpointing.margin
        return self._space.frames(2 * (_SHORTEST_WORD + margin))

    def _begins_a_name(self, spans: list[Span]) -> bool:
        """Whether the last words of a path are the first of some longer command's name."""
        vocabulary = self._matcher.vocabulary
        names = [vocabulary.names[span.arc] for span in spans]
        starts = (letters_of(*names[first:]) for first in range(len(names)))
        return any(
            self._matcher.takes_part(name)
            for start in starts
            for name in vocabulary.continuations.get(start, ())
        )

    def _search(self, stretch: Stretch) -> Search:
        vocabulary, costs = self._matcher.vocabulary, search_costs(self._space, background=True)
        search = Search(vocabulary.graph, vocabulary.lexicon, self._matcher.thresholds(), costs)
        search.advance(stretch.frames)
        return search

    def _spans(self, stretch: Stretch) -> list[Span]:
        """Return the words of the best path, unless it is hopeless."""
        search = self._search(stretch)
        score, end = search.best_between_words()
        spans = search.path(end)
        frames = sum(span.end - span.start for span in spans)
        score += len(spans) * self._space.calibration.searching.word
        hopeless = self._matcher.hopeless / self._matcher.vocabulary.sharpness
        return spans if score > hopeless * frames else []

    def _run(
        self, stretch: Stretch, spans: list[Span], history: History, penalty: float, now: int
    ) -> list[Detection]:
        """Match each word by itself. Unless all are words or near misses, this is just talk."""
        if len(spans) < 2:
            return []
        calibration = self._space.calibration
        overlap = self._space.frames(calibration.spotting.overlap)
        cuts = [0, *((a.end + b.start) // 2 for a, b in pairwise(spans)), len(stretch.times)]
        words = []
        for start, end in pairwise(cuts):
            part = stretch.part(start, end, overlap)
            match = self._matcher.match(part, history, penalty - calibration.penalties.company)
            if not match or match.log_odds[match.template] < calibration.penalties.near_miss:
                return []
            words.append(detection_of(match, part, now))
        return self._with_phrases(words, lambda a, b: stretch.part(cuts[a], cuts[b], overlap))

    def _with_phrases(
        self, words: list[Detection], part: Callable[[int, int], Stretch]
    ) -> list[Detection]:
        """Words that spell out a longer command are that command.

        Its parts may have been taught far better than it was, and are said alone after a pause.
        """
        matcher, found, first = self._matcher, [], 0
        names = [word.match.candidates[0].word for word in words if word.match]
        while first < len(words):
            for stop in range(len(words), first + 1, -1):
                if name := matcher.vocabulary.names_by_letters.get(letters_of(*names[first:stop])):
                    own, frames = words[first:stop], part(first, stop).frames
                    if match := matcher.match_as(name, frames, min(word.log_odds for word in own)):
                        found.append(own[0]._replace(end=own[-1].end, match=match, frames=frames))
                        break
            else:
                stop = first + 1
                found.append(words[first])
            first = stop
        return found


def detection_of(match: Match, stretch: Stretch, now: int) -> Detection:
    first, last = stretch.times[[match.alignment.path[0], match.alignment.end - 1]].tolist()
    return Detection(first, last + 1, now, match, stretch.frames)
