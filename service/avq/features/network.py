"""The encoder's layers as a kernel, run on a tile of frames that may come from many streams.

The products are of 16-bit integers, which x86 multiplies twice as fast as floats, from half the
memory. Each row of inputs and each column of weights has a scale of its own, so the rounding
moves a frame's unit vector by about 0.001, and in the same way whatever else is in the tile.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from avq.arrays import Floats, Ints
from avq.features.encoder import Layer
from avq.kernels import simd
from avq.kernels.jit import helper
from avq.kernels.simd import LANES, Pairs, load, store

INPUT_PEAK = 2**13  # What a row's largest input is scaled to.
_WEIGHT_PEAK = 2**15 - 1
_WEIGHT_SUM = (2**31 - 1) // INPUT_PEAK  # A column no heavier than this cannot overflow.
TINY = 1e-20  # Stands in for a peak of zero.

# Sizes are padded to whole vectors. The last three are the layer's places in longer arrays.
_SIZES = (
    "taps",
    "inputs",
    "outputs",
    "dilation",
    "relu",
    "skip_tap",
    "weights",
    "column",
    "history",
)
_LAYER = np.dtype([(name, np.int64) for name in _SIZES], align=True)


class Network(NamedTuple):
    """Layers in the form that the kernel reads, with its working memory."""

    layers: NDArray[Any]  # Of _LAYER.
    weights: Pairs
    columns: Floats  # For each output of each layer: row 0 is its weights' scale, row 1 its bias.
    rows: Floats  # (tile, widest layer): each layer's input, replaced by its output.
    taps: Floats  # For each row, all the inputs that it reads, side by side;
    pairs: Pairs  # the same, rounded;
    scales: Floats  # and what one step of that rounding is worth.


def make_network(layers: Sequence[Layer], tile: int) -> Network:
    table = np.zeros(len(layers), _LAYER)
    weights: list[Pairs] = []
    columns: list[Floats] = []
    for index, layer in enumerate(layers):
        taps, inputs, outputs = layer.weights.shape
        matrix = np.zeros((taps, simd.padded(inputs), simd.padded(outputs)), np.float32)
        matrix[:, :inputs, :outputs] = layer.weights
        skip_tap = -1 if layer.skip_tap is None else layer.skip_tap
        places = sum(map(len, weights)), table["outputs"].sum(), history_size(layers[:index])
        table[index] = (*matrix.shape, layer.dilation, layer.relu, skip_tap, *places)
        integers, scales = round_weights(matrix.reshape(-1, matrix.shape[2]))
        weights.append(simd.pack_pairs(integers).ravel())
        columns.append(np.stack([scales, simd.pack(layer.bias[None]).ravel()]))
    depth = (table["taps"] * table["inputs"]).max()
    return Network(
        table,
        np.concatenate(weights, out=simd.zeros(sum(map(len, weights)), dtype=np.int32)),
        np.concatenate(columns, axis=1, out=simd.zeros(2, table["outputs"].sum())),
        simd.zeros(tile, max(table["inputs"].max(), table["outputs"].max())),
        simd.zeros(tile, depth),
        simd.zeros(tile, depth // 2, dtype=np.int32),
        simd.zeros(tile),
    )


def history_size(layers: Sequence[Layer]) -> int:
    """How many floats a stream keeps: for each layer, a ring of its latest inputs."""
    return sum(layer.reach * simd.padded(layer.weights.shape[1]) for layer in layers)


def round_weights(matrix: Floats) -> tuple[NDArray[np.int16], Floats]:
    """Return integers, and the scale of each column, as fine as overflow allows."""
    sizes = np.abs(matrix)
    room = _WEIGHT_SUM - len(matrix)  # Rounding may add to every weight.
    scales = np.maximum(sizes.max(0, initial=TINY) / _WEIGHT_PEAK, sizes.sum(0) / room)
    return np.rint(matrix / scales).astype(np.int16), scales


@helper
def run_layers(network: Network, count: int, slots: Ints, ages: Ints, histories: Floats) -> None:
    """Take network.rows[:count], whose padding is zero, through every layer.

    Row r is frame ages[r] of stream slots[r]. A stream's rows come in order.
    """
    _, weights, columns, rows, taps, pairs, scales = network
    for index in range(len(network.layers)):
        layer = network.layers[index]
        depth, outputs, first = layer.taps * layer.inputs, layer.outputs, layer.column
        for row in range(count):
            peak = _gather_taps(layer, rows, taps, row, histories, slots[row], ages[row])
            scales[row] = peak / INPUT_PEAK
        for row in range(count):
            steps = simd.splat(1 / scales[row])
            for column in range(0, depth, LANES):
                simd.store_pairs(pairs, (row, column >> 1), load(taps, (row, column)) * steps)
        simd.product(pairs, count, depth >> 1, weights[layer.weights :], outputs // LANES, rows)
        relu, skip = layer.relu, layer.skip_tap * layer.inputs
        for row in range(count):
            step = simd.splat(scales[row])
            for column in range(0, outputs, LANES):
                scale, bias = load(columns, (0, first + column)), load(columns, (1, first + column))
                value = load(rows, (row, column)) * (step * scale) + bias
                if relu:
                    value = simd.maximum(value, 0)
                if skip >= 0:
                    value += load(taps, (row, skip + column))
                store(rows, (row, column), value)


@helper
def _gather_taps(
    layer: Any, rows: Floats, taps: Floats, row: int, histories: Floats, slot: int, age: int
) -> float:
    """Lay a row's earlier inputs and its own side by side, and put its own into the ring.

    Returns the size of the largest.
    """
    width, earlier, dilation, ring = layer.inputs, layer.taps - 1, layer.dilation, layer.history
    reach = earlier * dilation
    oldest = place = age % reach if reach else 0
    peaks = simd.splat(TINY)
    for tap in range(earlier):
        for column in range(0, width, LANES):
            value = load(histories, (slot, ring + place * width + column))
            store(taps, (row, tap * width + column), value)
            peaks = simd.maximum(simd.absolute(value), peaks)
        place += dilation
        if place >= reach:
            place -= reach
    for column in range(0, width, LANES):
        value = load(rows, (row, column))
        store(taps, (row, earlier * width + column), value)
        peaks = simd.maximum(simd.absolute(value), peaks)
        if reach:
            store(histories, (slot, ring + oldest * width + column), value)
    return simd.peak(peaks)  # type: ignore[no-any-return]
