"""Somervuo and Kohonen's figures 2 and 3 and Table I, on the Arabic commands."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from avq.arrays import Floats
from avq.dtw import DTWLVQ, DTWSOM, average, distance
from avq.enrollment.takes import TakeFinder
from avq.errors import AudioError
from avq.evaluation.map_plot import draw_map
from avq.evaluation.plots import new_figure
from avq.features.encoder import VECTOR, Encoder
from avq.features.stream import FrameEncoder
from avq.model.file import load_model
from avq.papers.front_ends import paper_encoder, paper_vectors
from avq.papers.words import empty_paper_model
from benchmarks.datasets import DIGITS, Clip, load_clips
from benchmarks.papers.page import is_below, picture, section, spread, verdicts
from benchmarks.report import markdown_table

SEEDS = 5
WORDS, SPEAKERS, TAKES = 22, 20, 4
RANDOM, MEDIAN, LVQ, BORDER = METHODS = "Random", "Median", "DTW-LVQ", "DTW-LVQ, border rule"
PAPER_ERRORS = {RANDOM: 18.5, MEDIAN: 3.1, LVQ: 1.5}
MAP_SHAPE = 4, 5
CEPSTRA = paper_encoder("cepstrum")


def averaging() -> str:
    """Figure 2: between one speaker's shortest and longest take of a word."""
    takes = [_sequence(CEPSTRA, clip) for clip in _recordings()["eight", _speakers("dev")[0]]]
    a, b = min(takes, key=len), max(takes, key=len)
    means = {q: average(a, b, q) for q in (1, 0.75, 0.5, 0.25, 0)}
    figure = new_figure(4, 3.2)
    titles = [{1: "A", 0: "B"}.get(q, f"q = {q}") for q in means]
    draw_map(figure.subplots(), list(means.values()), 1, titles)
    from_a, from_b = ([distance(mean, end) for mean in means.values()] for end in (a, b))
    rows = [
        ["Frames", *map(len, means.values())],
        ["Distance to A, dB", *(f"{value:.1f}" for value in from_a)],
        ["Distance to B, dB", *(f"{value:.1f}" for value in from_b)],
    ]
    claims = {
        "the average's length is the weighted sum of the two lengths": all(
            abs(len(mean) - q * len(a) - (1 - q) * len(b)) <= 0.5 for q, mean in means.items()
        ),
        "it passes steadily from A to B": min(np.diff(from_a)) > 0 > max(np.diff(from_b)),
    }
    return section(
        markdown_table(["", *titles], rows),
        picture(figure, "averaging", "Two cepstrum sequences and three averages"),
        verdicts(claims),
    )


def digit_map() -> str:
    """Figure 3: a hundred digits of one speaker. Each seed takes the next speaker."""
    figure = new_figure(8, 3.4)
    results = defaultdict(list)
    for seed, speaker in enumerate(_speakers("dev")):
        clips = [clip for digit in DIGITS for clip in _recordings()[digit, speaker]]
        sequences, labels = [_sequence(CEPSTRA, c) for c in clips], [c.label for c in clips]
        maps = {
            "Noise, before training": DTWSOM(MAP_SHAPE, epochs=0, seed=seed),
            "Incremental": DTWSOM(MAP_SHAPE, seed=seed),
            "Batch, by means": DTWSOM(MAP_SHAPE, training="batch_mean", seed=seed),
            "Batch, by medians": DTWSOM(MAP_SHAPE, training="batch_median", seed=seed),
        }
        for name, som in maps.items():
            distances = som.fit(sequences, labels).transform(sequences)
            between = som.transform(som.templates_)
            steps = np.abs(som.positions[:, None] - som.positions).sum(2)
            order = between[steps == 1].mean() / between[steps > 1].mean()
            results[name].append(
                [100 * som.score(sequences, labels), distances.min(1).mean(), order]
            )
        if seed == 0:
            before, after, *_ = maps.values()
            left, right = figure.subplots(1, 2)
            draw_map(left, before.templates_, MAP_SHAPE[1], [""] * len(before.templates_))
            draw_map(right, after.templates_, MAP_SHAPE[1], after.labels_.tolist())
    measures = {name: np.transpose(runs) for name, runs in results.items()}
    rows = [[name, *map(spread, values, (1, 1, 2))] for name, values in measures.items()]
    noise, trained, *_ = measures.values()
    claims = {
        "from noise, the map sorts the digits without labels": is_below(noise[0], trained[0]),
        "similar sequences come to lie near each other": is_below(trained[2], noise[2]),
    }
    header = ["Map", "Under a node of their digit, %", "Distance to it, dB", "Neighbour ratio"]
    return section(
        markdown_table(header, rows),
        picture(figure, "digit-map", "The map before and after training"),
        verdicts(claims),
    )


