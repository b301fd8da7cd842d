"""Files as recorders, editors and broken downloads leave them."""

import contextlib
import io
import os
import re
import shlex
import struct
import subprocess
import threading

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from avq.audio.files import AudioFile, read_audio
from avq.errors import AudioError, LimitError


def chirp(rate=16_000, seconds=1.0):
    time = np.arange(round(rate * seconds)) / rate
    phase = time / seconds
    return 0.5 * np.sin(2 * np.pi * time * (200 + 1200 * phase)) * np.sin(np.pi * phase) ** 2


def encoded(samples, rate=16_000, format="WAV", subtype=None):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=format)
    return file.getvalue()


def with_data_size(wav, size):
    at = wav.index(b"data") + 4
    return (
        wav[:4]
        + struct.pack("<I", min(size + at - 4, 2**32 - 1))
        + wav[8:at]
        + struct.pack("<I", size)
        + wav[at + 4 :]
    )


@pytest.fixture(params=["path", "bytes"])
def stored(request, tmp_path):
    def store(data):
        (tmp_path / "take.wav").write_bytes(data)
        return tmp_path / "take.wav" if request.param == "path" else data

    return store


@pytest.fixture
def ffmpeg(program, tmp_path):
    def convert(*options, seconds=1.0):
        """Without an output file among the options, ffmpeg writes to a pipe and cannot seek."""
        command = [program("ffmpeg"), "-v", "error", "-i", "-", *options]
        source = encoded(chirp(seconds=seconds))
        return subprocess.run(command, input=source, capture_output=True, check=True).stdout

    return convert


@pytest.mark.parametrize("rate", [8_000, 11_025, 16_000, 22_050, 44_100, 48_000, 96_000])
@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_every_rate_and_depth_gives_the_same_samples(rate, subtype):
    stereo = np.stack([chirp(rate)] * 2, 1)
    np.testing.assert_allclose(
        read_audio(encoded(stereo, rate, "WAV", subtype)), chirp(), atol=0.012
    )


@pytest.mark.parametrize(
    "kind",
    [
        "WAV ULAW",
        "WAV ALAW",
        "WAVEX",
        "RF64",
        "W64",
        "AIFF",
        "AU",
        "CAF",
        "FLAC",
        "OGG",
        "OGG OPUS",
        "MP3",
    ],
)
def test_formats_are_known_by_content_and_read_in_blocks(stored, kind):
    long = chirp(seconds=9)
    with AudioFile(stored(encoded(long, 16_000, *kind.split()))) as file:
        assert (file.rate, file.seconds) == (16_000, 9)
        blocks = list(file.blocks())
    assert len(blocks) > 1
    np.testing.assert_allclose(np.concatenate(blocks), long, atol=0.08)


@pytest.mark.parametrize("size", [0, 8_000, 32_044, 0x7FFF_F000, 0x8000_0000, 0xFFFF_FFFF])
def test_a_wav_with_a_wrong_length_is_read_whole(stored, size):
    wav = encoded(chirp())
    np.testing.assert_array_equal(read_audio(stored(with_data_size(wav, size))), read_audio(wav))


@pytest.mark.parametrize(
    "tail", [b"LIST\x0c\0\0\0INFOISFT\0\0\0\0", b"ID3\x03\0" + bytes(40), b"TAGtitle" + bytes(120)]
)
def test_metadata_after_the_samples_is_not_heard(stored, tail):
    wav = encoded(chirp())
    np.testing.assert_array_equal(read_audio(stored(wav + tail)), read_audio(wav))


@pytest.mark.parametrize("format", ["wav", "flac", "ogg", "au", "aiff", "mp3", "webm"])
def test_a_file_written_to_a_pipe_is_read_whole(stored, ffmpeg, format):
    samples = read_audio(stored(ffmpeg("-f", format, "-", seconds=3)))
    assert 3 <= len(samples) / 16_000 < 3.2
    assert np.square(samples).sum() == pytest.approx(np.square(chirp(seconds=3)).sum(), rel=0.15)


