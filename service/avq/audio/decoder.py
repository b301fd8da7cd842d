"""Decodes a file with FFmpeg, and keeps it from silently reading less than the file holds."""

import io
import itertools
from collections.abc import Iterator
from typing import BinaryIO

import av
import numpy as np

from avq.arrays import Floats, Hertz, Seconds
from avq.audio.containers import HEAD_BYTES, container_of
from avq.audio.ogg import ogg_links
from avq.audio.resample import check_rate
from avq.audio.riff import length_patch
from avq.audio.samples import check_channels
from avq.errors import AudioError

# FFmpeg would also follow playlists to other files and addresses, and decode pictures.
_FORMATS = "aac,aiff,amr,asf,au,caf,flac,matroska,mov,mp3,nistsphere,ogg,w64,wav"
_CODECS = {"aac", "alac", "amrnb", "amrwb", "flac", "gsm", "gsm_ms", "mp2", "mp2float", "mp3"}
_CODECS |= {"mp3float", "opus", "vorbis", "wmav1", "wmav2"}
_CODECS |= {name for name in av.codecs_available if name.startswith(("pcm_", "adpcm_"))}
_OPTIONS = {
    "format_whitelist": _FORMATS,
    "codec_whitelist": ",".join(_CODECS),
    "protocol_whitelist": "none",
    "max_streams": "64",
}
# These are runs of frames. Tags may stand between them, and their length may be FFmpeg's guess.
_BARE_FORMATS = {"aac", "amr", "mp3"}
_OPUS_RATES = (8_000, 12_000, 16_000, 24_000)
_RESAMPLING = {"filter_size": "128", "cutoff": "1"}  # The default dulls the top tenth of the band.
_BLOCK_VALUES = 1 << 17  # Samples of all channels in one block.
_SLACK_SECONDS = 0.15  # Encoders disagree on a length by a frame or two.


class NoAudio(AudioError):
    """A fault that no conversion would mend."""


class Decoder:
    """Raises AudioError with the cause alone; the caller knows the file's name."""

    def __init__(self, file: BinaryIO) -> None:
        size = file.seek(0, io.SEEK_END)
        if not size:
            raise NoAudio("it is empty")
        patch, links = length_patch(file), ogg_links(file) or [range(size)]
        first, *self._later = (_View(file, link, patch) for link in links)
        self._track = track = _Track(first)
        self.rate: Hertz = track.rate
        self.seconds: Seconds = 0 if self._later else track.seconds  # 0 if it is not stated.

    def close(self) -> None:
        self._track.close()

    def blocks(self) -> Iterator[tuple[Floats, list[str]]]:
        """Yield (samples, channels) at `rate`, and the loudspeaker that each channel is for."""
        yield from self._track.blocks(self.rate)
        for view in self._later:
            self._track.close()
            self._track = _Track(view)
            yield from self._track.blocks(self.rate)