def templates_of_cepstra() -> str:
    """Table I as in the paper."""
    wrong = [_leave_each_speaker_out(CEPSTRA, _draw(seed), seed) for seed in range(SEEDS)]
    errors = {method: [100 * run[method].mean() for run in wrong] for method in METHODS}
    rows = [[method, PAPER_ERRORS.get(method, ""), spread(errors[method])] for method in METHODS]
    claims = {
        "error falls from random to median to LVQ": _falls(errors),
        "cepstra give an error near 1.5%": np.mean(errors[LVQ]) < 2 * PAPER_ERRORS[LVQ],
    }
    for method in (LVQ, BORDER):
        ratio = np.mean(errors[method]) / np.mean(errors[MEDIAN])
        claims[f"{method} halves the median's error (it leaves {ratio:.2f} of it)"] = ratio <= 0.5
    return section(markdown_table(["Error in %", "Paper", "Cepstra"], rows), verdicts(claims))


def templates_of_encoder(encoder: Encoder) -> str:
    """Table I on the same clips, split by what the encoder was trained on."""
    errors = defaultdict(lambda: defaultdict(list))
    for seed in range(SEEDS):
        clips = _draw(seed)
        wrong = _leave_each_speaker_out(encoder, clips, seed)
        new_speaker = np.isin([clip.speaker for clip in clips], _speakers("dev"))
        new_word = np.isin([clip.label for clip in clips], DIGITS)
        subsets = {
            "All": np.ones(len(clips), bool),
            "Unheard speakers": new_speaker,
            "Unheard words": new_word,
            "Both unheard": new_speaker & new_word,
        }
        for name, chosen in subsets.items():
            for method in METHODS:
                errors[f"{name} ({chosen.sum()})"][method].append(
                    100 * wrong[method][chosen].mean()
                )
    rows = [[method, *(spread(part[method], 2) for part in errors.values())] for method in METHODS]
    whole, *_, unheard = errors.values()
    half = PAPER_ERRORS[LVQ] / 2
    claims = {
        "error falls from random to median to LVQ": _falls(whole),
    }
    for method in (LVQ, BORDER):
        claim = f"{method} errs at most {half}%, half the paper's figure"
        claims[claim] = np.mean(whole[method]) <= half
        claims[f"{claim}, on unheard words by unheard speakers"] = np.mean(unheard[method]) <= half
    header = [f"Error in %, encoder `{encoder.identity}`", *errors]
    return section(markdown_table(header, rows), verdicts(claims))


def _falls(errors: dict[str, list[float]]) -> bool:
    return is_below(errors[MEDIAN], errors[RANDOM]) and is_below(errors[LVQ], errors[MEDIAN])


def _draw(seed: int) -> list[Clip]:
    """All digits and dev speakers, with other words and speakers at random, and random takes."""
    random = np.random.default_rng(seed)
    others = sorted({word for word, _ in _recordings()}.difference(DIGITS))
    words = [*DIGITS, *random.permutation(others)][:WORDS]
    speakers = [*_speakers("dev"), *random.permutation(_speakers("train"))][:SPEAKERS]
    return [
        clip
        for word in words
        for speaker in speakers
        for clip in random.choice(_recordings()[word, speaker], TAKES, replace=False)
    ]


def _leave_each_speaker_out(
    encoder: Encoder, clips: Sequence[Clip], seed: int
) -> dict[str, np.ndarray]:
    """Return, for each method, whether each clip was misrecognised."""
    sequences = np.fromiter((_sequence(encoder, clip) for clip in clips), object)
    words, speakers = np.array([(clip.label, clip.speaker) for clip in clips]).T
    wrong = {method: np.zeros(len(clips), bool) for method in METHODS}
    for fold, speaker in enumerate(np.unique(speakers)):
        test = speakers == speaker
        train, draw = (sequences[~test], words[~test]), seed * SPEAKERS + fold
        medians = DTWLVQ(epochs=0).fit(*train)
        tuned = partial(DTWLVQ, medians.templates_, labels=medians.labels_, seed=draw)
        classifiers = {
            RANDOM: DTWLVQ("random", epochs=0, seed=draw).fit(*train),
            MEDIAN: medians,
            LVQ: tuned(retime=True).fit(*train),
            BORDER: tuned(tuning="border").fit(*train),
        }
        for method, classifier in classifiers.items():
            wrong[method][test] = classifier.predict(sequences[test]) != words[test]
    return wrong


@cache
def _sequence(encoder: Encoder, clip: Clip) -> Floats:
    """The word in a clip, trimmed as `avq train` trims it; or all of it, if none is found."""
    try:
        vectors = _finder(encoder).take(clip.samples).vectors
    except AudioError:
        vectors = FrameEncoder(encoder).encode(clip.samples)[:, VECTOR]
    return paper_vectors(vectors) if encoder is CEPSTRA else vectors


@cache
def _finder(encoder: Encoder) -> TakeFinder:
    return TakeFinder(empty_paper_model(encoder.name) if encoder is CEPSTRA else load_model())


@cache
def _recordings() -> dict[tuple[str, str], list[Clip]]:
    """The takes of each (word, speaker)."""
    takes = defaultdict(list)
    for clip in load_clips("commands-ar/dev") + load_clips("commands-ar/train"):
        takes[clip.label, clip.speaker].append(clip)
    return dict(takes)


@cache
def _speakers(split: str) -> list[str]:
    return sorted({clip.speaker for clip in load_clips(f"commands-ar/{split}")})
