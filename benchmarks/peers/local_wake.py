"""local-wake, which matches takes by DTW over Google's speech embedding.

Its own code makes the embeddings and the distances. It is given each clip's word, found by
loudness, and a word's distance is the mean over its takes: both lowered its errors.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from lwake.features import dtw_cosine_normalized_distance, extract_embedding_features

from benchmarks.peers.pocketsphinx import RATE, Detector

_WORD_SAMPLES = RATE * 2 // 5
_CLIP_SAMPLES = RATE * 7 // 5  # The embedding's window is 0.775 s, so a word needs surroundings.


def local_wake_detector(takes: Mapping[str, Sequence[bytes]]) -> Detector:
    known = {word: [*map(_embedding, recordings)] for word, recordings in takes.items()}

    def detect(pcm: bytes) -> list[tuple[str, float, float, float]]:
        heard, end = _embedding(pcm), len(pcm) / 2 / RATE
        return [
            (
                word,
                0.0,
                end,
                1 - float(np.mean([dtw_cosine_normalized_distance(heard, t) for t in own])),
            )
            for word, own in known.items()
        ]

    return detect


def _embedding(pcm: bytes) -> np.ndarray:
    samples = np.pad(np.frombuffer(pcm, np.int16).astype(np.float32), _CLIP_SAMPLES)
    energy = np.cumsum(np.square(samples), dtype=np.float64)
    loudest = int((energy[_WORD_SAMPLES:] - energy[:-_WORD_SAMPLES]).argmax())
    clip = samples[loudest + (_WORD_SAMPLES - _CLIP_SAMPLES) // 2 :][:_CLIP_SAMPLES]
    return extract_embedding_features(y=clip / (2 * np.abs(clip).max() + 1))
