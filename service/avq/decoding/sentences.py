"""Read an utterance as a sentence of a grammar."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from avq.arrays import Floats, Seconds
from avq.decoding.confidence import CANDIDATES
from avq.decoding.detections import Detection, HeardWord, Reading
from avq.decoding.endpointer import NEVER
from avq.decoding.fit import worst_stretch
from avq.decoding.graph import TARGET, WORD, Graph
from avq.decoding.history import History
from avq.decoding.search import DEAD, Search, Span
from avq.decoding.second_look import Reviewer
from avq.decoding.sentence_fit import SentenceFit, fit_sentence, mean_margin, shortfalls
from avq.decoding.sentence_words import SentenceWords
from avq.decoding.stretch import Stretch
from avq.decoding.typed import TypedFrames
from avq.decoding.words import CONTINUATION, search_costs
from avq.features.encoder import SPEECH
from avq.model.model import Space

MAX_SENTENCE = 15  # Seconds of speech.
# How long a pause may be: in a sentence that could end there, in one that could but may also be
# less than half said, and in one that could not.
WHOLE_PAUSE: Seconds = 0.34
EARLY_PAUSE: Seconds = 0.7
UNFINISHED_PAUSE: Seconds = 1.5
_ONE_WORD: Seconds = 0.5  # A longer sentence is less likely to be a piece of talk.


class Stage(NamedTuple):
    """A grammar's words in the encoder's space, or the second look's."""

    words: SentenceWords
    maker: TypedFrames | None
    space: Space


