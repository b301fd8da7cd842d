"""Label frames with the nearest prototype of a phoneme codebook."""

import numpy as np

from avq.arrays import Floats, Ints
from avq.kernels.jit import kernel
from avq.model.model import PhonemeCodebook
from avq.vq.search import find_nearest, pack, search_space


class PhonemeLabeller:
    """A codebook made ready for frames. The streams of one recogniser share it."""

    def __init__(self, codebook: PhonemeCodebook) -> None:
        self.codebook = codebook
        self._packed = pack(codebook.vectors)
        self._distances = search_space(self._packed)

    def label(self, frames: Floats) -> tuple[str, ...]:
        winners = np.empty(len(frames), np.int64)
        _label(frames, self._packed, self._distances, winners)
        return tuple(map(self.codebook.labels.__getitem__, winners.tolist()))


@kernel
def _label(frames: Floats, packed: Floats, distances: Floats, winners: Ints) -> None:
    for frame in range(len(frames)):
        winners[frame] = find_nearest(frames, frame, packed, distances)