class _Track:
    """The first audio stream of a container."""

    def __init__(self, view: "_View") -> None:
        self._view = view
        try:
            self._container = av.open(view, "r", options=_OPTIONS)
        except av.FFmpegError as error:
            view.seek(0)
            if kind := container_of(view.read(HEAD_BYTES)):
                raise AudioError(f"it is a damaged or unusual {kind} file") from error
            raise AudioError("it is not audio in a format that avq knows") from error
        if not self._container.streams.audio:
            raise NoAudio("it holds no audio")
        self._stream = self._container.streams.audio[0]
        codec = self._stream.codec_context
        if codec is None or codec.name not in _CODECS or not codec.sample_rate:
            raise AudioError("it is not audio in a format that avq knows")
        codec.options = {"err_detect": "crccheck+explode"} if codec.name == "flac" else {}
        self._bare = self._container.format.name in _BARE_FORMATS
        self.rate: Hertz = codec.sample_rate
        self.seconds = self._stated_seconds()
        if codec.name == "opus":  # It always decodes to 48 kHz; its header has the recorded rate.
            header = codec.extradata or b""
            skipped, recorded = (
                int.from_bytes(b, "little") for b in (header[10:12], header[12:16])
            )
            self.seconds = max(round(self.seconds * self.rate) - skipped, 0) / self.rate
            self.rate = recorded if recorded in _OPUS_RATES else self.rate
        check_rate(self.rate)

    def close(self) -> None:
        self._container.close()

    def blocks(self, rate: Hertz) -> Iterator[tuple[Floats, list[str]]]:
        count = 0
        try:
            for frame in self._converted(rate):
                speakers = [channel.name for channel in frame.layout.channels]
                count += frame.samples
                yield (
                    np.asarray(frame.to_ndarray(), np.float32).reshape(frame.samples, -1),
                    speakers,
                )
        except av.FFmpegError as error:
            raise _damaged(count / rate) from error
        if count / rate < self.seconds - _SLACK_SECONDS and self._length_is_binding():
            raise _damaged(count / rate)

    def _converted(self, rate: Hertz) -> Iterator[av.AudioFrame]:
        """Long frames of interleaved floats. Files that were joined may change form midway."""
        runs = itertools.groupby(self._frames(), lambda f: (f.rate, f.layout, f.format.name))
        for (own_rate, layout, _), frames in runs:
            check_rate(own_rate)
            check_channels(layout.nb_channels)
            size = _BLOCK_VALUES // layout.nb_channels
            converter = av.AudioResampler("flt", layout, rate, size, options=_RESAMPLING)
            for frame in frames:
                frame.pts = None  # A wrong timestamp must not add or drop samples.
                yield from converter.resample(frame)
            yield from converter.resample(None)

    def _frames(self) -> Iterator[av.AudioFrame]:
        for packet in self._container.demux(self._stream):
            # These formats hide their stated length, but mark a packet that falls short of it.
            if packet.is_corrupt and self._view.starts_with(b"RF64", b"riff", b"caff"):
                raise AudioError("it was cut short")
            try:
                yield from packet.decode()
            except av.InvalidDataError:
                if not self._bare:
                    raise

    def _stated_seconds(self) -> Seconds:
        stream, container = self._stream, self._container
        # Only an MP3 with a header of its own starts late, by its encoder's delay.
        if (self._bare and not stream.start_time) or self._view.patch:
            return 0
        if stream.duration and stream.time_base:
            return max(float(stream.duration * stream.time_base), 0)
        alone = len(container.streams) == 1  # A video may outlast its sound.
        return max((container.duration or 0) / av.time_base, 0) if alone else 0

    def _length_is_binding(self) -> bool:
        if self._bare:  # A guess never implies more bytes than there are.
            return (
                self.seconds * (self._stream.codec_context.bit_rate or 0) / 8
                > 1.02 * self._view.size
            )
        # An Ogg file's length is read off its last page, and may count from a broadcast's start.
        return self._container.format.name not in ("ogg", "asf")


def _damaged(seconds: Seconds) -> AudioError:
    return AudioError(f"it is damaged or cut short after {seconds:.2f} s")


class _View:
    """Part of a file, as FFmpeg is to see it: with a mended header, and no name to judge it by."""

    def __init__(self, file: BinaryIO, span: range, patch: dict[int, int]) -> None:
        self._file, self._start, self._position = file, span.start, 0
        self.size, self.patch = len(span), patch

    def starts_with(self, *signatures: bytes) -> bool:
        self._file.seek(self._start)
        return self._file.read(4) in signatures

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = (0, self._position, self.size)[whence]
        self._position = min(max(origin + offset, 0), self.size)
        return self._position

    def read(self, count: int) -> bytes:
        self._file.seek(self._start + self._position)
        data = bytearray(self._file.read(min(count, self.size - self._position)))
        for position, byte in self.patch.items():
            if 0 <= position - self._position < len(data):
                data[position - self._position] = byte
        self._position += len(data)
        return bytes(data)
