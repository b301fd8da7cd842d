"""What a network learns: to imitate the teacher, to tell phonemes apart, to hear speech, and to
match pairs by DTW.

Each excerpt of a pair is a one-take template. It must fit its partner better than it fits any other
excerpt, and better than one threshold, so that one threshold serves every word. The best paths are
found outside PyTorch; the gradient flows along them.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from avq.arrays import Floats, Ints
from avq.dtw.match import NO_PATH, Templates
from models.recipe.batches import PHONEME, SPOKEN, Excerpt
from models.recipe.recording import PHONEMES, UNKNOWN
from models.recipe.spelling import Contexts, SpellingHead

PROTOTYPES = 4  # For each phoneme.
_RIVALS = 3
_PHONEME_SHARPNESS = 24.0
_WORD_SHARPNESS = 20.0
_MARGIN = 0.05
_QUIET_WEIGHT = 4.0  # Batches are mostly speech, and what a microphone hears is mostly not.
_PAUSE_WEIGHT = 0.15  # The teacher's frames in a pause say little that a word needs.


class Labels(NamedTuple):
    """What is known of a batch's frames."""

    teacher_vectors: NDArray[np.floating]  # The teacher's vectors.
    targets: NDArray[np.int8]
    contexts: Contexts
    excerpts: list[Excerpt]


class Objective(nn.Module):
    """The weighted sum of the losses, with the parameters that they learn for themselves."""

    def __init__(self, dimensions: int, weights: Mapping[str, float]) -> None:
        super().__init__()
        self.phoneme, self.word = PhonemeLoss(dimensions), WordLoss()
        self.spelling = SpellingHead(dimensions)
        self.weights = weights

    def forward(
        self, vectors: Tensor, labels: Labels, speech_log_odds: Tensor | None = None
    ) -> tuple[Tensor, dict[str, float]]:
        """Return the sum, and each loss by its name."""
        teacher_vectors, targets = (
            torch.from_numpy(array).to(vectors.device) for array in labels[:2]
        )
        terms = {
            "imitation": imitation_loss(vectors, teacher_vectors.float(), targets),
            "phoneme": self.phoneme(vectors, targets),
            "spelling": self.spelling(vectors, labels.contexts),
            "word": self.word(vectors, labels.excerpts),
        }
        if speech_log_odds is not None:
            terms["speech"] = speech_loss(speech_log_odds, targets)
        total = torch.stack([self.weights[name] * term for name, term in terms.items()]).sum()
        return total, {name: term.item() for name, term in terms.items()}


class Paths(NamedTuple):
    """All cells of each template's paths through its partner and its closest rivals."""

    cells: Ints  # (cells, 4): match, template frame, first and last input frame.
    weights: Floats  # One over the template's length.
    found: Floats  # (templates, 1 + rivals): 1 where there is a path.


def best_paths(vectors: Floats, excerpts: list[Excerpt]) -> Paths:
    takes = [excerpt for excerpt in excerpts if excerpt.label]
    templates = Templates([vectors[e.unit_start : e.unit_end] for e in takes], vectors.shape[1])
    free = np.zeros(len(vectors), np.float32)
    scores = templates.advance(templates.start(), vectors, free)
    scores = np.maximum.reduceat(scores, [excerpt.start for excerpt in excerpts]).T
    labels = np.array([excerpt.label for excerpt in excerpts])
    scores[labels[: len(takes), None] == labels] = NO_PATH
    rivals = np.argsort(-scores, axis=1)[:, :_RIVALS]

    cells, found = [], np.zeros((len(takes), 1 + _RIVALS), np.float32)
    for index, take in enumerate(takes):
        for rank, other in enumerate((index ^ 1, *rivals[index])):
            start, end = excerpts[other].start, excerpts[other].end
            if rank == 0:  # The partner's match must be its unit, not the context.
                start, end = excerpts[other].unit_start - 3, excerpts[other].unit_end + 3
            _, path, path_end = templates.align(index, vectors[start:end], free, free)
            if len(path):
                rows = np.empty((len(path), 4), np.int64)
                rows[:, 0] = index * (1 + _RIVALS) + rank
                rows[:, 1] = np.arange(take.unit_start, take.unit_end)
                rows[:, 2] = start + path
                rows[:-1, 3] = start + np.maximum(path[1:] - 1, path[:-1])
                rows[-1, 3] = start + path_end - 1
                cells.append(rows)
                found[index, rank] = 1
    lengths = np.array([len(rows) for rows in cells])
    return Paths(np.concatenate(cells), (1 / lengths).repeat(lengths).astype(np.float32), found)


class WordLoss(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.threshold = nn.Parameter(torch.tensor(0.6))

    def forward(self, vectors: Tensor, excerpts: list[Excerpt]) -> Tensor:
        paths = best_paths(vectors.detach().cpu().numpy(), excerpts)
        cells, weights, found = (torch.from_numpy(part).to(vectors.device) for part in paths)
        own, first, last = (vectors.index_select(0, frames) for frames in cells.T[1:])
        similarities = (own * (first + last)).sum(1) * weights / 2
        scores = found.new_zeros(found.numel()).index_add(0, cells[:, 0], similarities)
        logits = _WORD_SHARPNESS * (scores.view_as(found) - self.threshold)
        partner = logits[:, 0] - _WORD_SHARPNESS * _MARGIN
        rival = logits[:, 1:].masked_fill(found[:, 1:] == 0, -30).logsumexp(1)
        against_threshold = functional.softplus(-partner) + functional.softplus(rival)
        return _mean(functional.softplus(rival - partner) + against_threshold / 2, found[:, 0])


class PhonemeLoss(nn.Module):
    """A frame should be nearest to one of its phoneme's prototypes, as a codebook needs."""

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        centres = 0.3 * torch.randn(len(PHONEMES), dimensions)
        self.prototypes = nn.Parameter(centres + 0.1 * torch.randn(PROTOTYPES, *centres.shape))

    def forward(self, vectors: Tensor, targets: Tensor) -> Tensor:
        known = (targets[:, PHONEME] != UNKNOWN).nonzero()[:, 0]
        prototypes = functional.normalize(self.prototypes, dim=2).flatten(0, 1)
        similarities = (vectors.index_select(0, known) @ prototypes.T).unflatten(
            1, (PROTOTYPES, -1)
        )
        logits = _PHONEME_SHARPNESS * similarities.amax(1)
        return functional.cross_entropy(
            logits, targets[known, PHONEME].long(), label_smoothing=0.03
        )


def speech_loss(log_odds: Tensor, targets: Tensor) -> Tensor:
    spoken = targets[:, SPOKEN:].float()
    losses = functional.binary_cross_entropy_with_logits(log_odds, spoken, reduction="none")
    return _mean(losses * torch.where(spoken == 1, 1, _QUIET_WEIGHT), spoken != UNKNOWN)


def imitation_loss(vectors: Tensor, teacher_vectors: Tensor, targets: Tensor) -> Tensor:
    # A vector's length is 0 where the teacher heard nothing.
    weights = torch.where(targets[:, SPOKEN] == 1, 1, _PAUSE_WEIGHT) * teacher_vectors.square().sum(
        1
    )
    return _mean(1 - (vectors * teacher_vectors).sum(1), weights)


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)
