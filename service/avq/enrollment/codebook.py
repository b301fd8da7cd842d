"""The phoneme codebook, fitted to frames by Kong and Kosko's rules."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from avq.arrays import Floats, Ints
from avq.enrollment.codebook_frames import UNLABELLED, LabelledFrames
from avq.errors import OptionError
from avq.model.model import MAX_PROTOTYPES, Model, PhonemeCodebook
from avq.vq import DCL, SCL1, SCL2, UCL, DivergenceError, LinearGain, Quantizer, nearest

RULES = ("scl1", "scl2", "dcl", "ucl")

CLUSTERING_GAIN = LinearGain(0.05)
# The best gain falls with the share of frames that can be told apart, so each is tried.
SCL_GAINS = LinearGain(0.002), LinearGain(0.008), LinearGain(0.03)
JUDGED_FRAMES = 50_000
STEPS_PER_PROTOTYPE = 4_000  # In each stage.
MAX_EPOCHS = 10  # More would only learn a few frames by heart.
FRAMES_PER_PROTOTYPE = 50  # When the size is left to the amount of audio,
USUAL_SIZE = 256  # up to this.


@dataclass(frozen=True)
class Refit:
    """A model with a new codebook, and how that came about."""

    model: Model
    rule: str
    right: int  # Frames that it labels rightly,
    labelled: int  # of these.
    remarks: tuple[str, ...]


def check_size(size: int) -> None:
    if not 2 <= size <= MAX_PROTOTYPES:
        raise OptionError(f"a codebook has 2 to {MAX_PROTOTYPES} prototypes, not {size}")


def refit_codebook(
    base: Model,
    frames: LabelledFrames,
    rule: str | None = None,
    size: int | None = None,
    seed: int = 0,
) -> Refit:
    """Replace a model's codebook. Words do not depend on it, so they stay as they are."""
    vectors, labels, names = frames.vectors, frames.labels, frames.names
    labelled = np.flatnonzero(labels != UNLABELLED)
    rule = rule or ("scl2" if 2 * len(labelled) > len(labels) else "dcl")
    classes = len(np.unique(labels[labelled]))
    if size is None:
        usable = len(labelled) if rule.startswith("scl") else len(labels)
        size = max(min(usable // FRAMES_PER_PROTOTYPE, USUAL_SIZE), classes, 2)
    check_size(size)
    remarks = []
    if not len(labelled) and rule in ("dcl", "ucl"):
        if len(base.codebook.labels) > 1:
            old_names, owners = np.unique(base.codebook.labels, return_inverse=True)
            labels = owners[nearest(vectors, base.codebook.vectors)]
            names = tuple(old_names.tolist())
            remarks.append("found no labels, so the names are those that the old codebook gives")
        else:
            remarks.append("found no labels, so the prototypes are numbered")
    codebook = fit_phoneme_codebook(vectors, labels, names, rule, size, seed)
    if lost := sorted({names[label] for label in np.unique(labels[labelled])} - {*codebook.labels}):
        remarks.append(f"no prototype stands for {' '.join(lost)}: try a larger --size, or SCL")
    right = 0
    if len(labelled):
        owners = np.array([names.index(label) for label in codebook.labels])
        right = int(np.sum(owners[nearest(vectors, codebook.vectors)] == labels))
    return Refit(replace(base, codebook=codebook), rule, right, len(labelled), tuple(remarks))


def fit_phoneme_codebook(
    vectors: Floats,
    labels: Ints,
    names: Sequence[str],
    rule: str = "scl2",
    size: int = USUAL_SIZE,
    seed: int = 0,
) -> PhonemeCodebook:
    """Fit `size` prototypes to frames, where frame i is of class names[labels[i]], or UNLABELLED.

    DCL and UCL learn from all frames and never see the labels, which only name the prototypes by
    majority vote. With no labels at all, prototypes are named by number.

    SCL learns from the labelled frames. SCL1 starts from each class's own clusters: a codebook of
    samples is wrong so often that punishment would scatter it. SCL2 moves only borders, so it
    starts from SCL1's result.
    """
    if rule not in RULES:
        raise OptionError(f"the rule must be one of {', '.join(RULES)}, not {rule!r}")
    labelled = np.flatnonzero(labels != UNLABELLED)
    random = np.random.default_rng(seed)
    if rule in ("dcl", "ucl"):
        quantizer: Quantizer = (DCL if rule == "dcl" else UCL)(
            size, gain=CLUSTERING_GAIN, seed=seed
        )
        quantizer.partial_fit(vectors[_steps(np.arange(len(vectors)), size, random)])
        if not len(labelled):
            return PhonemeCodebook(quantizer.prototypes_, tuple(map(str, range(size))))
        voters = random.permutation(labelled)[: size * STEPS_PER_PROTOTYPE]
        quantizer.label(vectors[voters], labels[voters])
    elif len(labelled):
        quantizer = _supervised(vectors, labels, labelled, rule, size, random)
    else:
        raise OptionError(f"{rule} needs labelled frames: add labels, or use the rule dcl")
    assert quantizer.labels_ is not None
    order = np.argsort(quantizer.labels_, kind="stable")
    named = tuple(names[label] for label in quantizer.labels_[order])
    return PhonemeCodebook(quantizer.prototypes_[order], named)


def _supervised(
    vectors: Floats, labels: Ints, labelled: Ints, rule: str, size: int, random: np.random.Generator
) -> Quantizer:
    classes, counts = np.unique(labels[labelled], return_counts=True)
    if not len(classes) <= size <= len(labelled):
        raise OptionError(
            f"the codebook's size must be from {len(classes)}, one a phoneme,"
            f" to {len(labelled)}, one a labelled frame, not {size}"
        )
    shares = _share_out(size, counts)
    clusters = [
        UCL(int(share), gain=CLUSTERING_GAIN, seed=int(random.integers(1 << 32)))
        .partial_fit(vectors[_steps(np.flatnonzero(labels == label), share, random)])
        .prototypes_
        for label, share in zip(classes, shares, strict=True)
    ]
    start, owners = np.concatenate(clusters), np.repeat(classes, shares)
    steps, judged = _steps(labelled, size, random), random.permutation(labelled)[:JUDGED_FRAMES]
    samples, test = (vectors[steps], labels[steps]), (vectors[judged], labels[judged])
    for stage in (SCL1, SCL2) if rule == "scl2" else (SCL1,):
        tried: list[Quantizer] = []
        for gain in SCL_GAINS:
            with contextlib.suppress(DivergenceError):
                tried.append(stage(start, labels=owners, gain=gain).partial_fit(*samples))
        if not tried:
            raise OptionError("the labels hardly match the sounds: check their times, and the tier")
        best = max(tried, key=lambda quantizer: quantizer.score(*test))
        start = best.prototypes_
    return best


def _share_out(size: int, counts: Ints) -> Ints:
    """Give every class a prototype, and the rest by the square root of their frame counts."""
    shares = np.ones_like(counts)
    for _ in range(size - len(counts)):
        shares[np.argmax(np.sqrt(counts) / shares * (shares < counts))] += 1
    return shares


def _steps(frames: Ints, prototypes: int, random: np.random.Generator) -> Ints:
    """Return the frames to learn from, in random order: a sample of many, or passes over few."""
    wanted = prototypes * STEPS_PER_PROTOTYPE
    epochs = min(-(-wanted // max(len(frames), 1)), MAX_EPOCHS)
    return np.concatenate([random.permutation(frames) for _ in range(epochs)])[:wanted]
