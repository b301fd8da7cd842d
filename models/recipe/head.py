"""The second look's head, on the frames of whisper-tiny's first blocks, which stay as they are."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from avq.arrays import Floats
from avq.features.whisper import WIDTH
from avq.model.model import Spelling
from models.recipe.batches import Batches
from models.recipe.hardware import DEVICE, FAST_TYPE
from models.recipe.losses import Labels, Objective
from models.recipe.optimiser import Optimiser
from models.recipe.teacher import TeacherVectors, excerpt_frames
from models.recipe.whisper import Whisper

DIMENSIONS = 96
LOSS_WEIGHTS = {"imitation": 2.0, "phoneme": 0.1, "spelling": 0.2, "word": 1.0}
_HIDDEN = 512
_DROPOUT = 0.1
_REFRESHED_PER_BATCH = 20


class Example(NamedTuple):
    frames: NDArray[np.float16]
    labels: Labels


class FittedHead(NamedTuple):
    """The arrays of a `SecondLook`."""

    linear: Floats
    hidden: Floats
    output: Floats
    spelling: Spelling


def draw_example(whisper: Whisper, batches: Batches, teacher_vectors: TeacherVectors) -> Example:
    """Whisper is slow, so each example serves many steps."""
    batches.refresh(_REFRESHED_PER_BATCH)
    batch = batches.draw()
    taught = teacher_vectors.of(batch.windows, DIMENSIONS).astype(np.float16)
    return Example(excerpt_frames(whisper, batch), Labels(taught, *batch.labels))


class Head(nn.Module):
    def __init__(self, sample: NDArray[np.float16]) -> None:
        """`sample` gives the mean and spread of each of Whisper's features."""
        super().__init__()
        frames = torch.from_numpy(sample).to(DEVICE, torch.float32)
        self._mean, self._scale = frames.mean(0), 1 / frames.std(0)
        self.linear, self.hidden = nn.Linear(WIDTH, DIMENSIONS), nn.Linear(WIDTH, _HIDDEN)
        self.output = nn.Linear(_HIDDEN, DIMENSIONS, bias=False)

    def forward(self, frames: Tensor) -> Tensor:
        x = ((frames - self._mean) * self._scale).to(FAST_TYPE)
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=torch.bfloat16 == FAST_TYPE):
            # Whole features drop out for a batch, which costs less than single values would.
            kept = functional.dropout(x.new_ones(_HIDDEN), _DROPOUT, self.training)
            vectors = self.linear(x) + self.output(functional.gelu(self.hidden(x)) * kept)
        return functional.normalize(vectors.float())

    @torch.no_grad()
    def export(self, spelling: Spelling) -> FittedHead:
        def folded(layer: nn.Linear) -> Tensor:
            weights = layer.weight.T * self._scale[:, None]
            return torch.vstack([weights, layer.bias - self._mean @ weights])

        parts = folded(self.linear), folded(self.hidden), self.output.weight.T
        return FittedHead(*(part.cpu().numpy().copy() for part in parts), spelling)


def fit_head(
    examples: Sequence[Example],
    usual_frames: Floats,
    steps: int,
    seed: int,
    progress: Callable[[int, dict[str, float]], None],
) -> FittedHead:
    torch.manual_seed(seed)
    head = Head(np.concatenate([example.frames for example in examples[:10]])).to(DEVICE)
    objective = Objective(DIMENSIONS, LOSS_WEIGHTS).to(DEVICE)
    matrices = [head.linear.weight, head.hidden.weight, head.output.weight]
    optimiser = Optimiser([head, objective], matrices, steps)
    order = np.resize(np.random.default_rng(seed).permutation(len(examples)), steps)
    for step, index in enumerate(order):
        frames, labels = examples[index]
        total, terms = objective(head(torch.from_numpy(frames).to(DEVICE)), labels)
        optimiser.descend(total, step)
        progress(step + 1, terms)
    return head.export(objective.spelling.export(usual_frames))