def test_a_variable_rate_mp3_with_no_length_header_is_read_whole(stored, ffmpeg):
    loud_start = "aeval=val(0)+lt(t\\,0.5)*random(0)/2"
    mp3 = ffmpeg("-af", loud_start, "-q:a", "2", "-f", "mp3", "-", seconds=6)
    assert len(read_audio(stored(mp3))) >= 6 * 16_000
    bare = mp3[mp3.index(b"\xff\xf3") :]
    assert len(read_audio(stored(bare + b"TAGtitle" + bytes(120)))) >= 6 * 16_000


@pytest.mark.parametrize(
    "format", ["WAV", "FLAC", "AIFF", "AU", "RF64", "W64", "CAF", "MP3", "OGG"]
)
def test_a_truncated_file_is_refused_not_read_short(stored, format):
    whole = encoded(chirp(seconds=20), format=format)
    with pytest.raises(AudioError, match=r"cut short|damaged"):
        read_audio(stored(whole[: len(whole) * 2 // 3]))


def test_a_corrupt_flac_is_named(tmp_path):
    flac = bytearray(encoded(chirp(seconds=3), format="FLAC"))
    flac[len(flac) // 2 : len(flac) // 2 + 50] = bytes(50)
    (tmp_path / "bad.flac").write_bytes(flac)
    with pytest.raises(AudioError, match=r"bad\.flac: it is damaged"):
        read_audio(tmp_path / "bad.flac")


@pytest.mark.parametrize(
    "kind", ["m4a", "webm", "aac", "wma", "mka", "oga -c:a flac", "m4a -c:a alac", "mp4"]
)
def test_what_phones_and_browsers_save_is_read(stored, tmp_path, ffmpeg, kind):
    suffix, *options = kind.split()
    ffmpeg("-b:a", "48k", *options, str(path := tmp_path / f"memo.{suffix}"), seconds=3)
    samples = read_audio(stored(path.read_bytes()))
    assert len(samples) / 16_000 == pytest.approx(3, abs=0.1)
    assert np.square(samples).sum() == pytest.approx(np.square(chirp(seconds=3)).sum(), rel=0.15)


def test_amr_is_read():
    frame = b"\x3c" + bytes(range(31))  # 20 ms at 12.2 kbit/s.
    samples = read_audio(b"#!AMR\n" + 100 * frame)
    assert len(samples) == 2 * 16_000 and samples.any()


@pytest.mark.parametrize("kind", ["webm", "m4a -movflags faststart"])
def test_a_truncated_recording_of_a_phone_or_browser_is_refused(tmp_path, ffmpeg, kind):
    suffix, *options = kind.split()
    ffmpeg(*options, str(path := tmp_path / f"memo.{suffix}"), seconds=3)
    with pytest.raises(AudioError, match="cut short"):
        read_audio(path.read_bytes()[: path.stat().st_size * 2 // 3])


@pytest.mark.parametrize("kind", ["OGG", "OGG OPUS", "MP3"])
@pytest.mark.parametrize(("rate", "channels"), [(16_000, 1), (48_000, 2)])
def test_files_joined_end_to_end_are_read_whole(stored, kind, rate, channels):
    first = encoded(chirp(seconds=3), 16_000, *kind.split())
    second = encoded(np.tile(chirp(rate, 2)[:, None], channels), rate, *kind.split())
    samples = read_audio(stored(first + second))
    assert len(samples) / 16_000 == pytest.approx(5, abs=0.2)
    assert np.square(samples).sum() == pytest.approx(np.square(chirp(seconds=5)).sum(), rel=0.15)


def test_tagged_mp3_files_joined_end_to_end_are_read_whole(ffmpeg):
    mp3 = ffmpeg("-f", "mp3", "-", seconds=3)
    assert len(read_audio(mp3 + mp3)) >= 6 * 16_000


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile take.wav\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\ntake.wav\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_is_not_followed(tmp_path, monkeypatch, playlist):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "take.wav").write_bytes(encoded(chirp()))
    (tmp_path / "list.m3u8").write_text(playlist)
    for source in (tmp_path / "list.m3u8", playlist.encode()):
        with pytest.raises(AudioError, match="not audio"):
            read_audio(source)


def test_a_foreign_format_is_refused_with_a_command_that_converts_it(tmp_path, ffmpeg):
    ffmpeg(str(path := tmp_path / "Ann's memo.wv"))
    with pytest.raises(AudioError, match="not audio in a format that avq knows") as refusal:
        read_audio(path)
    command = shlex.split(re.search("`(.*)`", str(refusal.value))[1])
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, stdin=subprocess.DEVNULL)
    assert len(read_audio(tmp_path / command[-1])) == pytest.approx(16_000, rel=0.15)


def test_a_file_is_read_no_further_than_its_limit(ffmpeg):
    stated, unstated = encoded(chirp(seconds=30)), ffmpeg("-f", "flac", "-", seconds=30)
    assert len(read_audio(stated, max_seconds=30)) == 30 * 16_000
    with pytest.raises(LimitError, match=r"longer than 29\.9 s"):
        AudioFile(stated, max_seconds=29.9)
    with AudioFile(unstated, max_seconds=10) as file, pytest.raises(LimitError):
        for count, _ in enumerate(file.blocks()):
            assert count < 2


def test_surround_sound_is_heard_from_its_front():
    channels = np.random.default_rng(0).normal(0, 0.001, (16_000, 6))
    channels[:, 2] += chirp()
    channels[:, 3:] *= 100
    assert np.corrcoef(read_audio(encoded(channels, format="WAVEX")), chirp())[0, 1] > 0.999


@pytest.mark.parametrize("channels", [2, 9, 32])
def test_a_channel_can_be_chosen(channels):
    samples = np.float32(np.random.default_rng(0).normal(0, 0.1, (5_000, channels)))
    wav = encoded(samples, subtype="FLOAT")
    with AudioFile(wav, channel=channels) as file:
        np.testing.assert_array_equal(np.concatenate([*file.blocks()]), samples[:, -1])
    with AudioFile(wav, channel=channels + 1) as file, pytest.raises(AudioError, match="no chan"):
        next(file.blocks())


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "it is empty"),
        (b"<html>404</html>", "not audio"),
        (encoded(np.zeros(0)), "no samples"),
        (encoded(chirp())[:30], "damaged or unusual WAV"),
        (encoded(chirp()) * 2, "joined end to end"),
        (encoded(np.zeros((10, 33))), "1 to 32, not 33"),
        (encoded(np.array([0, np.nan]), subtype="FLOAT"), "NaN"),
        (encoded(chirp(), 192_000), "96000 Hz, not 192000; try `ffmpeg"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_file_is_refused_with_its_cause_and_closed(stored, data, cause):
    source, descriptors = stored(data), len(os.listdir("/dev/fd"))  # noqa: PTH208
    with pytest.raises(AudioError, match=cause):
        read_audio(source)
    assert len(os.listdir("/dev/fd")) <= descriptors  # noqa: PTH208


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(AudioError, match=r"gone\.wav: No such file"):
        read_audio(tmp_path / "gone.wav")
    with pytest.raises(AudioError, match="Is a directory"):
        read_audio(tmp_path)


@pytest.mark.parametrize("name", ["開く fünf.WAV", os.fsdecode(b"caf\xe9.wav"), "take.raw", "take"])
def test_any_file_name_works(tmp_path, name):
    (tmp_path / name).write_bytes(encoded(chirp()))
    assert len(read_audio(tmp_path / name)) == 16_000


def test_a_pipe_is_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    flac = encoded(chirp(), format="FLAC")
    threading.Thread(target=pipe.write_bytes, args=[flac], daemon=True).start()
    np.testing.assert_array_equal(read_audio(pipe), read_audio(flac))


SMALL_FILES = [encoded(chirp(seconds=0.2), format=kind) for kind in ("WAV", "FLAC", "AIFF", "OGG")]


@settings(max_examples=8 * settings().max_examples)
@given(
    st.sampled_from(SMALL_FILES),
    st.dictionaries(st.integers(0, 90), st.integers(0, 255), max_size=4),
    st.none() | st.integers(0, 4_000),
)
def test_a_mangled_file_gives_samples_or_a_clear_error(whole, changes, length):
    data = bytes(changes.get(at, byte) for at, byte in enumerate(whole[:length]))
    with contextlib.suppress(AudioError):
        samples = read_audio(data)
        assert samples.dtype == np.float32
        assert samples.ndim == 1
        assert len(samples)


def test_tags_that_are_not_utf_8_do_no_harm():
    tags = b"LIST\x10\0\0\0INFOINAM\x04\0\0\0\xe9\xff\xe9\0"
    assert len(read_audio(encoded(chirp()) + tags)) == 16_000
