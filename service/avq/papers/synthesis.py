"""Make a template of bands or cepstra audible, as Somervuo and Kohonen suggest."""

import io
from pathlib import Path

import numpy as np
import soundfile

from avq.arrays import Floats
from avq.features.encoder import Encoder
from avq.model.model import Model
from avq.papers.front_ends import band_decibels, paper_vectors

PEAK = 0.5
MARGIN_FRAMES = 20
ROOM_NOISE = 1e-4  # So that the margins are a quiet room's, and not digital silence.


def synthesise(vectors: Floats, encoder: Encoder, seed: int = 0) -> Floats:
    """Return a whisper with these bands or cepstra, at the encoder's rate, between short pauses.

    The features hold neither pitch nor loudness, so the source is noise. A frame is the louder the
    more its spectrum stands out from its mean, which makes vowels louder than closures.
    """
    front = encoder.front_end
    size, random = 2 * (len(front.filters) - 1), np.random.default_rng(seed)
    covered = front.filters.sum(1) > 0
    shares = front.filters[covered] / front.filters[covered].sum(1, keepdims=True)
    emphasis = np.abs(np.fft.rfft([1, -front.pre_emphasis], size))
    gains = np.zeros((len(vectors), len(covered)))
    gains[:, covered] = 10 ** (band_decibels(vectors, encoder) @ shares.T / 20) / emphasis[covered]

    margin, taper = MARGIN_FRAMES * front.hop, np.hanning(size)
    noise = random.standard_normal(len(vectors) * front.hop + 2 * margin)
    samples = np.zeros_like(noise)
    for frame, frame_gains in enumerate(gains):
        start = margin + frame * front.hop + (front.hop - size) // 2
        spectrum = np.fft.rfft(taper * noise[start : start + size])
        samples[start : start + size] += taper * np.fft.irfft(frame_gains * spectrum)
    return np.asarray(PEAK * samples / np.abs(samples).max() + ROOM_NOISE * noise, np.float32)


def save_template_wav(model: Model, word: str, path: Path) -> None:
    """Write a word's template as a 16-bit WAV file. The model must be of bands or cepstra."""
    samples = synthesise(paper_vectors(model.word(word).templates[0]), model.encoder)
    wav = io.BytesIO()  # libsndfile would report any bad path as a "system error".
    soundfile.write(wav, samples, model.encoder.front_end.rate, format="WAV", subtype="PCM_16")
    path.write_bytes(wav.getvalue())
