"""The kernels against the plain NumPy definitions of the front end and the layers."""

import dataclasses
import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from avq.errors import ModelError
from avq.features.bands import FrontEnd, band_powers, encoder_inputs, mel_front_end
from avq.features.encoder import PLAIN_NORMALISATION, VECTOR, Encoder, Layer
from avq.features.stream import FrameEncoder


def plain_powers(samples, front):
    padded = np.concatenate([np.zeros(front.window - front.hop + 1), samples])
    emphasised = padded[1:] - front.pre_emphasis * padded[:-1]
    windows = np.lib.stride_tricks.sliding_window_view(emphasised, front.window)[:: front.hop]
    spectra = np.fft.rfft(windows * np.hamming(front.window), 2 * (len(front.filters) - 1))
    return np.abs(spectra) ** 2 @ front.filters


def plain_inputs(powers, peak_decay=0):
    powers = powers + 1e-12
    mean_power = powers.mean(1, keepdims=True)
    shape = np.log(powers + 1e-4 * mean_power)
    change = np.diff(np.log(mean_power), axis=0, prepend=np.log(1e-12)).clip(-4, 4)
    level, fall = np.log(mean_power), peak_decay * np.arange(len(powers))[:, None]
    depth = (np.maximum.accumulate(level + fall) - fall - level).clip(0, 8) / 2
    return np.hstack([shape - shape.mean(1, keepdims=True), change, depth[:, : peak_decay > 0]])


