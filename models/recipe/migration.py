"""Fit the network that translates one encoder's vectors of a word into another's."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from avq.arrays import Floats
from avq.audio.resample import resample
from avq.enrollment.takes import TakeFinder
from avq.features.encoder import VECTOR
from avq.features.stream import FrameEncoder
from avq.model.migration import Migration, fingerprint, with_context
from avq.model.model import Model
from models.recipe.hardware import DEVICE, FAST_TYPE
from models.recipe.optimiser import Optimiser
from models.recipe.recording import NOISE, RATE, Recording

_HIDDEN = (320, 320)
_RECORDINGS = 16_000
_BATCH = 1024
_PIECE_FRAMES = 50  # Sentences are cut up, since words are stored without their surroundings.
_SLACK = 0.01  # More would miss fewer of the words, and accept more others.


def fit_migration(
    source: Model, target: Model, recordings: Sequence[Recording], steps: int, seed: int
) -> Migration:
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    inputs, outputs = (
        torch.from_numpy(x).to(DEVICE) for x in _pairs(source, target, recordings, rng)
    )
    widths = (inputs.shape[1], *_HIDDEN, outputs.shape[1])
    layers = [nn.Linear(*sizes, device=DEVICE) for sizes in pairwise(widths)]
    network = nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU())))[:-1]
    optimiser = Optimiser([network], [layer.weight for layer in layers[:-1]], steps)
    for step in range(steps):
        rows = torch.randint(len(inputs), (_BATCH,))
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=torch.bfloat16 == FAST_TYPE):
            translated = network(inputs[rows].float())
        optimiser.descend(
            -functional.cosine_similarity(translated.float(), outputs[rows]).mean(), step
        )
    arrays = (torch.vstack([layer.weight.T, layer.bias]).detach().cpu().numpy() for layer in layers)
    shipped = tuple(fingerprint(template) for word in source.words for template in word.templates)
    return Migration(tuple(arrays), _SLACK, shipped)


def _pairs(
    source: Model, target: Model, recordings: Sequence[Recording], rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return the source's frames in their context, and the target's for the same moments."""
    finder, encode = TakeFinder(source), FrameEncoder(target.encoder).encode
    speech = [recording for recording in recordings if recording.source != NOISE]
    inputs, outputs = [], []
    for index in rng.permutation(len(speech))[:_RECORDINGS]:
        samples = speech[index].samples[: 4 * RATE]
        if rng.random() < 0.2:
            samples = resample(resample(samples, RATE, 8000), 8000, RATE)
        (old, spans), new = finder.listen(samples), encode(np.pad(samples, (0, RATE // 2)))
        for start, end in spans:
            margin = finder.margin * rng.integers(2)  # Adaptation keeps margins, and takes do not.
            start, end = max(start - margin, 0), end + margin
            for first in range(start, end, _PIECE_FRAMES):
                piece = slice(first, min(first + _PIECE_FRAMES, end))
                inputs.append(with_context(old[piece, VECTOR].astype(np.float16)))
                outputs.append(new[piece, VECTOR])
    return np.concatenate(inputs), np.concatenate(outputs)
