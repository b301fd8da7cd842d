"""The encoder as data: a front end and a list of causal convolutions."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from avq.arrays import Floats, Seconds
from avq.errors import ModelError
from avq.features.bands import FrontEnd, fine_front_end
from avq.features.windows import Normalisation

# A frame is a row of floats: a unit vector, then two log-odds at these columns.
SPEECH = -2  # This frame holds speech.
SPEECH_AHEAD = -1  # The 100 ms after this frame hold some speech.
VECTOR = slice(None, SPEECH)

MAX_REACH = 256  # In frames. Bounds the memory of a stream, whatever a model file says.
MAX_STACK = 16
PLAIN_NORMALISATION = Normalisation(1e-12, 1e-4, 4.0, peak_decay=0.0)


def short_hash(text: str, parts: Iterable[ArrayLike]) -> str:
    digest = hashlib.sha256(text.encode())
    for part in parts:
        digest.update(np.asarray(part, "<f4").tobytes())
    return digest.hexdigest()[:12]


def unit_length(vectors: Floats) -> Floats:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-6), np.float32)


@dataclass(frozen=True, eq=False)
class Layer:
    """y[t] = bias + sum over k of x[t - (taps - 1 - k) * dilation] @ weights[k].

    Then comes a ReLU, if `relu`; then tap `skip_tap` of the input is added, unless it is None.
    """

    weights: Floats  # (taps, inputs, outputs)
    bias: Floats
    dilation: int = 1
    relu: bool = False
    skip_tap: int | None = None

    def __post_init__(self) -> None:
        shape = self.weights.shape
        if (
            len(shape) != 3
            or 0 in shape
            or self.bias.shape != shape[2:]
            or not 1 <= self.dilation <= MAX_REACH
        ):
            raise ModelError(
                f"a layer cannot have weights of shape {shape}, a bias of shape {self.bias.shape}"
                f" and a dilation of {self.dilation}"
            )
        if self.skip_tap is not None and not (
            0 <= self.skip_tap < shape[0] and shape[1] == shape[2]
        ):
            raise ModelError(f"a layer of shape {shape} cannot add tap {self.skip_tap}")

    @property
    def reach(self) -> int:
        """How many earlier rows of its input it reads."""
        return (len(self.weights) - 1) * self.dilation


@dataclass(frozen=True, eq=False)
class Encoder:
    """Maps audio to frames. The first layer reads `stack` windows' inputs, side by side."""

    name: str  # "encoder", or one of the papers' fixed transforms: "bands", "cepstrum".
    front_end: FrontEnd
    stack: int
    layers: tuple[Layer, ...]
    lookahead: int  # The last layer's row t + lookahead describes frame t.
    normalisation: Normalisation = PLAIN_NORMALISATION

    def __post_init__(self) -> None:
        # The kernels trust these sizes, and a model file may hold anything.
        if not self.layers or self.dimensions < 1 or not 1 <= self.stack <= MAX_STACK:
            raise ModelError(f"an encoder needs 1 to {MAX_STACK} windows a frame, and an output")
        if not (min(self.normalisation[:-1]) >= 1e-30 and self.normalisation.peak_decay >= 0):
            raise ModelError("an encoder's floors and limits must be above zero")
        width = self.stack * self.normalisation.inputs(self.front_end.bands)
        for index, layer in enumerate(self.layers):
            if layer.weights.shape[1] != width:
                raise ModelError(f"encoder layer {index} does not read the {width} inputs it gets")
            width = len(layer.bias)
        if not (self.reach <= MAX_REACH and 0 <= self.lookahead <= MAX_REACH):
            raise ModelError(f"an encoder may look at most {MAX_REACH} frames back or ahead")

    @property
    def reach(self) -> int:
        """How many earlier frames of input a row of the last layer depends on."""
        return sum(layer.reach for layer in self.layers)

    @cached_property
    def identity(self) -> str:
        """A short hash of all that decides the frames. Vectors compare only within one identity."""
        front = self.front_end
        parts: list[ArrayLike] = [front.filters, front.pre_emphasis]
        parts += [front.rate, front.window, front.hop, self.stack, self.lookahead]
        for layer in self.layers:
            skip_tap = -1 if layer.skip_tap is None else layer.skip_tap
            parts += [layer.weights.shape, layer.weights, layer.bias]
            parts += [layer.dilation, layer.relu, skip_tap]
        if self.normalisation != PLAIN_NORMALISATION:  # Stored profiles name encoders without it.
            parts.append(self.normalisation)
        return short_hash("", parts)

    @cached_property
    def hears_fine_bands(self) -> bool:
        """Whether it can hear stored takes, and so shares its windows with the second look."""
        return self.stack == 2 and self.front_end.same_as(fine_front_end())

    @property
    def frame_samples(self) -> int:
        return self.stack * self.front_end.hop

    @property
    def frame_seconds(self) -> Seconds:
        return self.frame_samples / self.front_end.rate

    @property
    def dimensions(self) -> int:
        """The length of a frame's unit vector."""
        return len(self.layers[-1].bias) + SPEECH
