"""The streaming match, in all its forms, against its recurrence written out plainly."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from avq.dtw.match import NO_PATH, SHORTLIST, Templates
from avq.kernels.simd import LANES


def plain_totals(template, vectors, entry_costs):
    """The best total of a path that ends at each frame."""
    s = np.pad(vectors.astype(float) @ template.T, ((2, 0), (2, 0)))
    total = np.full(s.shape, -np.inf)
    total[1:-1, 1] = -entry_costs
    for t in range(2, len(s)):
        total[t, 2:] = np.maximum.reduce(
            [
                total[t - 1, 1:-1] + s[t, 2:],
                total[t - 1, :-2] + s[t, 1:-1] + s[t, 2:],
                total[t - 2, 1:-1] + (s[t - 1, 2:] + s[t, 2:]) / 2,
            ]
        )
    return total[2:, -1]


def unit_vectors(random, count, dimensions):
    vectors = random.normal(size=(count, dimensions))
    return np.float32(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def assert_scores(scores, expected):
    np.testing.assert_allclose(np.where(scores > NO_PATH / 2, scores, -np.inf), expected, atol=2e-4)


@settings(max_examples=80)
@given(
    count=st.sampled_from([1, 2, 16, 17, 40]),
    longest=st.integers(1, 45),
    frames=st.integers(0, 40),
    dimensions=st.sampled_from([1, 5, 16, 48]),
    seed=st.integers(0, 99),
)
def test_streaming_whole_and_traced_matches_follow_the_recurrence(
    count, longest, frames, dimensions, seed
):
    random = np.random.default_rng(seed)
    lengths = random.integers(1, longest + 1, count)
    sequences = [unit_vectors(random, length, dimensions) for length in lengths]
    vectors = unit_vectors(random, frames, dimensions)
    entry, leave = random.random((2, frames), np.float32)
    totals = np.stack([plain_totals(sequence, vectors, entry) for sequence in sequences], 1)
    best = (totals - leave[:, None]).max(0, initial=-np.inf) / lengths

    templates, cut = Templates(sequences, dimensions), random.integers(frames + 1)
    wider = np.hstack([vectors, np.full((frames, 2), 30, np.float32)])
    state = templates.start()
    parts = [templates.advance(state, wider[part], entry[part]) for part in np.s_[:cut, cut:]]
    assert_scores(np.vstack(parts), totals / lengths)
    assert_scores(templates.best(wider, entry, leave), best)

    score, path, end = templates.align(0, wider, entry, leave)
    assert_scores(np.array(score), best[0])
    if len(path):
        # Each template frame counts once, as the mean over the input frames that it spans.
        stops = np.maximum([*path[1:], end], path + 1)
        spans = zip(sequences[0], path, stops, strict=True)
        along = sum((vectors[start:stop] @ frame).mean() for frame, start, stop in spans)
        assert_scores((along - entry[path[0]] - leave[end - 1]) / lengths[0], best[0])


def test_no_templates_give_no_scores():
    templates, vectors, free = (
        Templates([], 4),
        np.ones((3, 4), np.float32),
        np.zeros(3, np.float32),
    )
    assert templates.best(vectors, free, free).shape == (0,)
    assert templates.advance(templates.start(), vectors, free).shape == (3, 0)


def test_of_very_many_templates_only_the_likely_are_scored_and_those_exactly():
    random = np.random.default_rng(0)
    # Like speech, these change little from one frame to the next.
    sequences = [
        unit_vectors(random, count, 16).repeat(3, 0) for count in random.integers(4, 14, 600)
    ]
    templates, thresholds = (
        Templates(sequences, 16),
        random.uniform(0.6, 0.8, 600).astype(np.float32),
    )
    for said in range(0, 600, 30):
        vectors = np.vstack([unit_vectors(random, 3, 16), sequences[said]])
        free = np.zeros(len(vectors), np.float32)
        scores = templates.likeliest(vectors, free, free, thresholds)
        scored = scores > NO_PATH / 2
        assert (scores - thresholds).argmax() == said
        assert scored.sum() <= SHORTLIST * LANES
        np.testing.assert_array_equal(scores[scored], templates.best(vectors, free, free)[scored])
