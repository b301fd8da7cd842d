"""The two papers' front ends, as encoders whose one layer is a fixed transform.

Their vectors are in decibels, less the mean over the bands, so that they ignore gain. A frame must
be a unit vector, so the layer adds a constant, from which `paper_vectors` recovers the length.
"""

import itertools

import numpy as np

from avq.arrays import Floats
from avq.errors import OptionError
from avq.features.bands import FrontEnd, mel_front_end
from avq.features.encoder import SPEECH, VECTOR, Encoder, Layer

PAPER_FEATURES = ("bands", "cepstrum")
CEPSTRA = 10
DECIBELS_PER_NAT = 10 / np.log(10)
_CONSTANT = 100.0  # Longer than most vectors, so that unit vectors keep their distances, roughly.


def paper_encoder(features: str) -> Encoder:
    """Return "bands", Kong and Kosko's 16, or "cepstrum", Somervuo and Kohonen's 10."""
    if features == "bands":
        return _fixed_encoder(features, _kong_kosko_front_end(), np.eye(16))
    if features == "cepstrum":
        # The paper gives only their number. These are the usual kind: a cosine transform of log
        # mel bands, without the zeroth coefficient, which is the gain.
        front_end = mel_front_end()
        angles = np.pi * (np.arange(front_end.bands) + 0.5) / front_end.bands
        cosines = np.cos(np.outer(angles, np.arange(1, CEPSTRA + 1)))
        return _fixed_encoder(features, front_end, cosines / np.linalg.norm(cosines, axis=0))
    raise OptionError(f"the papers' features are {' and '.join(PAPER_FEATURES)}, not {features!r}")


def paper_vectors(unit_vectors: Floats) -> Floats:
    """Return the bands or cepstra that such an encoder's unit vectors stand for."""
    return unit_vectors[:, :-1] * (np.float32(_CONSTANT) / unit_vectors[:, -1:])


def unit_vectors(vectors: Floats) -> Floats:
    """The reverse of `paper_vectors`: the form in which a model stores them."""
    extended = np.pad(vectors, ((0, 0), (0, 1)), constant_values=_CONSTANT)
    lengths: Floats = np.linalg.norm(extended, axis=1, keepdims=True)
    return extended / lengths


def band_decibels(vectors: Floats, encoder: Encoder) -> Floats:
    """Return the smoothest band levels that give these bands or cepstra."""
    transform = encoder.layers[0].weights[0, :-1, VECTOR][:, :-1] / np.float32(DECIBELS_PER_NAT)
    return vectors @ transform.T  # Its columns are orthonormal.


def _kong_kosko_front_end() -> FrontEnd:
    """Section V: 12 bands of 6 bins from 200 Hz to 3 kHz, then 4 of 13 bins up to 5 kHz."""
    edges = 5 + np.cumsum([0] + [6] * 12 + [13] * 4)  # Bins are 39 Hz apart.
    filters = np.zeros((129, 16), np.float32)
    for band, (low, high) in enumerate(itertools.pairwise(edges)):
        filters[low:high, band] = 1 / (high - low)
    return FrontEnd(rate=10_000, window=256, hop=100, pre_emphasis=0.0, filters=filters)


def _fixed_encoder(name: str, front_end: FrontEnd, transform: np.ndarray) -> Encoder:
    bands, dimensions = transform.shape
    # The input's last column is the change in level, which neither paper uses. Nor can a linear
    # map of gain-free input find speech, so its two columns stay at zero.
    weights = np.zeros((1, bands + 1, dimensions + 1 - SPEECH), np.float32)
    weights[0, :bands, :dimensions] = DECIBELS_PER_NAT * transform
    bias = np.zeros(weights.shape[2], np.float32)
    bias[dimensions] = _CONSTANT
    # A window ends with its hop, so it is the next one that is centred on a frame.
    return Encoder(name, front_end, stack=1, layers=(Layer(weights, bias),), lookahead=1)
