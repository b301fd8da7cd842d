"""Raw sample bytes, as they arrive over a network or a pipe, to mono samples."""

import enum

import numpy as np

from avq.arrays import Floats
from avq.audio.containers import HEAD_BYTES, container_of
from avq.audio.samples import Mixer, check_channels
from avq.errors import AudioError


class Encoding(enum.Enum):
    S16LE = "s16le"
    F32LE = "f32le"
    MULAW = "mulaw"
    ALAW = "alaw"


def _g711_table(encoding: Encoding) -> Floats:
    """The sample that each byte stands for: a sign, a 3-bit exponent and a 4-bit mantissa."""
    byte = np.arange(256)
    code = byte ^ (0xFF if encoding is Encoding.MULAW else 0x55)
    exponent, mantissa = code >> 4 & 7, code & 15
    if encoding is Encoding.MULAW:
        magnitude = ((8 * mantissa + 132) << exponent) - 132
    else:
        magnitude = np.where(exponent, (8 * mantissa + 132) << exponent, 16 * mantissa + 8)
    return np.asarray(np.where(byte & 0x80, magnitude, -magnitude) / 32768, np.float32)


_TABLES = {encoding: _g711_table(encoding) for encoding in (Encoding.MULAW, Encoding.ALAW)}
_TYPES = {Encoding.S16LE: "<i2", Encoding.F32LE: "<f4", Encoding.MULAW: "u1", Encoding.ALAW: "u1"}


def g711_samples(data: bytes, encoding: Encoding) -> Floats:
    return _TABLES[encoding].take(np.frombuffer(data, np.uint8))


class ChunkDecoder:
    """Decodes one stream of interleaved samples, cut at any byte."""

    def __init__(self, encoding: Encoding, channels: int = 1, channel: int | None = None) -> None:
        check_channels(channels, channel)
        self._type = np.dtype(_TYPES[encoding])
        self._table = _TABLES.get(encoding)
        self._channels = channels
        self.frame_bytes = channels * self._type.itemsize  # One sample of every channel.
        self._mixer = Mixer(channel)
        self._head: bytes | None = b""  # Until enough has come to tell a file.
        self._left_over = b""

    def decode(self, data: bytes) -> Floats:
        """Return the mono samples that these bytes complete."""
        if self._head is not None:
            self._head += data[:HEAD_BYTES]
            _refuse_container(self._head)
            self._head = self._head if len(self._head) < HEAD_BYTES else None
        data = self._left_over + data
        whole = len(data) // self.frame_bytes
        self._left_over = data[whole * self.frame_bytes :]
        values = np.frombuffer(data, self._type, whole * self._channels)
        if self._table is not None:
            values = self._table.take(values)
        return self._mixer.mix(
            values if self._channels == 1 else values.reshape(-1, self._channels)
        )


def _refuse_container(head: bytes) -> None:
    if container := container_of(head):
        raise AudioError(
            f"the audio is a whole {container} file, but a stream takes raw samples; send it to"
            " RecognizeFile, or decode it with `ffmpeg -i FILE -f s16le -ar 16000 -ac 1 -`"
        )
