"""DCL for word templates, with replay.

Templates compete for each remembered utterance, and y is a template's share of the win. As in
equations 33 to 35 it learns at the velocity y - S, where S is its fading win rate for that same
utterance. So a replay teaches nothing new while the outcome stays the same, and a template that
loses an utterance gives back what it had learned from it. Plain competitive learning would only
reinforce a first mistake.

With the harmonic gain, the steps m += q (x - m) leave a template at the weighted mean of the
model's own template, its anchor, and the utterances. Only the weights are kept. That lets an
utterance be judged by what the others have taught, and lets memories merge.

An utterance's context is the mean log-odds of those around it. It is high while someone gives
commands and low while they talk of other things, when a near miss is likely to be another word.

A near-rhyme would match ever better as it was learned. Two things stop that. An utterance must
resemble the speaker's exemplar of the word, which is made of those that the model itself is surest
of. And nothing learned is used until several words have been said, since a word that is said alone
may well be one that the vocabulary lacks.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from avq.adaptation.memory import (
    NOBODY,
    POINTS,
    RIVALS,
    SCALE,
    Memory,
    keep_frames,
    keep_path,
)
from avq.arrays import Floats, Ints
from avq.kernels import simd
from avq.kernels.jit import helper, kernel
from avq.model.calibration import Adapting
from avq.vq.dcl import pulse_velocity

_CONTEXT_SPAN = 15.0  # In utterances.
# About as fast as S fades at the usual setting, so that a lost win leaves no trace.
_GAIN = -math.expm1(-2)
_FIRST_CONTEXT = 2.0  # A stream begins as if after this many utterances of the worst context.
_FULL_VARIETY = 0.5
_TAUGHT_LOG_ODDS = 30.0
_SUREST = 5.0  # Log-odds, beyond which an utterance counts no more in an exemplar.
_NEGLIGIBLE = 0.01  # Of an utterance's weight.


class Anchors(NamedTuple):
    """A vocabulary's templates, as adaptation needs them."""

    points: Floats  # (templates, POINTS, dimensions)
    thresholds: Floats
    word_of: Ints
    sharpness: float


def workspace(dimensions: int) -> Floats:
    """Rows for a template's points, not yet of unit length, then one for their squared lengths.

    The same rows follow for its exemplar.
    """
    return np.empty((2 * (POINTS + 1), dimensions + POINTS), np.float32)


def take_steps(memory: Memory, rule: Adapting) -> None:
    """Let templates learn from the pulses that `compete` has left."""
    weights = memory["weights"]
    weights += _GAIN * pulse_velocity(memory["win_rates"], memory["pulses"], rule.fading)


@kernel
def compete(
    memory: Memory,
    frames: Floats,
    rivals: Ints,
    log_odds: Floats,
    paths: Ints,
    anchors: Anchors,
    rule: Adapting,
    learn: bool,
    sums: Floats,
    gains: Floats,
) -> None:
    """Put an utterance in the last row. To `learn`, replay those that its rivals compete for.

    `rivals` holds each template and its length in turn, and `paths` their paths end to end.
    `gains` gets what the earlier utterances add to each rival's log-odds.
    """
    last = len(memory) - 1
    new, start = memory[last], 0
    keep_frames(new, frames)
    new.owner = NOBODY
    for rival in range(RIVALS):
        new.templates[rival] = NOBODY
        new.win_rates[rival] = new.weights[rival] = 0
    for rival in range(len(gains)):
        template, length = rivals[2 * rival], rivals[2 * rival + 1]
        new.templates[rival], new.log_odds[rival] = template, log_odds[template]
        keep_path(new, rival, paths, start, length)
        start += length
        fit = 0.0
        for point in range(POINTS):
            fit += float(_dot(new, rival, anchors.points[template], point))
        new.first_fits[rival] = fit / POINTS

        weight, rise, usual, trusted = _adapt(memory, template, anchors, rule, sums)
        exemplar = sums[POINTS + 1 :]
        sureness = _add_up_exemplar(memory, template, exemplar)
        for row in range(max(last - int(rule.replayed), 0) if learn else last, last + 1):
            for place in range(RIVALS):
                if memory[row].templates[place] == template:
                    _judge(memory[row], place, sums, weight, rise, anchors.sharpness, rule)
                    unlike = _unlikeness(
                        memory[row], place, exemplar, sureness, usual - rule.likeness
                    )
                    memory[row].gains[place] -= rule.unlike * unlike
        gains[rival] = new.gains[rival] if trusted and new.gains[rival] > 0 else 0
    if learn:
        _update_contexts(memory, new.log_odds[0] + gains[0], rule)
        wins = simd.scratch_ints(1, anchors.word_of[-1] + 1)[0]
        _share_wins(memory, anchors.word_of, rule, wins)