def plain_frames(samples, encoder):
    size = encoder.stack * encoder.front_end.hop
    after = -len(samples) % size + encoder.lookahead * size
    padded = np.pad(samples.astype(float), (encoder.reach * size, after))
    rows = plain_inputs(plain_powers(padded, encoder.front_end)).reshape(len(padded) // size, -1)
    for layer in encoder.layers:
        count = len(rows) - layer.reach
        taps = [rows[k * layer.dilation :][:count] for k in range(len(layer.weights))]
        rows = layer.bias + sum(map(np.matmul, taps, layer.weights))
        rows = np.maximum(rows, 0) if layer.relu else rows
        rows = rows if layer.skip_tap is None else rows + taps[layer.skip_tap]
    rows[:, VECTOR] /= np.linalg.norm(rows[:, VECTOR], axis=1, keepdims=True)
    return rows[encoder.lookahead :]


def random_layer(taps, inputs, outputs, **options):
    random = np.random.default_rng([taps, inputs, outputs])
    weights = random.normal(0, (taps * inputs) ** -0.5, (taps, inputs, outputs))
    return Layer(np.float32(weights), np.float32(random.normal(0, 0.3, outputs)), **options)


def random_front_end(fft_size, window, hop, bands=16):
    filters = np.random.default_rng(fft_size).random((fft_size // 2 + 1, bands), np.float32)
    return FrontEnd(10_000, window, hop, 0.9, filters**8)


ENCODERS = {
    "deep": Encoder(
        "encoder",
        mel_front_end(),
        2,
        (
            random_layer(3, 82, 112, relu=True),
            random_layer(3, 112, 112, relu=True, dilation=1, skip_tap=1),
            random_layer(3, 112, 112, relu=True, dilation=4, skip_tap=2),
            random_layer(2, 112, 21),
            random_layer(5, 21, 21, dilation=3, skip_tap=0),
            random_layer(1, 21, 50),
        ),
        7,
    ),
    "linear": Encoder("bands", random_front_end(256, 256, 100), 1, (random_layer(1, 17, 18),), 0),
    "odd": Encoder("bands", random_front_end(64, 37, 37, 5), 3, (random_layer(2, 18, 3),), 1),
}


@functools.cache
def frame_encoder(name):
    return FrameEncoder(ENCODERS[name])


def assert_close(frames, expected):
    assert np.linalg.norm((frames - expected)[:, VECTOR], axis=1).max() < 0.003
    np.testing.assert_allclose(frames, expected, atol=0.01)


def bursts(count, seed=0):
    """Noise whose loudness jumps about, with digital silence in between."""
    random = np.random.default_rng(seed)
    gains = np.repeat(random.choice([0, 0.001, 0.3], count // 700 + 1), 700)[:count]
    return np.float32(gains * random.normal(size=count))


@pytest.mark.parametrize(
    "front",
    [mel_front_end(), *(random_front_end(size, size, size // 2) for size in (8, 128, 256, 1024))],
)
def test_front_end_matches_its_definition(front):
    samples = bursts(9_001)
    powers = band_powers(samples, front)
    expected = plain_powers(samples, front)
    np.testing.assert_allclose(powers, expected, rtol=1e-3)
    for decay in (0.0, 0.05):
        inputs = encoder_inputs(powers, PLAIN_NORMALISATION._replace(peak_decay=decay))
        np.testing.assert_allclose(inputs, plain_inputs(expected, decay), atol=1e-3)


def test_less_than_a_hop_gives_no_window():
    powers = band_powers(np.ones(159, np.float32), mel_front_end())
    assert powers.shape == (0, 40)
    assert encoder_inputs(powers, PLAIN_NORMALISATION).shape == (0, 41)


@pytest.mark.parametrize("name", ENCODERS)
@pytest.mark.parametrize("count", [1, 320, 321, 40_000])
def test_frames_match_their_definition(name, count):
    samples = bursts(count, seed=count)
    frames = frame_encoder(name).encode(samples)
    assert len(frames) == -(-count // (ENCODERS[name].stack * ENCODERS[name].front_end.hop))
    assert_close(frames, plain_frames(samples, ENCODERS[name]))


@given(
    st.sampled_from(list(ENCODERS)),
    st.lists(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 9_000)), max_size=8), max_size=6),
)
def test_frames_do_not_depend_on_cuts_or_other_streams(name, steps):
    encoder = frame_encoder(name)
    slots = [encoder.open() for _ in range(6)]
    blocks = {slot: [] for slot in slots}
    for step in steps:
        chosen = [slots[stream] for stream, _ in step]
        chunks = [bursts(count, seed=count) for _, count in step]
        for slot, block in zip(chosen, encoder.step(chosen, chunks), strict=True):
            blocks[slot].append(block)
    for slot in slots:
        (last,) = encoder.step([slot], [encoder.padding(slot)])
        encoder.close(slot)
        samples, frames, powers = map(np.concatenate, zip(*blocks[slot], last, strict=True))
        np.testing.assert_array_equal(frames, encoder.encode(samples[: -len(last.samples) or None]))
        np.testing.assert_allclose(
            powers.ravel(), band_powers(samples, encoder.encoder.front_end).ravel(), 1e-5
        )


@pytest.mark.parametrize("name", ENCODERS)
def test_band_powers_give_the_same_frames_as_their_samples(name):
    samples = np.pad(bursts(40_000), (0, 8_000))
    frames = frame_encoder(name).encode_powers(band_powers(samples, ENCODERS[name].front_end))
    assert_close(frames, frame_encoder(name).encode(samples)[: len(frames)])


def test_a_stream_survives_the_opening_of_many_more():
    encoder, samples = FrameEncoder(ENCODERS["deep"]), bursts(8_000)
    slot = encoder.open()
    first = encoder.step([slot], [samples[:5_000]])
    assert len({slot, *(encoder.open() for _ in range(70))}) == 71
    rest = encoder.step([slot], [samples[5_000:]]) + encoder.step([slot], [encoder.padding(slot)])
    frames = np.concatenate([block.frames for block in first + rest])
    np.testing.assert_array_equal(frames, encoder.encode(samples))


def test_the_heaviest_sums_do_not_overflow():
    """Equal inputs under equal weights are the worst case for the integer products."""
    constant = Layer(np.zeros((1, 41, 512), np.float32), np.full(512, 3, np.float32))
    weights = np.ones((3, 512, 1), np.float32) * np.float32([1, 0, 1e-6, -1e-6])
    encoder = Encoder(
        "encoder", mel_front_end(), 1, (constant, Layer(weights, np.zeros(4, np.float32))), 0
    )
    frames = FrameEncoder(encoder).encode(bursts(160))
    np.testing.assert_allclose(frames, [[1, 0, 4608e-6, -4608e-6]], rtol=0.005)


def test_gain_changes_nothing():
    samples = np.float32(np.random.default_rng(0).normal(0, 0.1, 8_000))
    encoder = frame_encoder("deep")
    assert_close(encoder.encode(samples * 3000), encoder.encode(samples))


@pytest.mark.parametrize("size", [1e-42, 1e30, 3.4e38, np.inf, np.nan])
def test_extreme_samples_give_finite_frames_and_spare_other_streams(size):
    encoder, ordinary = frame_encoder("deep"), bursts(3_200)
    extreme = np.float32(np.random.default_rng(0).choice([-size, size], 3_200))
    slots = [encoder.open(), encoder.open()]
    wild, tame = (block.frames for block in encoder.step(slots, [extreme, ordinary]))
    assert len(wild) == 3
    assert np.isfinite(wild).all()
    np.testing.assert_array_equal(tame, encoder.encode(ordinary)[:3])


def test_identity_follows_the_numbers_and_not_the_name():
    encoder = ENCODERS["linear"]
    nudged = dataclasses.replace(encoder.layers[0], bias=encoder.layers[0].bias + 1e-3)
    assert dataclasses.replace(encoder, name="other").identity == encoder.identity
    assert dataclasses.replace(encoder, layers=(nudged,)).identity != encoder.identity
    assert dataclasses.replace(encoder, lookahead=1).identity != encoder.identity


@pytest.mark.parametrize(
    "build",
    [
        lambda: random_front_end(100, 80, 40),
        lambda: random_front_end(64, 80, 40),
        lambda: random_front_end(64, 32, 0),
        lambda: random_layer(3, 8, 9, skip_tap=1),
        lambda: random_layer(3, 8, 8, skip_tap=3),
        lambda: random_layer(3, 8, 8, dilation=0),
        lambda: Encoder("encoder", mel_front_end(), 2, (), 0),
        lambda: Encoder("encoder", mel_front_end(), 2, (random_layer(1, 41, 8),), 0),
        lambda: Encoder("encoder", mel_front_end(), 1, (random_layer(2, 41, 8, dilation=999),), 0),
    ],
)
def test_sizes_that_the_kernels_would_overrun_are_refused(build):
    with pytest.raises(ModelError):
        build()
