"""Match a stretch of one stream: by the encoder's frames and, if in doubt, by a second look."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from avq.arrays import Floats
from avq.decoding.confidence import IMPOSSIBLE
from avq.decoding.detections import Candidate, Match
from avq.decoding.fit import ceiling
from avq.decoding.history import History
from avq.decoding.second_look import Reviewer
from avq.decoding.stretch import Stretch, clarity
from avq.decoding.typed import TypedFrames
from avq.decoding.vocabulary import Vocabulary, left_out_costs, thresholds
from avq.dtw.match import Alignment, trace
from avq.model.model import Space
from avq.model.words import MANY_TAKES, WordModel

_CLOSE_RIVAL = 0.05  # A runner-up with this much confidence leaves even a strong match in doubt.
_BARRED = 1e10  # Added to the threshold of a word that is left out of the contest.


@dataclass
class Matcher:
    """A correction replaces its `vocabulary` by one whose templates have the same lengths."""

    vocabulary: Vocabulary
    typed: TypedFrames | None
    reviewer: Reviewer | None
    sensitivity: float
    contest: Collection[str] | None = None  # The words that take part, if not all do.
    # The candidates of a match for this speaker, if the stream has a profile.
    rescore: Callable[[Floats, Match], tuple[Candidate, ...]] | None = None

    def thresholds(self, *, spot: bool = False) -> Floats:
        own = self.vocabulary.spot_thresholds if spot else self.vocabulary.thresholds
        return own if self.contest is None else own + self._bars

    @property
    def hopeless(self) -> float:
        """A candidate with lower log-odds than these cannot come to be accepted."""
        rule = self.vocabulary.space.calibration.spotting
        return self.reviewer.look.hopeless if self.reviewer else rule.floor

    def match(
        self, stretch: Stretch, history: History, penalty: float = 0.0, *, spot: bool = False
    ) -> Match | None:
        """`penalty` is taken from all log-odds."""
        vocabulary, frames = self.vocabulary, stretch.frames
        penalty += _clarity_penalty(frames, vocabulary.space, spot)
        rise = np.float32(penalty / vocabulary.sharpness)
        match = vocabulary.match(frames, self.thresholds(spot=spot) + rise)
        if not match or match.log_odds[match.template] < self.hopeless:
            return match
        match = self._with_ceilings(match, frames)
        if match and self._in_doubt(match):
            return self._reviewed(match, stretch, history, penalty, spot)
        return match

    def match_as(self, name: str, frames: Floats, log_odds: float) -> Match | None:
        """Return a match with one word, whose log-odds are known in some other way."""
        vocabulary = self.vocabulary
        own, costs = vocabulary.templates_of[name], left_out_costs(frames, vocabulary.space)
        if not self.takes_part(name):
            return None
        all_odds = np.full(len(vocabulary.thresholds), 2 * IMPOSSIBLE, np.float32)
        best = max(own, key=lambda index: vocabulary.templates.align(index, frames, *costs).score)
        all_odds[best] = log_odds
        match = vocabulary.settle(all_odds, frames, costs)
        return match if match and len(match.alignment.path) else None

    def takes_part(self, name: str) -> bool:
        return self.contest is None or name in self.contest

    def accepts(self, match: Match, frames: Floats) -> bool:
        candidates = self.rescore(frames, match) if self.rescore else match.candidates
        return candidates[0].confidence >= 1 - self.sensitivity

    @cached_property
    def _bars(self) -> Floats:
        barred = np.array([not self.takes_part(name) for name in self.vocabulary.names])
        return np.where(barred[self.vocabulary.word_of], _BARRED, 0).astype(np.float32)

    def _with_ceilings(self, match: Match, frames: Floats) -> Match | None:
        """Lower each likely candidate to what its worst stretch allows."""
        vocabulary, log_odds, lowered = self.vocabulary, match.log_odds, False
        for candidate in match.candidates:
            own = vocabulary.templates_of[candidate.word]
            best = max(own, key=log_odds.item)
            if (before := log_odds.item(best)) < self.hopeless:
                break
            word, alignment = vocabulary.words[vocabulary.word_of[best]], match.alignment
            if best != match.template:
                costs = left_out_costs(frames, vocabulary.space)
                alignment = vocabulary.templates.align(best, frames, *costs)
            index, space = best - own.start, vocabulary.space
            after = _fitted(word, word, index, frames, alignment, before, self.typed, space)
            if after < before:
                log_odds[own] -= before - after
                lowered = True
        if lowered:
            return vocabulary.settle(log_odds, frames, left_out_costs(frames, vocabulary.space))
        return match

    def _in_doubt(self, match: Match) -> bool:
        if not self.reviewer:
            return False
        contested = any(rival.confidence > _CLOSE_RIVAL for rival in match.candidates[1:2])
        # A word's sensitivity must not decide which network judges it, or it could not be tuned.
        rise = self.vocabulary.words[self.vocabulary.word_of[match.template]].rise
        return contested or match.log_odds.item(match.template) + rise < self.reviewer.look.safe

    def _reviewed(
        self,
        match: Match,
        stretch: Stretch,
        history: History,
        penalty: float,
        spot: bool,
    ) -> Match | None:
        """Give each candidate the log-odds of its second look, if it has one."""
        assert self.reviewer
        vocabulary, space, frames = self.vocabulary, self.reviewer.space, stretch.frames
        places = [vocabulary.templates_of[candidate.word] for candidate in match.candidates]
        words = [vocabulary.words[vocabulary.word_of[own.start]] for own in places]
        if not any(word.second_look for word in words):
            return match
        joint, costs = self.reviewer.look_at(stretch, history), left_out_costs(frames, space)
        log_odds = np.full_like(match.log_odds, 2 * IMPOSSIBLE)
        for word, own in zip(words, places, strict=True):
            log_odds[own] = before = match.log_odds[own]
            if form := word.second_look:
                alignments = [trace(template, joint, *costs) for template in form.templates]
                margins = np.subtract(
                    [a.score for a in alignments], thresholds(word, form, space, spot)
                )
                best = int(margins.argmax())
                found = space.calibration.scoring.sharpness * margins[best] - penalty
                if found > self.hopeless:
                    found = _fitted(
                        word, form, best, joint, alignments[best], found, self.reviewer.typed, space
                    )
                after, personal = before - before.max() + found, list(word.personal)
                after[personal] = np.maximum(after[personal], before[personal])
                log_odds[own] = np.where(before > IMPOSSIBLE, after, before)
        return vocabulary.settle(log_odds, frames, costs)


def _fitted(
    word: WordModel,
    form: WordModel,
    index: int,
    frames: Floats,
    alignment: Alignment,
    log_odds: float,
    typed: TypedFrames | None,
    space: Space,
) -> float:
    """Judge the worst stretch of a template of `form`, which is a word or its second look."""
    fits = typed.best_fits(frames) if typed and index < form.typed_templates else None
    template, well_known = form.templates[index], word.take_count >= MANY_TAKES and fits is None
    # The word's own sensitivity moves its ceiling just as it moves its threshold.
    rise = word.rise
    return min(
        log_odds,
        ceiling(template, frames, alignment, log_odds + rise, fits, space, well_known) - rise,
    )


def _clarity_penalty(frames: Floats, space: Space, spot: bool) -> float:
    """A clear utterance must match better than a blurred one, unless that is hardly speech."""
    rule, clear = space.calibration.penalties, clarity(frames)
    unusual = min(max(clear, rule.sure_speech), rule.max_clarity) - rule.usual_clarity
    # In running speech, blurred stretches are common and match by chance.
    return (0 if spot else rule.clear * unusual) + rule.faint * max(rule.sure_speech - clear, 0)
