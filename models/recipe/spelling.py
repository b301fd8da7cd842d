"""The head that makes typed words. It trains together with the network that makes the frames."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from avq.arrays import Floats, Ints
from avq.model.model import Spelling
from models.recipe.recording import PHONEMES, STACK, Recording

_HIDDEN = 256
_FRAMES = 512  # Of a batch, that compete with each other.
_SHARPNESS = 12.0
_SHIFTS = np.arange(Spelling.CONTEXT) - Spelling.CONTEXT // 2


class Contexts(NamedTuple):
    """What is being said in each of some frames."""

    phonemes: Ints  # (frames, CONTEXT), with the frame's own in the middle. 0 if it is not known.
    places: Floats  # From 0 to 1, within that phoneme.


class Transcripts:
    """The phonemes of all recordings, for windows that count through those from 1."""

    def __init__(self, recordings: Sequence[Recording]) -> None:
        rows, offset = [(0, 1, 0)] * Spelling.CONTEXT, 1  # Start, length and phoneme.
        for recording in recordings:
            spans = [span for span in recording.phonemes if span.end <= recording.windows]
            rows += [(offset + s.start, s.end - s.start, PHONEMES.index(s.label)) for s in spans]
            last = offset + (spans[-1].end if spans else 0)
            rows += [(last, 1, 0)] * (Spelling.CONTEXT // 2)
            offset += recording.windows
        self._starts, self._lengths, self._phonemes = np.array(rows).T.copy()

    def of(self, windows: Ints, first: Ints, last: Ints) -> Contexts:
        """Each window is heard in a cut from `first` to `last`, beyond which lies silence."""
        own = np.searchsorted(self._starts, windows, "right") - 1
        around = own[:, None] + _SHIFTS
        middles = self._starts[around] + self._lengths[around] // 2
        heard = (first[:, None] <= middles) & (middles <= last[:, None]) | (_SHIFTS == 0)
        places = (windows + 0.5 - self._starts[own]) / self._lengths[own]
        return Contexts(self._phonemes[around] * heard, places.clip(0, 1).astype(np.float32))

    def usual_frames(self) -> Floats:
        """The mean length of each phoneme."""
        counts = np.bincount(self._phonemes, minlength=len(PHONEMES)).clip(1)
        windows = np.bincount(self._phonemes, self._lengths, len(PHONEMES))
        return (windows / counts / STACK).astype(np.float32)


class SpellingHead(nn.Module):
    """A frame should be nearer to its own phoneme in its context than to any other phoneme."""

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        inputs = Spelling.CONTEXT * len(PHONEMES) + Spelling.KNOTS
        self.centres = nn.Parameter(0.1 * torch.randn(len(PHONEMES), dimensions))
        self.hidden = nn.Parameter(0.15 * torch.randn(inputs, _HIDDEN))
        self.output = nn.Parameter(0.01 * torch.randn(_HIDDEN, dimensions))

    def forward(self, vectors: Tensor, contexts: Contexts) -> Tensor:
        """Return the loss."""
        own = contexts.phonemes[:, Spelling.CONTEXT // 2]
        spoken = np.flatnonzero(own)
        rows = spoken[torch.randperm(len(spoken))[:_FRAMES].numpy()]
        inputs = Spelling.inputs(contexts.phonemes[rows], contexts.places[rows], len(PHONEMES))
        inputs, labels, chosen = (
            torch.from_numpy(x).to(vectors.device) for x in (inputs, own[rows], rows)
        )
        typed = functional.normalize(
            self.centres[labels] + (inputs @ self.hidden).relu() @ self.output
        )
        heard = vectors.index_select(0, chosen)
        logits = _SHARPNESS * heard @ typed.T
        rivals = logits.masked_fill(labels[:, None] == labels, -30).logsumexp(1)
        # The second term keeps a typed frame among real ones, so that both score alike.
        closeness = (heard.detach() * typed).sum(1)
        return functional.softplus(rivals - logits.diagonal()).mean() - 2 * closeness.mean() + 2

    def export(self, usual_frames: Floats) -> Spelling:
        tables = (p.detach().cpu().numpy().copy() for p in (self.centres, self.hidden, self.output))
        return Spelling(PHONEMES, usual_frames, *tables)
