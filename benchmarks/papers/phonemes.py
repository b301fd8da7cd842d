"""Kong and Kosko's section V, and the same comparison on all 40 phoneme classes."""

from collections.abc import Sequence

import numpy as np

from avq.arrays import Floats
from avq.audio.resample import resample
from avq.datasets.corpora import find_corpora
from avq.datasets.labels import read_ctm
from avq.enrollment.codebook import RULES, fit_phoneme_codebook
from avq.enrollment.codebook_frames import UNLABELLED, frame_labels
from avq.features.encoder import VECTOR, Encoder
from avq.features.stream import FrameEncoder
from avq.papers.front_ends import paper_encoder, paper_vectors
from avq.vq import nearest
from avq.vq.inputs import Labels
from benchmarks.datasets import load_clips
from benchmarks.papers.gaussians import CLASSIFIERS, fit_classifier
from benchmarks.papers.page import is_below, section, spread, verdicts
from benchmarks.report import markdown_table

SEEDS = 20
CODEBOOK_SEEDS = 3
CODEBOOK_SIZE = 256
MALE_VOICE = "bdl"
NOISE_VARIANCE = 9
# Table I: each phoneme's ARPAbet name, and its error in % under DCL, SCL1 and SCL2.
TABLE_I = {
    "a": ("AA", 0, 0, 0),
    "e": ("EY", 3, 9, 4),
    "i": ("IY", 0, 0, 4),
    "o": ("OW", 5, 3, 16),
    "u": ("UW", 0, 1, 2),
    "f": ("F", 28, 43, 53),
    "s": ("S", 1, 2, 6),
    "n": ("N", 3, 4, 7),
    "t": ("T", 52, 48, 26),
}
HARD = np.isin(list(TABLE_I), ["f", "s", "t"])


def nine_phonemes() -> str:
    """Table I, on noisy centroids as in the paper, and on real frames."""
    train, test = (_frames_of_nine(split) for split in ("train", "dev"))
    paper = np.array([row[1:] for row in TABLE_I.values()])
    parts, claims = [], {}
    for title, noisy in (("Noisy centroids", True), ("Real frames", False)):
        runs = []
        for seed in range(SEEDS):
            random = np.random.default_rng(seed)
            sets = [_noisy(train, n, random) for n in (1000, 100)] if noisy else [train, test]
            runs.append(_nine_errors(*sets, random))
        errors = np.array(runs).T  # (phonemes, rules, seeds)
        rows = [
            [f"/{phoneme}/", " / ".join(map(str, theirs)), *map(spread, ours)]
            for phoneme, theirs, ours in zip(TABLE_I, paper, errors, strict=True)
        ]
        means = errors.mean(0)
        rows.append(["mean", " / ".join(f"{m:.1f}" for m in paper.mean(0)), *map(spread, means)])
        parts.append(markdown_table([f"{title}: error in %", "Paper", *CLASSIFIERS], rows))
        where = f"on {title.lower()}"
        for index, rival in enumerate(CLASSIFIERS[1:3], 1):
            claims[f"{where}, DCL errs less than {rival}"] = is_below(means[0], means[index])
        claims[f"{where}, vowels and the nasal are easier than fricatives and the plosive"] = (
            is_below(errors[~HARD].mean((0, 1)), errors[HARD].mean((0, 1)))
        )
    return section(*parts, verdicts(claims))


def forty_phonemes(encoder: Encoder) -> str:
    """All four rules through the product's own fitting, on speakers that it has not heard."""
    right = {}
    for space in (paper_encoder("bands"), encoder):
        vectors, spoken = _frames(space, "speech-en/train/librispeech")
        test_vectors, test_spoken = _frames(space, "speech-en/dev/librispeech")
        names, labels = np.unique(spoken, return_inverse=True)
        for rule in RULES:
            right[rule, space.name] = []
            for seed in range(CODEBOOK_SEEDS):
                codebook = fit_phoneme_codebook(vectors, labels, names, rule, CODEBOOK_SIZE, seed)
                heard = np.array(codebook.labels)[nearest(test_vectors, codebook.vectors)]
                right[rule, space.name].append(100 * np.mean(heard == test_spoken))
    spaces = "bands", encoder.name
    rows = [[rule.upper(), *(spread(right[rule, space]) for space in spaces)] for rule in RULES]
    mean = {key: np.mean(values) for key, values in right.items()}
    claims = {}
    for space, where in zip(spaces, ("in band space", "in encoder space"), strict=True):
        best = max(mean["scl1", space], mean["scl2", space])
        claims[f"{where}, DCL comes within a point of the better SCL"] = (
            mean["dcl", space] > best - 1
        )
        claims[f"{where}, both SCL rules beat UCL"] = all(
            is_below(right["ucl", space], right[rule, space]) for rule in ("scl1", "scl2")
        )
    header = ["Frames right, %", "16 bands", f"Encoder `{encoder.identity}`"]
    return section(markdown_table(header, rows), verdicts(claims))


def _frames(encoder: Encoder, folder: str, speaker: str | None = None) -> tuple[Floats, Labels]:
    """Return a folder's labelled frames, and the phoneme of each."""
    frame_encoder, segments = (
        FrameEncoder(encoder),
        read_ctm(find_corpora() / folder / "phones.ctm"),
    )
    vectors, labels, classes = [], [], {}
    for clip in load_clips(folder):
        if clip.path.stem in segments and speaker in (None, clip.speaker):
            frames = frame_encoder.encode(resample(clip.samples, clip.rate, encoder.front_end.rate))
            found = frame_labels(
                segments[clip.path.stem], len(frames), encoder.frame_seconds, classes
            )
            vectors.append(frames[found != UNLABELLED, VECTOR])
            labels.append(found[found != UNLABELLED])
    return np.concatenate(vectors), np.array(list(classes))[np.concatenate(labels)]


def _frames_of_nine(split: str) -> list[Floats]:
    vectors, spoken = _frames(paper_encoder("bands"), f"speech-en/{split}/arctic", MALE_VOICE)
    return [paper_vectors(vectors[spoken == name]) for name, *_ in TABLE_I.values()]


def _noisy(classes: Sequence[Floats], count: int, random: np.random.Generator) -> list[Floats]:
    """Return `count` artificial phonemes about each class's centroid."""
    size = count, classes[0].shape[1]
    return [random.normal(frames.mean(0), NOISE_VARIANCE**0.5, size) for frames in classes]


def _nine_errors(
    train: Sequence[Floats], test: Sequence[Floats], random: np.random.Generator
) -> list[list[float]]:
    """Return (rules, phonemes) errors in %, after 1000 samples of equally likely classes."""
    labels = np.concatenate([np.arange(9), random.integers(9, size=1000)])
    samples = np.array([random.choice(train[label]) for label in labels])
    errors = []
    for rule in CLASSIFIERS:
        quantizer = fit_classifier(rule, samples, labels)
        errors.append([100 * np.mean(quantizer.predict(x) != k) for k, x in enumerate(test)])
    return errors
