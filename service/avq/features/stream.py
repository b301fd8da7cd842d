"""Samples to frames, for any number of streams in one call.

A step lines up the new frames of all its streams and encodes them a tile at a time, so that one
read of the weights serves many streams, and a long chunk needs no more memory than a short one.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from avq.arrays import Floats, Ints
from avq.features import windows
from avq.features.bands import encoder_inputs
from avq.features.encoder import SPEECH, Encoder
from avq.features.network import Network, history_size, make_network, run_layers
from avq.kernels import simd
from avq.kernels.jit import helper, kernel, unchecked
from avq.kernels.simd import LANES

TILE_FRAMES = 48  # With the weights, a tile's working memory just fits a 1 MB cache.
_SILENCE = 0  # The slot that holds the state after endless silence, which new streams copy.
_NO_SAMPLES = np.zeros(0, np.float32)


class Block(NamedTuple):
    """A chunk of one stream, and what the encoder made of it."""

    samples: Floats
    frames: Floats  # (frames, dimensions + 2). They lag behind by the encoder's lookahead.
    powers: Floats  # (frames, windows * bands), with no lag.


class _Streams(NamedTuple):
    """What each stream remembers. Every array has a row for each slot."""

    received: Ints  # Samples so far.
    tails: Floats  # The samples of the unfinished frame, after those that its first window shares.
    levels: Floats
    histories: Floats


class _Tile(NamedTuple):
    """The frames that are encoded together."""

    hop: int
    stack: int
    lookahead: int
    normalisation: windows.Normalisation
    samples: Floats
    starts: Ints  # For each window, where in `samples` it starts.
    slots: Ints  # For each frame, its stream,
    ages: Ints  # and how many frames that stream had before it.
    powers: Floats  # (bands + 1, LANES)


class FrameEncoder:
    """Runs an encoder on many streams. Frames do not depend on how their samples were cut, nor
    on which streams shared a step. One thread may use it at a time."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        front = encoder.front_end
        self._power_columns = encoder.stack * front.bands
        self._frame_samples = encoder.frame_samples
        self._columns = encoder.dimensions - SPEECH
        tail = front.context + self._frame_samples
        self._plan = front.plan()
        self._network = make_network(encoder.layers, TILE_FRAMES)
        self._tile = _Tile(
            int(front.hop),
            int(encoder.stack),
            int(encoder.lookahead),
            encoder.normalisation,
            simd.zeros((TILE_FRAMES + 1) * tail + LANES),
            np.zeros(simd.padded(TILE_FRAMES * encoder.stack), np.int64),
            np.zeros(TILE_FRAMES, np.int64),
            np.zeros(TILE_FRAMES, np.int64),
            simd.zeros(front.bands + 1, LANES),
        )
        self._streams = _Streams(
            np.zeros(1, np.int64),
            simd.zeros(1, tail),
            encoder.normalisation.silence()[None],
            simd.zeros(1, history_size(encoder.layers)),
        )
        self._free: set[int] = set()
        state = self._plan, self._network, self._tile, self._streams
        ints, floats = self._tile.slots, self._tile.samples
        self._step = unchecked(_step, *state, ints, floats, self._tile.powers, self._tile.powers)
        self.step([_SILENCE], [np.zeros(encoder.reach * self._frame_samples, np.float32)])
        self._streams.received[_SILENCE] = 0

    def open(self) -> int:
        """Start a stream, as if after endless silence, and return its slot."""
        if not self._free:
            self._grow()
        slot = self._free.pop()
        for state in self._streams:
            state[slot] = state[_SILENCE]
        return slot

    def close(self, slot: int) -> None:
        self._free.add(slot)

    def step(self, slots: Sequence[int], chunks: Sequence[Floats]) -> list[Block]:
        """Feed chunks[i] to slots[i], and return the block that each makes."""
        joined = chunks[0] if len(chunks) == 1 else np.concatenate(chunks or [_NO_SAMPLES])
        samples = np.ascontiguousarray(joined, np.float32)
        if samples.ndim != 1 or len(slots) != len(chunks):
            raise ValueError("each slot needs one chunk of mono samples")
        jobs = np.array([*slots, *map(len, chunks)], np.int64)
        max_rows = len(samples) // self._frame_samples + len(slots)
        frames = np.empty((max_rows, self._columns), np.float32)
        powers = np.empty((max_rows, self._power_columns), np.float32)
        self._step(
            self._plan, self._network, self._tile, self._streams, jobs, samples, frames, powers
        )
        ends = jobs.tolist()
        if len(chunks) == 1:  # A lone stream's chunk takes microseconds, so the loop would show.
            return [Block(samples, frames[: ends[0]], powers[: ends[1]])]
        blocks, frame, power = [], 0, 0
        for job, chunk in enumerate(chunks):
            frame_end, power_end = ends[job], ends[len(chunks) + job]
            blocks.append(Block(chunk, frames[frame:frame_end], powers[power:power_end]))
            frame, power = frame_end, power_end
        return blocks

    def padding(self, slot: int, pending: int = 0) -> Floats:
        """Return the silence that brings out a stream's last frames, after `pending` samples."""
        to_whole_frame = -(int(self._streams.received[slot]) + pending) % self._frame_samples
        return np.zeros(to_whole_frame + self.encoder.lookahead * self._frame_samples, np.float32)

    def encode(self, samples: Floats) -> Floats:
        """Return the frames of a whole clip."""
        return self.encode_block(samples).frames

    def encode_block(self, samples: Floats) -> Block:
        slot = self.open()
        padded = np.concatenate([samples, self.padding(slot, len(samples))], dtype=np.float32)
        (block,) = self.step([slot], [padded])
        self.close(slot)
        return block._replace(samples=samples)

    def encode_powers(self, powers: Floats) -> Floats:
        """Return the frames of a whole clip that is given as its front end's band powers."""
        encoder, slot = self.encoder, self.open()
        padding = -len(powers) % encoder.stack + encoder.lookahead * encoder.stack
        windows = encoder_inputs(np.pad(powers, ((0, padding), (0, 0))), encoder.normalisation)
        inputs = windows.reshape(len(windows) // encoder.stack, -1)
        frames = np.empty((len(inputs), self._columns), np.float32)
        _run_inputs(self._network, self._tile, slot, self._streams.histories, inputs, frames)
        self.close(slot)
        return frames[encoder.lookahead :]

    def _grow(self) -> None:
        size = len(self._streams.received)
        self._streams = _Streams(*map(_doubled, self._streams))
        self._free.update(range(size, 2 * size))


def _doubled(state: Any) -> Any:
    """Return twice as many rows. The new ones take no memory until a stream uses them."""
    grown = simd.zeros(2 * len(state), *state.shape[1:], dtype=state.dtype)
    grown[: len(state)] = state
    return grown


@kernel
def _step(
    plan: windows.Plan,
    network: Network,
    tile: _Tile,
    streams: _Streams,
    jobs: Ints,
    samples: Floats,
    frames: Floats,
    powers: Floats,
) -> None:
    """Fill `frames` and `powers`. `jobs` lists slots, and then how many of the samples each gets.

    Afterwards it lists the row where each slot's frames end, and then where its powers do.
    """
    streams_fed = len(jobs) // 2
    frame_samples = tile.stack * tile.hop
    context = streams.tails.shape[1] - frame_samples
    job = taken = read = promised = written = analysed = 0
    while job < streams_fed:
        rows = filled = 0
        while job < streams_fed and rows < TILE_FRAMES:
            slot = jobs[job]
            age, waiting = divmod(streams.received[slot], frame_samples)
            count, room = (
                jobs[streams_fed + job] - taken,
                (TILE_FRAMES - rows) * frame_samples - waiting,
            )
            if count > room:
                count = room
            simd.copy(streams.tails, slot, tile.samples, filled, context + waiting)
            simd.copy(samples, read, tile.samples, filled + context + waiting, count)
            whole, left_over = divmod(waiting + count, frame_samples)
            for frame in range(age, age + whole):
                tile.slots[rows], tile.ages[rows] = slot, frame
                for window in range(rows * tile.stack, (rows + 1) * tile.stack):
                    tile.starts[window] = filled
                    filled += tile.hop
                rows += 1
                promised += frame >= tile.lookahead
            simd.copy(tile.samples, filled, streams.tails, slot, context + left_over)
            if whole:
                filled += context
            streams.received[slot] += count
            read += count
            taken += count
            if taken == jobs[streams_fed + job]:
                jobs[job], jobs[streams_fed + job] = promised, analysed + rows
                job, taken = job + 1, 0
        _analyse(plan, tile, rows, streams.levels, network.rows, powers[analysed:])
        analysed += rows
        run_layers(network, rows, tile.slots, tile.ages, streams.histories)
        for row in range(rows):
            if tile.ages[row] >= tile.lookahead:
                _write_frame(network.rows, row, frames, written)
                written += 1


@kernel
def _run_inputs(
    network: Network, tile: _Tile, slot: int, histories: Floats, inputs: Floats, frames: Floats
) -> None:
    for first in range(0, len(inputs), TILE_FRAMES):
        rows = min(len(inputs) - first, TILE_FRAMES)
        for row in range(rows):
            tile.slots[row], tile.ages[row] = slot, first + row
            simd.store(network.rows, (row, (inputs.shape[1] - 1) // LANES * LANES), 0)
            simd.copy(inputs, first + row, network.rows, row, inputs.shape[1])
        run_layers(network, rows, tile.slots, tile.ages, histories)
        for row in range(rows):
            _write_frame(network.rows, row, frames, first + row)


@helper
def _analyse(
    plan: windows.Plan, tile: _Tile, rows: int, levels: Floats, inputs: Floats, powers: Floats
) -> None:
    """Set inputs[:rows] to the first layer's input for each frame of the tile."""
    lane, norm = LANES, tile.normalisation
    for row in range(rows):
        column = 0
        for part in range(tile.stack):
            if lane == LANES:
                # Lanes past the last window analyse stale samples, and are never read.
                starts = tile.starts[row * tile.stack + part :]
                windows.measure_bands(plan, tile.samples, starts, tile.powers)
                _keep_powers(tile, row * tile.stack + part, rows * tile.stack, powers)
                windows.take_logs(tile.powers, norm)
                lane = 0
            own = levels[tile.slots[row]]
            column = windows.write_inputs(tile.powers, lane, norm, own, inputs, row, column)
            lane += 1
        for padding in range(column, (column + LANES - 1) // LANES * LANES):
            inputs[row, padding] = 0


@helper
def _keep_powers(tile: _Tile, first: int, stop: int, powers: Floats) -> None:
    """Copy the lanes of tile.powers, which are the windows from `first`, to their frames' rows."""
    bands = len(tile.powers) - 1
    for lane in range(LANES if first + LANES < stop else stop - first):
        row, part = divmod(first + lane, tile.stack)
        own = powers[row, part * bands :]
        for band in range(bands):
            own[band] = tile.powers[band, lane]


@helper
def _write_frame(outputs: Floats, row: int, frames: Floats, frame: int) -> None:
    """Copy a row of the last layer, with its vector scaled to unit length."""
    dimensions = frames.shape[1] + SPEECH
    squares = 1e-24  # Leaves a zero vector as it is.
    for column in range(dimensions):
        squares += outputs[row, column] * outputs[row, column]
    scale = 1 / math.sqrt(squares)
    simd.copy(outputs, row, frames, frame, frames.shape[1])
    for column in range(dimensions):
        frames[frame, column] *= scale
