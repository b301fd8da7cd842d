"""Tells kinds of audio file apart by their first bytes, so that an error can name the kind."""

import re

HEAD_BYTES = 8192  # Enough for `_FRAMES` of MP3 or AAC.

# Each is too long or too odd to occur by chance at the start of raw samples.
_SIGNATURES = {
    "WAV": rb"(RIFF|RIFX|RF64)....WAVE",
    "AIFF": rb"FORM....AIF[FC]",
    "AVI": rb"RIFF....AVI ",
    "AMR": rb"#!AMR",
    "AU": rb"\.snd\0\0",
    "CAF": rb"caff\0\x01",
    "FLAC": rb"fLaC[\0\x80]\0",
    "MP3": rb"ID3[\x02-\x04]\0",
    "MP4 (M4A)": rb"\0\0..ftyp",
    "Ogg": rb"OggS\0",
    "WebM (Matroska)": rb"\x1a\x45\xdf\xa3",
    "WMA": rb"\x30\x26\xb2\x75\x8e\x66",
}

# Bare MP3 and AAC have too short a signature, so each frame must lead to another like it.
_FRAMES = 4
_MPEG_1_KILOBITS = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
_MPEG_2_KILOBITS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
_MPEG_1_RATES = (44_100, 48_000, 32_000)


def container_of(head: bytes) -> str | None:
    """Name the kind of file that starts with these bytes, if it is a known one."""
    for name, signature in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return name
    for name, frame_bytes in (("MP3", _mp3_frame_bytes), ("AAC", _aac_frame_bytes)):
        starts = [0]
        while len(starts) <= _FRAMES and len(header := head[starts[-1] :][:6]) == 6:
            if not (header[:2] == head[:2] and (size := frame_bytes(header))):
                break
            starts.append(starts[-1] + size)
        # A steady tone repeats any pattern, but soon; no encoder does.
        if len(starts) > _FRAMES and head[:6] not in head[1 : starts[1]]:
            return name
    return None


def _mp3_frame_bytes(header: bytes) -> int:
    version, rate = header[1] >> 3 & 3, header[2] >> 2 & 3
    if header[0] != 0xFF or header[1] & 0xE6 != 0xE2 or version == 1 or rate == 3:
        return 0
    kilobits = (_MPEG_1_KILOBITS if version == 3 else _MPEG_2_KILOBITS)[header[2] >> 4]
    # MPEG 2 halves both the rate and the frame, and MPEG 2.5 halves the rate again.
    size = (144_000 if version else 288_000) * kilobits // _MPEG_1_RATES[rate]
    return size and size + (header[2] >> 1 & 1)


def _aac_frame_bytes(header: bytes) -> int:
    if header[0] != 0xFF or header[1] & 0xF6 != 0xF0 or header[2] >> 2 & 15 > 12:
        return 0
    size = int.from_bytes(header[3:6]) >> 5 & 0x1FFF
    return size if size > len(header) else 0
