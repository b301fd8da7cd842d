"""The frames that the encoder learns to imitate: a Whisper's, projected to tell words apart."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from avq.arrays import Floats, Ints
from avq.dtw import warping_path
from avq.features.bands import band_powers
from avq.features.encoder import unit_length
from models.recipe.batches import Batch, Batches
from models.recipe.recording import FRONT_END, NOISE, STACK, Recording
from models.recipe.whisper import Whisper

NAME, BLOCKS = "openai/whisper-base", 4
_BATCHES = 100
_RIDGE = 0.15  # Added to the scatter within a word, of features with unit variance.
_RECORDINGS_AT_ONCE = 2000


def excerpt_frames(whisper: Whisper, batch: Batch, count: int | None = None) -> NDArray[np.float16]:
    """Encode each of a batch's first excerpts by itself, and lay the frames end to end again."""
    clips = [batch.powers[STACK * e.start : STACK * e.end] for e in batch.excerpts[:count]]
    encoded = dict(whisper.encode(clips))
    return np.concatenate([encoded[index] for index in range(len(clips))], dtype=np.float16)


def word_pairs(whisper: Whisper, batches: Batches) -> list[tuple[Floats, Floats]]:
    """Return the frames of the same word as two speakers said it, for many words."""
    pairs = []
    for _ in range(_BATCHES):
        batch = batches.draw(disturbed=False)
        paired = [excerpt for excerpt in batch.excerpts if excerpt.label]
        frames = excerpt_frames(whisper, batch, len(paired)).astype(np.float32)
        units = [frames[excerpt.unit_start : excerpt.unit_end] for excerpt in paired]
        pairs += zip(units[::2], units[1::2], strict=True)
    return pairs


def discriminant(pairs: Sequence[tuple[Floats, Floats]], dimensions: int) -> tuple[Floats, Floats]:
    """Linear discriminant analysis, where a class is two frames that DTW pairs.

    Returns the mean frame, and the matrix that follows its removal.
    """
    frames = np.concatenate([unit for pair in pairs for unit in pair])
    mean, spread = frames.mean(0), frames.std(0)
    total = np.cov(((frames - mean) / spread).T)
    projection = np.diag(1 / spread)
    for _ in range(2):  # The first projection gives better paths for the second.
        differences = []
        for first, second in pairs:
            path = warping_path(*(unit_length((x - mean) @ projection) for x in (first, second)))
            differences.append((first[path[:, 0]] - second[path[:, 1]]) / spread)
        within = np.cov(np.concatenate(differences).T) / 2 + _RIDGE * np.eye(len(mean))
        whitening = np.linalg.inv(np.linalg.cholesky(within)).T
        ratios, directions = np.linalg.eigh(whitening.T @ total @ whitening)
        # Without this, a few broad classes such as vowel and silence would outweigh all others.
        best = (directions / ratios.clip(1e-9) ** 0.25)[:, ::-1][:, :dimensions]
        projection = (whitening @ best / spread[:, None]).astype(np.float32)
    return mean, projection


class TeacherVectors:
    """The teacher's unit vector for each frame of each recording, as it was recorded."""

    def __init__(
        self,
        whisper: Whisper,
        mean: Floats,
        projection: Floats,
        recordings: Sequence[Recording],
        progress: Callable[[int, int], None],
    ) -> None:
        self._window_starts = np.cumsum([1, *(recording.windows for recording in recordings)])
        # One spare frame each, so that interpolation never reads the next recording's.
        self._starts = np.cumsum([1, *(r.windows // STACK + 2 for r in recordings)])
        self._vectors = np.zeros((self._starts[-1], projection.shape[1]), np.float16)
        speech = [i for i, recording in enumerate(recordings) if recording.source != NOISE]
        speech.sort(key=lambda index: recordings[index].windows)
        for first in range(0, len(speech), _RECORDINGS_AT_ONCE):
            chosen = speech[first : first + _RECORDINGS_AT_ONCE]
            clips = [band_powers(recordings[index].samples, FRONT_END) for index in chosen]
            for place, frames in whisper.encode(clips):
                start = self._starts[chosen[place]]
                self._vectors[start : start + len(frames)] = unit_length(
                    (frames - mean) @ projection
                )
            progress(first + len(chosen), len(speech))

    def of(self, windows: Ints, dimensions: int) -> Floats:
        """Return the first `dimensions` for each frame of a batch. Noise and silence get zeros."""
        centres = windows[1::STACK]
        recording = (np.searchsorted(self._window_starts, centres, "right") - 1).clip(0)
        offset = (centres - self._window_starts[recording] - 1).clip(0)
        rows = [
            (self._starts[recording] + (offset + late) // STACK) * (centres > 0) for late in (0, 1)
        ]
        early, late = (self._vectors[row, :dimensions] for row in rows)
        return unit_length(np.add(early, late, dtype=np.float32))
