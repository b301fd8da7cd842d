"""Wire encodings, mixing and resampling, cut anywhere."""

import io
import itertools
import subprocess

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from avq.audio.resample import Resampler, resample
from avq.audio.samples import to_mono
from avq.audio.scale import Scaler
from avq.audio.wire import ChunkDecoder, Encoding
from avq.errors import AudioError, OptionError

RATES = [8_000, 8_001, 11_025, 22_050, 32_000, 44_100, 44_101, 48_000, 96_000]
SUBTYPES = dict(zip(Encoding, ["PCM_16", "FLOAT", "ULAW", "ALAW"], strict=True))
cuts = st.lists(st.integers(0, 6_000), max_size=12)


def pieces(whole, cuts):
    return [whole[a:b] for a, b in itertools.pairwise([0, *sorted(cuts), None])]


def noise(*shape, seed=0):
    return np.float32(np.random.default_rng(seed).normal(0, 0.1, shape))


def tone(hertz, rate):
    return np.float32(np.sin(2 * np.pi * hertz * np.arange(rate // 4) / rate))


def raw(samples, encoding):
    file = io.BytesIO()
    soundfile.write(file, samples, 8_000, SUBTYPES[encoding], "LITTLE", "RAW")
    return file.getvalue()


@pytest.mark.parametrize("encoding", Encoding)
def test_encodings_agree_with_libsndfile(encoding):
    data = raw(noise(256), encoding) if encoding is Encoding.F32LE else bytes(range(256))
    expected, _ = soundfile.read(
        io.BytesIO(data),
        samplerate=8_000,
        channels=1,
        format="RAW",
        subtype=SUBTYPES[encoding],
        endian="LITTLE",
    )
    np.testing.assert_array_equal(ChunkDecoder(encoding, 1).decode(data), expected)


@given(st.sampled_from(Encoding), st.sampled_from([[1], [1, 1], [1, -1], [0, 1, -1]]), cuts)
def test_decoding_does_not_depend_on_the_cuts(encoding, gains, cuts):
    data = raw(noise(3_000, 1) * gains, encoding)
    decoder = ChunkDecoder(encoding, len(gains))
    samples = np.concatenate([decoder.decode(piece) for piece in pieces(data, cuts)])
    assert len(samples) == 3_000
    np.testing.assert_array_equal(samples, ChunkDecoder(encoding, len(gains)).decode(data))


@given(st.sampled_from(Encoding), st.integers(1, 32), st.lists(st.binary(max_size=300)))
def test_any_bytes_give_finite_samples_or_a_clear_error(encoding, channels, chunks):
    decoder = ChunkDecoder(encoding, channels)
    try:
        samples = np.concatenate([decoder.decode(chunk) for chunk in [b"", *chunks]])
    except AudioError as error:
        assert "NaN" in str(error)
        assert encoding is Encoding.F32LE
    else:
        assert len(samples) == sum(map(len, chunks)) // decoder.frame_bytes
        assert np.isfinite(samples).all()


@pytest.mark.parametrize("chunk", [1, 5, 100])
@pytest.mark.parametrize(
    ("head", "name"),
    [
        (b"RIFF\x24\x7d\0\0WAVEfmt ", "WAV"),
        (b"\0\0\0\x1cftypM4A ", "MP4"),
        (b"\x1a\x45\xdf\xa3\x9f\x42\x86\x81", "WebM"),
        (b"OggS\0\x02", "Ogg"),
        (b"fLaC\0\0\0\x22", "FLAC"),
    ],
)
def test_a_file_sent_as_samples_is_named(head, name, chunk):
    decoder = ChunkDecoder(Encoding.S16LE, 1)
    with pytest.raises(AudioError, match=f"{name}.*RecognizeFile.*ffmpeg"):
        for piece in pieces(head, range(0, len(head), chunk)):
            decoder.decode(piece)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_samples_that_are_not_finite_are_refused(value):
    with pytest.raises(AudioError, match="NaN or infinity"):
        ChunkDecoder(Encoding.F32LE, 2).decode(np.float32([0, 0, 0, value]).tobytes())


@pytest.mark.parametrize("channels", [0, -1, 33])
def test_channels_are_limited(channels):
    with pytest.raises(OptionError, match="channels"):
        ChunkDecoder(Encoding.S16LE, channels)


@pytest.mark.parametrize(
    "audio",
    [
        np.uint8([64, 128, 192]),
        np.int16([-16384, 0, 16384]),
        np.array([-16384, 0, 16384], ">i2"),
        np.int32([-(2**30), 0, 2**30]),
        [-16384, 0, 16384],
        np.float64([[-0.5], [0], [0.5]]),
        np.float32([[-1, 0, 1], [0, 0, 0]]).T,
    ],
)
def test_sample_types_share_one_scale(audio):
    mono = to_mono(audio)
    assert mono.dtype == np.float32
    assert mono.tolist() == [-0.5, 0, 0.5]


@pytest.mark.parametrize(
    "audio", [noise(2, 500), noise(2, 2, 2), np.float64([1e300]), b"ab", [1j], 0.5]
)
def test_what_is_not_audio_is_refused(audio):
    with pytest.raises(AudioError):
        to_mono(audio)


@pytest.mark.parametrize("gains", [(1, 0), (0, 1), (1, -1), (-0.8, 1), (0, 1, -1, 0), (-0.01, 1)])
@pytest.mark.parametrize("offset", [0, 0.2])
def test_a_dead_or_inverted_channel_does_not_spoil_the_mix(gains, offset):
    # It starts after a pause, for a sound that never changes is what a hissing input gives.
    voice = noise(9_000, 1) * (np.arange(9_000) >= 1_024)[:, None]
    mono = to_mono(voice * gains + 0.01 * noise(9_000, len(gains), seed=1) + offset)
    assert abs(np.corrcoef(mono[1_280:], voice[1_280:, 0])[0, 1]) > 0.999


def test_two_parties_on_a_channel_each_are_both_heard():
    turns = np.arange(64_000) // 8_000 % 4
    voices = noise(64_000, 2) * np.c_[turns == 1, turns == 3]
    mono = to_mono(voices + 0.01 * noise(64_000, 2, seed=1))
    assert all(np.corrcoef(mono, voice)[0, 1] > 0.68 for voice in voices.T)


@pytest.mark.parametrize(("channels", "playback"), [(3, 1), (6, 1), (8, 2)])
def test_an_array_is_heard_by_its_first_live_microphone_however_loud_its_playback(
    channels, playback
):
    array = noise(8_000, channels) * np.float32([0, *[1e-3] * (channels - 1)])
    array[:, -playback:] *= 1e4
    np.testing.assert_array_equal(to_mono(array)[256:], array[256:, 1])


@pytest.mark.parametrize("chunk", [100, 10_000])
@pytest.mark.parametrize("rate", [8_000, 16_000, 44_100])
@pytest.mark.parametrize(("name", "options"), [("AAC", "adts"), ("MP3", "mp3 -id3v2_version 0")])
def test_bare_frames_sent_as_samples_are_named(program, name, options, rate, chunk):
    command = f"-v error -f lavfi -i anoisesrc=d=2:r={rate}:seed=1 -f {options} -"
    data = subprocess.check_output([program("ffmpeg"), *command.split()])
    decoder = ChunkDecoder(Encoding.S16LE)
    with pytest.raises(AudioError, match=name):
        for at in range(0, len(data), chunk):
            decoder.decode(data[at : at + chunk])


def test_no_constant_signal_is_taken_for_bare_frames():
    for second_byte in range(256):
        ChunkDecoder(Encoding.S16LE).decode(bytes([0xFF, second_byte, 0x90, 0x00]) * 4_000)
        ChunkDecoder(Encoding.S16LE).decode(bytes([0xFF, second_byte]) * 8_000)


@pytest.mark.parametrize("rate", RATES)
def test_resampling_keeps_the_band_and_its_timing(rate):
    for hertz in (200, 0.44 * min(rate, 16_000)):
        converted = resample(tone(hertz, rate), rate, 16_000)
        np.testing.assert_allclose(converted[100:3_900], tone(hertz, 16_000)[100:3_900], atol=4e-3)


@pytest.mark.parametrize("rate", [rate for rate in RATES if rate > 16_000])
def test_resampling_does_not_alias(rate):
    assert np.abs(resample(tone(8_200, rate), rate, 16_000)[100:-100]).max() < 1e-3


@given(
    st.sampled_from([*RATES, 16_000]),
    st.sampled_from([10_000, 16_000]),
    st.integers(0, 6_000),
    cuts,
)
def test_resampling_holds_little_back_and_does_not_depend_on_the_cuts(rate, to_rate, count, cuts):
    resampler, samples = Resampler(rate, to_rate), noise(count)
    early = [resampler.feed(piece) for piece in pieces(samples, cuts)]
    held_back = resampler.finish()
    assert len(held_back) / to_rate < 0.0055
    converted = np.concatenate([*early, held_back])
    assert len(converted) == -(-count * to_rate // rate)
    np.testing.assert_array_equal(converted, resample(samples, rate, to_rate))


@pytest.mark.parametrize("rate", [0, 16, 7_999, 96_001, 44_100.5, float("nan")])
def test_rates_are_limited(rate):
    with pytest.raises(OptionError, match="8000 to 96000"):
        Resampler(rate, 16_000)


@given(st.sampled_from([*RATES, 16_000]), st.integers(1, 2_000))
def test_a_resampler_knows_how_much_input_an_output_needs(rate, outputs):
    resampler = Resampler(rate, 16_000)
    early = resampler.feed(noise(resampler.needed(outputs) - 1))
    assert len(early) < outputs <= len(early) + len(resampler.feed(noise(1)))


@given(st.sampled_from([1e-9, 1e-6, 1, 32_768, 1e8, 1e15]), st.integers(0, 600), cuts)
def test_scaling_does_not_depend_on_the_cuts_and_spares_ordinary_audio(gain, zeros, cuts):
    samples, scaler = np.pad(noise(3_000) * np.float32(gain), (zeros, 0)), Scaler()
    scaled = np.concatenate([scaler.scale(piece) for piece in pieces(samples, cuts)])
    np.testing.assert_array_equal(scaled, Scaler().scale(samples))
    assert scaled.dtype == np.float32 and 1e-4 < np.abs(scaled).max() < 1e12
    assert np.array_equal(scaled, samples) == (gain in (1, 32_768))