@kernel
def adapted_template(
    memory: Memory, template: int, anchors: Anchors, rule: Adapting, sums: Floats
) -> tuple[float, float, bool]:
    """`_adapt`, for Python."""
    weight, rise, _, trusted = _adapt(memory, template, anchors, rule, sums)
    return weight, rise, trusted


@helper
def _adapt(
    memory: Memory, template: int, anchors: Anchors, rule: Adapting, sums: Floats
) -> tuple[float, float, float, bool]:
    """Work out an adapted template in `sums`, which is a `workspace`.

    Return the weight of its utterances, the rise of its threshold that an endless weight would
    bring, the speaker's usual fit, and whether those utterances are likely to be its word.
    """
    dimensions = anchors.points.shape[2]
    for point in range(POINTS):
        for axis in range(dimensions):
            sums[point, axis] = np.float32(rule.anchor) * anchors.points[template, point, axis]
    weight = evidence = all_fits = all_weights = 0.0
    corrected = False
    for row in range(len(memory)):
        record = memory[row]
        for rival in range(RIVALS):
            share = record.weights[rival]
            if share < _NEGLIGIBLE:
                continue
            all_fits += share * record.fits[rival]
            all_weights += share
            if record.templates[rival] == template:
                prior = rule.trust_weight * (
                    record.context / record.neighbours - rule.trust_context
                )
                taught = _TAUGHT_LOG_ODDS * (record.taught == rival)
                evidence += share * (record.log_odds[rival] + prior + taught)
                corrected |= record.taught == rival
                weight += share
                _add_utterance(record, rival, np.float32(share / SCALE), sums)
    _add_up_squares(sums)
    threshold, usual = anchors.thresholds[template], all_fits / (all_weights + 1e-9)
    rise, least = rule.rise * (usual - threshold), rule.min_rise * (1 - threshold)
    trusted = evidence > 0 and (corrected or _is_varied(memory, anchors.word_of, rule))
    return weight, rise if rise > least else least, usual, trusted


@helper
def _is_varied(memory: Memory, word_of: Ints, rule: Adapting) -> bool:
    """Whether more than a few words have been said, or all that there are."""
    latest = NOBODY
    for _ in range(min(int(rule.few_words), word_of[-1] + 1)):
        following = len(word_of)
        for row in range(len(memory)):
            if memory[row].owner != NOBODY and word_of[memory[row].owner] > latest:
                following = min(following, word_of[memory[row].owner])
        if following == len(word_of):
            return False
        latest = following
    return True


@helper
def _add_up_exemplar(memory: Memory, template: int, sums: Floats) -> float:
    """Add up a template's utterances, each by its odds, and return the sum of those."""
    total = 0.0
    for point in range(POINTS):
        for axis in range(sums.shape[1] - POINTS):
            sums[point, axis] = 0
    for row in range(len(memory)):
        for rival in range(RIVALS):
            odds = _odds(memory[row], rival) if memory[row].templates[rival] == template else 0.0
            if odds:
                total += odds
                _add_utterance(memory[row], rival, np.float32(odds / SCALE), sums)
    _add_up_squares(sums)
    return total


@helper
def _odds(record: Any, rival: int) -> float:
    """Those of an utterance by the model alone or by a correction, if they count at all."""
    if record.taught != NOBODY:
        return math.exp(_SUREST) if record.taught == rival else 0.0
    return math.exp(min(record.log_odds[rival], _SUREST)) if record.log_odds[rival] > -1 else 0.0


@helper
def _unlikeness(record: Any, rival: int, exemplar: Floats, sureness: float, least: float) -> float:
    """How far an utterance's fit to the others' exemplar is under `least`, if they are sure."""
    own = _odds(record, rival)
    if sureness - own < 1:
        return 0.0
    return max(least - _fit_to_others(record, rival, exemplar, own), 0) * (1 - 1 / (sureness - own))


@helper
def _add_up_squares(sums: Floats) -> None:
    for point in range(POINTS):
        square = np.float32(0)
        for axis in range(sums.shape[1] - POINTS):
            square += sums[point, axis] * sums[point, axis]
        sums[POINTS, point] = square