class SentenceReader:
    def __init__(
        self,
        graph: Graph,
        meaning: Callable[[Sequence[int]], Hashable],
        stages: Sequence[Stage],
        reviewer: Reviewer | None,
        sensitivity: float,
    ) -> None:
        """`meaning` tells sentences apart by their arcs. A second stage needs the `reviewer`."""
        self._graph, self._meaning, self._stages = graph, meaning, stages
        self._reviewer, self._sensitivity = reviewer, sensitivity
        self._space = stages[0].space
        self.longest = self._space.frames(1.0) * MAX_SENTENCE
        self._all_words = np.ones(len(stages[0].words.lexicon.first_templates) - 1, np.bool_)
        self._latest: tuple[Stretch, Search] | None = None

    def patience(self, stretch: Stretch) -> int:
        """For how many frames of a pause the sentence could still go on."""
        search, space = self._search(self._stages[0], stretch.frames), self._space
        self._latest = stretch, search
        whole, end = next(iter(search.endings()), (DEAD, -1))
        inside = search.best_inside(NEVER, space.frames(CONTINUATION), self._all_words)
        between = search.best_between_words()[0]
        if self._is_hopeless(max(inside, between), stretch):
            return 0
        if max(inside, between) > whole + space.calibration.searching.reach:
            return space.frames(UNFINISHED_PAUSE)
        spans = search.path(end)
        node = self._graph.arcs.item(spans[-1].arc, TARGET)
        if self._graph.goes_on_for(node, len(spans) + 1):
            return space.frames(EARLY_PAUSE)
        rival = max(inside, search.best_between_words(final=False)[0])
        if self._graph.goes_on_for(node, 1) or rival > whole - space.calibration.searching.reach:
            return space.frames(WHOLE_PAUSE)
        return 0

    def read(self, stretch: Stretch, history: History, penalty: float, now: int) -> list[Detection]:
        stage, frames, latest, self._latest = self._stages[0], stretch.frames, self._latest, None
        same = latest and np.array_equal(latest[0].times, stretch.times)
        search = latest[1] if latest and same else self._search(stage, frames)
        if self._is_hopeless(next(iter(search.endings()), (DEAD,))[0], stretch):
            return []
        if self._reviewer and len(self._stages) > 1:
            stage, frames = self._stages[1], self._reviewer.look_at(stretch, history)
            search = self._search(stage, frames)
        if not (paths := self._best_paths(search)):
            return []
        fits = [fit_sentence(spans, frames, *stage) for spans in paths]
        ranked = sorted(zip(paths, fits, strict=True), key=lambda pair: -pair[1].score)
        penalty *= min(self._space.frames(_ONE_WORD) / len(frames), 1) ** 0.5
        readings = self._readings(ranked, stretch, frames, stage, penalty)
        words = readings[0].words
        return [Detection(words[0].start, words[-1].end, now, readings=readings)]

    def read_start(self, *_: object) -> list[Detection]:
        return []

    def guess(self, stretch: Stretch) -> tuple[HeardWord, ...]:
        search = self._search(self._stages[0], stretch.frames)
        score, end = search.best_so_far()
        if self._is_hopeless(score, stretch):
            return ()
        return tuple(_heard(span, stretch, 0.0) for span in search.path(end))

    def accepts(self, detection: Detection) -> bool:
        return detection.readings[0].confidence >= 1 - self._sensitivity

    def _search(self, stage: Stage, frames: Floats) -> Search:
        rule = stage.space.calibration.sentences
        costs = search_costs(stage.space, background=True, lattice=rule.lattice)._replace(
            beam=rule.beam
        )
        search = Search(self._graph, stage.words.lexicon, stage.words.thresholds, costs)
        search.advance(frames)
        return search

    def _is_hopeless(self, score: float, stretch: Stretch) -> bool:
        spoken = np.count_nonzero(stretch.frames[:, SPEECH] > 0)
        calibration = self._space.calibration
        return bool(score + calibration.searching.word < calibration.sentences.hopeless * spoken)

    def _best_paths(self, search: Search) -> list[list[Span]]:
        """Return the best few that differ in meaning. Each leaves the best one only once."""
        if not (endings := search.endings()):
            return []
        (top, last), lattice = endings[0], search.problem[3].lattice
        chain = search.chain(last)
        rivals = [(top - score, end, len(chain)) for score, end in endings if top - score < lattice]
        for place, end in enumerate(chain, 1):
            rivals += [(behind, rival, place) for behind, rival in search.rivals(end)]
        best, paths = search.path(last), dict[Hashable, list[Span]]()
        for _, end, place in sorted(rivals, key=lambda rival: rival[0]):
            if spans := search.path(end) + best[place:]:
                paths.setdefault(self._meaning([span.arc for span in spans]), spans)
            if len(paths) == CANDIDATES:
                break
        return [*paths.values()]

    def _readings(
        self,
        ranked: list[tuple[list[Span], SentenceFit]],
        stretch: Stretch,
        frames: Floats,
        stage: Stage,
        penalty: float,
    ) -> tuple[Reading, ...]:
        """The sentences and "none of them" share out the odds, as words do."""
        (spans, fit), space = ranked[0], stage.space
        rule, sharpness = space.calibration.sentences, space.calibration.scoring.sharpness
        best_fits = (
            stage.maker.best_fits(frames) if stage.maker else np.full(len(frames), rule.typed_mean)
        )
        dips = shortfalls(fit, frames, best_fits, space)
        whole = sharpness * mean_margin(fit, space) - penalty

        def log_odds_of(part: Floats) -> float:
            dip = worst_stretch(part, space.frames(rule.stretch))
            return min(whole, sharpness * (rule.max_dip - dip))

        log_odds = log_odds_of(dips) + rule.sharpness * np.array(
            [f.score - fit.score for _, f in ranked]
        )
        odds = np.exp(log_odds.clip(-100, 100))
        shares, words = odds / odds.sum(), []
        for span in spans:
            agree = [any(self._is_same(span, other) for other in path) for path, _ in ranked]
            own = np.exp(min(log_odds_of(dips[span.start : span.end]), 100))
            words.append(_heard(span, stretch, float(shares @ agree * own / (1 + own))))
        others = (tuple(_heard(span, stretch, 0.0) for span in path) for path, _ in ranked[1:])
        confidences = odds / (1 + odds.sum())
        return tuple(map(Reading, [tuple(words), *others], log_odds.tolist(), confidences.tolist()))

    def _is_same(self, first: Span, second: Span) -> bool:
        words = self._graph.arcs[:, WORD]
        overlap = first.start < second.end and second.start < first.end
        return overlap and bool(words[first.arc] == words[second.arc])


def _heard(span: Span, stretch: Stretch, confidence: float) -> HeardWord:
    first, last = stretch.times[[span.start, span.end - 1]].tolist()
    return HeardWord(span.arc, first, last + 1, confidence)
