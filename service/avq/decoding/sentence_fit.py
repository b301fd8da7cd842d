"""How well a whole sentence fits, once each typed word knows its neighbours.

Each frame's similarity along the path is compared with that of the sound that fits it best. A word
that is not in the grammar then shows as a stretch that falls far short, whatever the rest does.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from avq.arrays import Floats
from avq.decoding.graph import Graph, Lexicon
from avq.decoding.search import DEAD, Search, Span
from avq.decoding.sentence_words import SentenceWords, fluent
from avq.decoding.typed import PAUSE, UNKNOWN, TypedFrames
from avq.decoding.words import search_costs
from avq.features.encoder import SPEECH, VECTOR
from avq.model.model import Space

_PIECE = 6  # Frames of a recorded template that stand in for a phoneme.
_GAP = 4  # Frames between two words that make a pause.
_PACES = 0.7, 1.6


class SentenceFit(NamedTuple):
    score: float  # The search's.
    similarities: Floats  # For each frame. Not a number where it lies in no word.
    recorded: Floats  # For each frame, 1 if it lies in a recorded word.


def fit_sentence(
    spans: Sequence[Span],
    frames: Floats,
    words: SentenceWords,
    maker: TypedFrames | None,
    space: Space,
) -> SentenceFit:
    pieces, owners = _pieces(spans, words, maker, space)
    lexicon = Lexicon.of([[piece] for piece in pieces], space.dimensions)
    costs = search_costs(space, background=True)._replace(word=0, beam=-DEAD / 2)
    search = Search(Graph.chain(len(pieces)), lexicon, words.thresholds[owners], costs)
    search.advance(frames)
    similarities, recorded = (
        np.full(len(frames), np.nan, np.float32),
        np.zeros(len(frames), np.float32),
    )
    score, end = next(iter(search.endings()), (DEAD, -1))
    for _, index, start, stop in search.path(end):
        similarities[start:stop] = (frames[start:stop, VECTOR] @ pieces[index].T).max(1)
        recorded[start:stop] = not words.sounds[owners[index]]
    return SentenceFit(
        score - len(spans) * space.calibration.searching.word, similarities, recorded
    )


def shortfalls(fit: SentenceFit, frames: Floats, best_fits: Floats, space: Space) -> Floats:
    """Return how far each frame falls short. Frames that are hardly speech count for little."""
    calibration = space.calibration
    dips = best_fits - fit.similarities - calibration.sentences.recorded_dip * fit.recorded
    dips[np.isnan(dips)] = calibration.fitting.left_out_dip
    return np.asarray(dips * np.clip(frames[:, SPEECH] / calibration.scoring.clear_speech, 0, 1))


def mean_margin(fit: SentenceFit, space: Space) -> float:
    """Return by how much the mean similarity passes what talk of that length reaches by chance."""
    rule, inside = space.calibration.sentences, ~np.isnan(fit.similarities)
    if not inside.any():
        return -1.0
    shortness = (inside.sum() * space.frame_seconds) ** -0.5
    typed = rule.typed_mean + rule.typed_rise * shortness
    recorded = rule.recorded_mean + rule.recorded_rise * shortness
    chance = typed + (recorded - typed) * fit.recorded[inside].mean()
    return float(fit.similarities[inside].mean() - chance)


def _pieces(
    spans: Sequence[Span], words: SentenceWords, maker: TypedFrames | None, space: Space
) -> tuple[list[Floats], list[int]]:
    """Return the frames of each phoneme in turn, and the template that each is part of."""
    ways = []
    for place, span in enumerate(spans):
        if maker and (sounds := words.sounds[span.template]):
            way = fluent(sounds, maker)
            pace = np.clip((span.end - span.start) / way.lengths.sum(), *_PACES)
            before, after = (_beside(spans, place, side, words, maker) for side in (-1, 1))
            lengths = np.rint(way.lengths * pace).clip(1)
            ways.append(way._replace(lengths=lengths, before=before[::-1], after=after))
    typed = zip(ways, maker.templates(ways) if maker else (), strict=True)
    pieces, owners = [], []
    for span in spans:
        if words.sounds[span.template]:
            way, template = next(typed)
            parts = np.split(template, way.lengths.cumsum()[:-1].astype(int))
        else:
            template = words.template(span.template)[:, : space.dimensions]
            parts = np.array_split(template, -(-len(template) // _PIECE))
        pieces += parts
        owners += [span.template] * len(parts)
    return pieces, owners


def _beside(
    spans: Sequence[Span], place: int, side: int, words: SentenceWords, maker: TypedFrames
) -> list[int]:
    """Return the phonemes before or after a word, the nearest first."""
    numbers: list[int] = []
    while len(numbers) < len(PAUSE):
        pair = spans[max(min(place, place + side), 0) : max(place, place + side) + 1]
        place += side
        if len(pair) < 2 or pair[1].start - pair[0].end >= _GAP:
            numbers += PAUSE
        else:
            sounds = words.sounds[spans[place].template]
            numbers += [maker.numbers[sound] for sound in sounds[::side]] or UNKNOWN
    return numbers[: len(PAUSE)]