@helper
def _add_utterance(record: Any, rival: int, scale: np.float32, sums: Floats) -> None:
    for point in range(POINTS):
        frame = record.paths[rival, point]
        for axis in range(record.vectors.shape[1]):
            sums[point, axis] += scale * np.float32(record.vectors[frame, axis])


@helper
def _dot(record: Any, rival: int, points: Floats, point: int) -> np.float32:
    frame, total = record.paths[rival, point], np.float32(0)
    for axis in range(record.vectors.shape[1]):
        total += np.float32(record.vectors[frame, axis]) * points[point, axis]
    return total * np.float32(1 / SCALE)


@helper
def _judge(
    record: Any,
    rival: int,
    sums: Floats,
    weight: float,
    rise: float,
    sharpness: float,
    rule: Adapting,
) -> None:
    own = record.weights[rival] if record.weights[rival] >= _NEGLIGIBLE else 0.0
    record.fits[rival], record.judged = _fit_to_others(record, rival, sums, own), 1
    learned = (weight - own) / (weight - own + rule.anchor)
    closer = record.fits[rival] - record.first_fits[rival]
    record.gains[rival] = sharpness * (closer - learned * rise)


@helper
def _fit_to_others(record: Any, rival: int, sums: Floats, own: float) -> float:
    """Score an utterance against some sums less its own part, or it would confirm itself."""
    fit = 0.0
    for point in range(POINTS):
        dot = float(_dot(record, rival, sums, point))
        square = sums[POINTS, point] - own * (dot + dot - own)
        fit += (dot - own) / math.sqrt(square if square > 1e-6 else 1e-6)
    return fit / POINTS


@helper
def _share_wins(memory: Memory, word_of: Ints, rule: Adapting, wins: Any) -> None:
    """Share each judged utterance among its rivals and "none of the words", by their odds."""
    words, said = word_of[-1] + 1, 0
    for word in range(words):
        wins[word] = 0
    for row in range(len(memory)):
        if memory[row].owner != NOBODY:
            said += wins[word_of[memory[row].owner]] == 0
            wins[word_of[memory[row].owner]] += 1
    # If most words are being said, one that never wins is probably being missed, and is favoured.
    # If few are, favouring it would let one frequent word spread to its rivals' templates.
    variety = said * said / (words * words)
    conscience = rule.conscience * variety
    handicap = rule.handicap * (1 - variety / _FULL_VARIETY) if variety < _FULL_VARIETY else 0.0
    for row in range(len(memory)):
        record, total = memory[row], 1.0
        for rival in range(RIVALS):
            template = record.templates[rival]
            record.pulses[rival] = record.win_rates[rival]  # No velocity.
            if record.judged and template != NOBODY:
                other_wins = wins[word_of[template]] - (record.owner == template)
                log_odds = record.log_odds[rival] + record.gains[rival]
                log_odds += conscience / (1 + other_wins) - handicap * (rival > 0)
                log_odds += rule.learning_weight * (
                    record.context / record.neighbours - rule.learning_context
                )
                record.pulses[rival] = math.exp(log_odds if log_odds < 50 else 50.0)
                total += record.pulses[rival]
        if record.judged:
            record.judged, record.owner = 0, NOBODY
            for rival in range(RIVALS):
                record.pulses[rival] /= total
                if record.taught != NOBODY:
                    record.pulses[rival] = record.taught == rival
                if record.pulses[rival] > 0.5:
                    record.owner = record.templates[rival]


@helper
def _update_contexts(memory: Memory, log_odds: float, rule: Adapting) -> None:
    """Let the new utterance and those shortly before it count in each other's context."""
    new = memory[len(memory) - 1]
    match = log_odds if log_odds < rule.best_context else rule.best_context
    match = match if match > rule.worst_context else rule.worst_context
    context, neighbours = _FIRST_CONTEXT * rule.worst_context, _FIRST_CONTEXT
    for row in range(len(memory) - 1):
        record = memory[row]
        latest = record.nearness == 1
        record.nearness *= 1 - 1 / _CONTEXT_SPAN
        if latest:
            context = record.nearness * record.context
            neighbours = record.nearness * record.neighbours
        record.context += record.nearness * match
        record.neighbours += record.nearness
    new.nearness, new.context, new.neighbours = 1, context + match, neighbours + 1
