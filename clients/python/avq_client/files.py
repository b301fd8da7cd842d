"""Stream an audio file in the microphone's place."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import soundfile

from avq_client.client import Client
from avq_client.errors import ClientError
from avq_client.messages import AudioFormat, Event, Options

BLOCK_FRAMES = 8192
MAX_WHOLE_FILE_BYTES = 63 << 20  # Just under the server's limit on a request.
_UNSTATED_LENGTH = 1 << 62  # libsndfile reports an unknown length as the largest integer.


def file_events(
    client: Client, path: Path, options: Options, channel: int | None
) -> Iterable[Event]:
    """Stream the file as fast as the server takes it or, if it needs care, send it whole.

    libsndfile lacks some formats, and silently reads too little of joined files or of a WAV whose
    recorder was killed. The server's reader copes with those.
    """
    if sound := _open_if_plain(path):
        audio_format = AudioFormat(sound.samplerate, sound.channels, "f32le", channel)
        return client.recognize(_blocks(sound, path), audio_format, options)
    with path.open("rb") as file:
        content = file.read(MAX_WHOLE_FILE_BYTES + 1)
    if len(content) > MAX_WHOLE_FILE_BYTES:
        raise ClientError(
            f"{path} is too large to send in this format; convert it to FLAC or WAV, "
            "as with: ffmpeg -i FILE converted.flac"
        )
    try:
        return client.recognize_file(content, options, channel=channel)
    except ClientError as error:
        raise ClientError(f"{path}: {error}", error.code) from None


def _open_if_plain(path: Path) -> soundfile.SoundFile | None:
    """Open a FLAC or Ogg file that states its length, or a WAV that states the right one."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        header = file.read(8)
    kind, riff_size = header[:4], int.from_bytes(header[4:], "little")
    whole_wav = kind == b"RIFF" and len(header) + riff_size == path.stat().st_size
    # An Ogg file may be several joined, so it is streamed only if it is too large to send whole.
    small = path.stat().st_size <= MAX_WHOLE_FILE_BYTES
    if not (whole_wav or kind == b"fLaC" or (kind == b"OggS" and not small)):
        return None
    try:
        sound = soundfile.SoundFile(bytes(path))
    except soundfile.LibsndfileError:
        return None
    # Only a whole file tells the server which of many channels are for which loudspeakers.
    surround = sound.channels > 3 and small
    return sound if 0 < sound.frames < _UNSTATED_LENGTH and not surround else None


def _blocks(sound: soundfile.SoundFile, path: Path) -> Iterator[bytes]:
    try:
        with sound:
            while block := bytes(sound.buffer_read(BLOCK_FRAMES, "float32")):
                yield block
    except soundfile.LibsndfileError as error:
        raise ClientError(f"{path} is damaged or cut short: {error.error_string}") from None
