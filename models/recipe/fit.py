"""The encoder's training loop."""

import io
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from torch.utils.data import DataLoader, IterableDataset

from avq.arrays import Floats
from avq.features.encoder import SPEECH, VECTOR, Encoder
from avq.model.model import Spelling
from models.recipe.batches import Batch, Batches
from models.recipe.checkpoints import write_whole
from models.recipe.hardware import DEVICE
from models.recipe.losses import Labels, Objective
from models.recipe.network import DIMENSIONS, Network, network_inputs
from models.recipe.optimiser import Optimiser
from models.recipe.recording import FRONT_END, STACK
from models.recipe.teacher import TeacherVectors

LOSS_WEIGHTS = {"imitation": 5.0, "phoneme": 0.4, "spelling": 0.2, "speech": 1.0, "word": 0.5}
# The teacher gives a start that suits all languages, but its frames vary with the speaker. So
# matching counts for more in the last part of training.
_LATE_WEIGHTS, _LATE_SHARE = LOSS_WEIGHTS | {"imitation": 2.5, "word": 0.7}, 0.3
_REFRESHED_PER_STEP = 6  # Recordings that get a new voice and room.
_STEPS_PER_CHECKPOINT = 1000


class _Draws(IterableDataset[Any]):
    """Endless batches, which another process cuts while this one learns."""

    def __init__(
        self, batches: Batches, teacher_vectors: TeacherVectors, rng: np.random.Generator
    ) -> None:
        self._batches, self._lessons, self._rng = batches, teacher_vectors, rng

    def __iter__(self) -> Iterator[Any]:
        while True:
            self._batches.refresh(_REFRESHED_PER_STEP)
            batch = self._batches.draw()
            yield (
                self._masked(batch),
                Labels(self._lessons.of(batch.windows, DIMENSIONS), *batch.labels),
            )

    def _masked(self, batch: Batch) -> Floats:
        """Flatten a few bands of some excerpts, so that no one cue is enough."""
        inputs = network_inputs(batch.powers)
        windows = inputs.reshape(len(inputs), STACK, -1)[:, :, : FRONT_END.bands]
        for excerpt, following in pairwise(batch.excerpts):
            if self._rng.random() < 0.15:
                low = self._rng.integers(FRONT_END.bands - 4)
                bands = windows[excerpt.start : following.start, :, low:]
                bands = bands[:, :, : self._rng.integers(4, 12)]
                bands[:] = bands.mean((0, 1))
        return inputs


def fit_encoder(
    batches: Batches,
    teacher_vectors: TeacherVectors,
    steps: int,
    seed: int,
    checkpoint: Path,
    progress: Callable[[int, dict[str, float]], None],
) -> tuple[Encoder, Spelling]:
    """Train, or go on from `checkpoint`. `progress` gets each step's number and losses."""
    torch.manual_seed(seed)
    network, objective = Network().to(DEVICE), Objective(DIMENSIONS, LOSS_WEIGHTS).to(DEVICE)
    optimiser, done = Optimiser([network, objective], list(network.hidden), steps), 0
    if checkpoint.exists():
        done, state = torch.load(checkpoint, DEVICE)
        optimiser.restore(state)

    source = _Draws(batches, teacher_vectors, np.random.default_rng(seed + done))
    draws = DataLoader(source, None, num_workers=1, collate_fn=tuple)
    for step, (inputs, labels) in zip(range(done, steps), draws, strict=False):
        if step >= (1 - _LATE_SHARE) * steps:
            objective.weights = _LATE_WEIGHTS
        outputs = network(torch.from_numpy(inputs).to(DEVICE))
        vectors = functional.normalize(outputs[:, VECTOR])
        total, terms = objective(vectors, labels, outputs[:, SPEECH:])
        optimiser.descend(total, step)
        if (step + 1) % _STEPS_PER_CHECKPOINT == 0 or step + 1 == steps:
            torch.save((step + 1, optimiser.state()), saved := io.BytesIO())
            write_whole(checkpoint, saved.getvalue())
        progress(step + 1, terms)
    return network.export(), objective.spelling.export(batches.transcripts.usual_frames())
