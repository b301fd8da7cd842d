"""Sort unlabelled recordings of words onto a DTW-SOM."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from avq.arrays import Floats
from avq.datasets.folders import Progress
from avq.dtw import DTWSOM
from avq.errors import LimitError
from avq.model.model import SILENCE, PhonemeCodebook
from avq.vq import nearest

MAX_NODES = 400
PAPER_NODES = 20
STEPS_PER_NODE = 60  # Enough to order the map. Further recordings are only sorted onto it.
MAX_EPOCHS = 20


@dataclass(frozen=True, eq=False)
class Node:
    """A place on the map, and the recordings that match it best, the closest first."""

    row: int
    column: int
    template: Floats
    phonemes: tuple[str, ...]  # How the template sounds, if the model has a codebook.
    files: tuple[Path, ...]


def check_shape(shape: tuple[int, int]) -> None:
    if min(shape) < 1 or math.prod(shape) > MAX_NODES:
        raise LimitError(f"a map has 1 to {MAX_NODES} nodes, not {shape[0]}x{shape[1]}")


def cluster(
    words: Mapping[Path, Floats],
    codebook: PhonemeCodebook,
    shape: tuple[int, int] | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> list[Node]:
    """Return the map's nodes, row by row. It is the paper's 4 by 5, or less for few recordings."""
    if shape is None:
        rows = math.isqrt(nodes := min(PAPER_NODES, max(len(words) // 2, 2)))
        shape = rows, nodes // rows
    check_shape(shape)
    paths, sequences = list(words), list(words.values())
    steps = STEPS_PER_NODE * max(math.prod(shape), PAPER_NODES)
    sample = np.random.default_rng(seed).permutation(len(paths))[:steps]
    som = DTWSOM(shape, epochs=min(steps // len(sample), MAX_EPOCHS), seed=seed, progress=progress)
    distances = som.fit([sequences[index] for index in sample]).transform(sequences)
    winners, closest_first = distances.argmin(1), distances.min(1).argsort(kind="stable")
    return [
        Node(
            row=node // shape[1],
            column=node % shape[1],
            template=template,
            phonemes=_transcribe(template, codebook) if len(codebook.labels) > 1 else (),
            files=tuple(paths[index] for index in closest_first[winners[closest_first] == node]),
        )
        for node, template in enumerate(som.templates_)
    ]


def _transcribe(template: Floats, codebook: PhonemeCodebook) -> tuple[str, ...]:
    """Name each run of frames, but for pauses and single frames, which are mostly transitions."""
    labels = [codebook.labels[winner] for winner in nearest(template, codebook.vectors)]
    held = [label for label, run in itertools.groupby(labels) if len(list(run)) > 1]
    return tuple(label for label, _ in itertools.groupby(held) if label != SILENCE)
