"""The stem and first blocks of whisper-tiny's encoder, on our own matrix kernel.

A. Radford et al., "Robust Speech Recognition via Large-Scale Weak Supervision", 2022.
"""

import math
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from avq.arrays import Floats
from avq.features.network import INPUT_PEAK, TINY, round_weights
from avq.features.whisper_input import whisper_input
from avq.kernels import simd
from avq.kernels.jit import kernel
from avq.kernels.simd import LANES, Pairs, load, store

BLOCKS = 3
WIDTH = 384
_HEADS = 6
_GELU_RANGE = 4.0  # Beyond this, the normal distribution function is 0 or 1 to four places.


class Dense:
    """rows @ weights + bias, in 16-bit integers, and then a GELU if asked."""

    def __init__(self, weights: Floats, bias: Floats, *, gelu: bool = False) -> None:
        """`weights` is (inputs, outputs)."""
        integers, scales = round_weights(weights)
        self._weights, self._columns = simd.pack_pairs(integers), np.stack([scales, bias])
        self._curve = _normal_curve() if gelu else np.zeros(0, np.float32)

    @staticmethod
    def fits(size: int) -> bool:
        """Whether it can have that many inputs or outputs."""
        return size > 0 and size % LANES == 0

    def __call__(self, rows: Floats) -> Floats:
        out = np.empty((len(rows), self._columns.shape[1]), np.float32)
        _dense(np.ascontiguousarray(rows), self._weights, self._columns, self._curve, out)
        return out


class _Block(NamedTuple):
    """Each layer norm's gain and bias are folded into the product that follows it."""

    queries_keys_values: Dense
    mix: Dense
    expand: Dense
    contract: Dense


class _Layers(NamedTuple):
    first: Dense
    second: Dense
    positions: Floats
    blocks: list[_Block]


class Whisper:
    """`read` gives the weights by their names on the hub. It is called at the first use."""

    def __init__(self, read: Callable[[], Mapping[str, Floats]]) -> None:
        self._read = read

    def encode(self, powers: Floats) -> Floats:
        """Return a normalised frame for every two windows of fine band powers."""
        layers = self._layers
        x = layers.first(_with_neighbours(whisper_input(powers), stride=1))
        x = layers.second(_with_neighbours(x, stride=2))
        x += layers.positions[np.arange(len(x)) % len(layers.positions)]
        for block in layers.blocks:
            x += block.mix(_attend(block.queries_keys_values(_normalised(x))))
            x += block.contract(block.expand(_normalised(x)))
        return _normalised(x)

    @cached_property
    def _layers(self) -> _Layers:
        weights = self._read()

        def linear(name: str) -> tuple[Floats, Floats]:
            matrix = weights[f"{name}.weight"]  # (outputs, inputs), or with taps last.
            bias = weights.get(f"{name}.bias", np.zeros(len(matrix), np.float32))
            return matrix.T.reshape(-1, len(matrix)), bias

        def after_norm(norm: str, *names: str) -> tuple[Floats, Floats]:
            matrix, bias = map(np.hstack, zip(*map(linear, names), strict=True))
            return weights[f"{norm}.weight"][:, None] * matrix, weights[
                f"{norm}.bias"
            ] @ matrix + bias

        def block(at: str) -> _Block:
            projections = (f"{at}self_attn.{part}_proj" for part in "qkv")
            return _Block(
                Dense(*after_norm(f"{at}self_attn_layer_norm", *projections)),
                Dense(*linear(f"{at}self_attn.out_proj")),
                Dense(*after_norm(f"{at}final_layer_norm", f"{at}fc1"), gelu=True),
                Dense(*linear(f"{at}fc2")),
            )

        return _Layers(
            Dense(*linear("conv1"), gelu=True),
            Dense(*linear("conv2"), gelu=True),
            weights["embed_positions.weight"],
            [block(f"layers.{index}.") for index in range(BLOCKS)],
        )


def _with_neighbours(rows: Floats, stride: int) -> Floats:
    """Lay three rows side by side, which turns a convolution into a product."""
    edge = np.zeros_like(rows[:1])
    padded = np.concatenate([edge, rows, edge])
    return np.hstack([padded[tap : tap + len(rows) : stride] for tap in range(3)])


def _normalised(x: Floats) -> Floats:
    centred: Floats = x - x.mean(1, keepdims=True)
    centred /= np.sqrt(np.einsum("ij,ij->i", centred, centred) / WIDTH + np.float32(1e-5))[:, None]
    return centred


def _attend(projected: Floats) -> Floats:
    queries, keys, values = projected.reshape(len(projected), 3, _HEADS, -1).transpose(1, 2, 0, 3)
    # Keys run down the rows, since NumPy reduces faster over those than along them.
    weights = keys @ (queries.transpose(0, 2, 1) / np.float32(math.sqrt(WIDTH // _HEADS)))
    weights -= weights.max(1, keepdims=True)
    np.exp(np.maximum(weights, -50, out=weights), out=weights)
    weights /= weights.sum(1, keepdims=True)
    mixed: Floats = (weights.transpose(0, 2, 1) @ values).transpose(1, 0, 2).reshape(-1, WIDTH)
    return mixed


@cache
def _normal_curve() -> Floats:
    """Return P, highest power first, where 1/2 + x P(x^2) is the normal distribution."""
    x = _GELU_RANGE * np.cos(np.linspace(0, np.pi / 2, 64, endpoint=False))
    rises = np.array([math.erf(value / math.sqrt(2)) / 2 for value in x])
    return np.polyfit(x * x, rises / x, 7, w=x).astype(np.float32)


@kernel
def _dense(rows: Floats, weights: Pairs, columns: Floats, curve: Floats, out: Floats) -> None:
    count, depth = rows.shape
    pairs, steps = simd.scratch_ints(count, depth >> 1), simd.scratch(count, 1)
    for row in range(count):
        peaks = simd.splat(TINY)
        for column in range(0, depth, LANES):
            peaks = simd.maximum(simd.absolute(load(rows, (row, column))), peaks)
        steps[row, 0] = simd.peak(peaks) / INPUT_PEAK
        scale = simd.splat(1 / steps[row, 0])
        for column in range(0, depth, LANES):
            simd.store_pairs(pairs, (row, column >> 1), load(rows, (row, column)) * scale)
    simd.product(pairs, count, depth >> 1, weights, len(weights), out)
    for row in range(count):
        step = simd.splat(steps[row, 0])
        for column in range(0, out.shape[1], LANES):
            scale, bias = load(columns, (0, column)), load(columns, (1, column))
            value = load(out, (row, column)) * (step * scale) + bias
            if len(curve):
                x = simd.minimum(simd.maximum(value, -_GELU_RANGE), _GELU_RANGE)
                square, series = x * x, simd.splat(0)
                for power in range(len(curve)):
                    series = series * square + curve[power]
                value = simd.maximum(value, -_GELU_RANGE) * (x * series + 0.5)
            store(out, (row, column), value)
