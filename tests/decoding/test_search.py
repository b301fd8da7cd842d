"""One-pass DTW against a plain version of its recurrence."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from avq.decoding.graph import NO_WORD, Graph, Lexicon
from avq.decoding.history import History, blank_frames
from avq.decoding.search import Costs, Search
from avq.features.encoder import SPEECH, VECTOR, unit_length
from avq.model.file import load_model

DIMENSIONS = 20
COSTS = Costs(hold=0.1, skip=0.05, word=0.3, background=0.4, clear_speech=3, beam=1e6, lattice=1)
GRAPHS = {
    "loop": Graph.loop(3),
    "chain": Graph.chain(3),
    "branches": Graph.of(
        [(0, 1, NO_WORD), (0, 2, 0), (1, 2, 1), (1, 3, 2), (2, 3, 0), (2, 3, 2)], [0, 0, 1, 1]
    ),
}


@cache
def shipped_encoder():
    return load_model().encoder


def plain_search(graph, words, thresholds, frames):
    """Return the best score at a final node."""
    arcs = [
        (source, target, template, thresholds[sum(map(len, words[:word])) + place])
        for source, target, word in graph.arcs.tolist()
        if word != NO_WORD
        for place, template in enumerate(words[word])
    ]
    totals = [np.full(len(template), -np.inf) for _, _, template, _ in arcs]
    nodes = np.where(np.arange(len(graph.final)) == 0, 0, -np.inf)
    for frame in frames:
        for source, target, _ in graph.arcs[graph.arcs[:, 2] == NO_WORD]:
            nodes[target] = max(nodes[target], nodes[source])
        background = -COSTS.background / (1 + np.exp(COSTS.clear_speech - frame[SPEECH]))
        later = nodes + background
        for index, (source, target, template, threshold) in enumerate(arcs):
            old = np.r_[-np.inf, -np.inf, nodes[source] - COSTS.word, totals[index]]
            steps = (
                old[3:] - COSTS.hold,
                old[2:-1],
                old[1:-2] - COSTS.skip,
                old[:-3] - 3 * COSTS.skip,
            )
            new = np.max(steps, 0) + template @ frame[VECTOR] - threshold
            totals[index] = np.maximum(new, old[3:] + background) if frame[SPEECH] < 0 else new
            later[target] = max(later[target], totals[index][-1])
        nodes = later
    return nodes[graph.final].max()


def random_words(rng, longest=9):
    shapes = [[(rng.integers(1, longest), DIMENSIONS) for _ in range(n)] for n in (1, 2, 1)]
    return [[unit_length(rng.standard_normal(s, np.float32)) for s in word] for word in shapes]


def frames_of(vectors, odds):
    frames = blank_frames(len(vectors), vectors.shape[1])
    frames[:, VECTOR], frames[:, SPEECH] = vectors, odds
    return frames


@given(st.sampled_from(sorted(GRAPHS)), st.integers(0, 2**32), st.integers(12, 40))
def test_the_kernel_agrees_with_the_plain_recurrence_however_it_is_cut(name, seed, length):
    rng = np.random.default_rng(seed)
    words, thresholds = random_words(rng), rng.uniform(-0.2, 0.2, 4).astype(np.float32)
    vectors = unit_length(rng.standard_normal((length, DIMENSIONS), np.float32))
    frames = frames_of(vectors, rng.normal(2, 4, length))
    search = Search(GRAPHS[name], Lexicon.of(words, DIMENSIONS), thresholds, COSTS)
    search.advance(frames, int(rng.integers(length)))
    search.advance(frames)
    expected = plain_search(GRAPHS[name], words, thresholds, frames)
    assert search.endings()[0][0] == pytest.approx(expected, abs=1e-3)


def test_it_finds_words_that_are_hurried_held_and_paused_in():
    rng = np.random.default_rng(0)
    words = [[unit_length(rng.standard_normal((12, DIMENSIONS), np.float32))] for _ in range(3)]
    (first,), (second,), (third,) = words
    pause = np.zeros((20, DIMENSIONS), np.float32)
    said = np.vstack([third[1::2], first.repeat(2, 0), pause, second[:6], pause, second[6:]])
    search = Search(
        Graph.loop(3),
        Lexicon.of(words, DIMENSIONS),
        np.full(3, 0.5, np.float32),
        COSTS._replace(beam=4),
    )
    search.advance(frames_of(said, np.where(said.any(1), 9, -9)))
    spans = search.path(search.endings()[0][1])
    assert [span.arc for span in spans] == [2, 0, 1]
    assert (spans[0].start, spans[0].end, spans[1].start, spans[2].end) == (0, 6, 6, len(said))


def test_a_word_with_an_infinite_threshold_takes_no_part():
    words = random_words(np.random.default_rng(1))
    thresholds = np.array([np.inf, 0, 0, 0], np.float32)
    search = Search(Graph.loop(3), Lexicon.of(words, DIMENSIONS), thresholds, COSTS)
    search.advance(frames_of(np.tile(words[0][0], (4, 1)), 9))
    assert 0 not in [span.arc for span in search.path(search.endings()[0][1])]


@given(st.lists(st.integers(0, 90), min_size=1, max_size=8), st.integers(1, 60))
def test_the_history_gives_back_what_it_was_asked_to_keep(sizes, kept):
    encoder, rng = shipped_encoder(), np.random.default_rng(0)
    frames = rng.random((sum(sizes), encoder.dimensions - SPEECH), np.float32)
    powers = rng.random((sum(sizes), 160), np.float32)
    history = History(encoder, with_powers=True)
    history.keep(kept)
    for part in np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1]):
        history.add(frames[part], powers[part])
    times = np.arange(len(frames) - sizes[-1] - kept, len(frames) + 3)
    there = (times >= 0) & (times < len(frames))
    np.testing.assert_array_equal(
        history.frames.take(times[there], 0, mode="wrap"), frames[times[there]]
    )
    np.testing.assert_allclose(history.powers_at(times)[there], powers[times[there]], rtol=0.01)
    assert not history.powers_at(times)[~there].any()
