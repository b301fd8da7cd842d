"""Mends the length in a WAV or AIFF header.

A recorder writes that length last. One that was killed, or that wrote to a pipe, leaves zero, a
stale value or a huge one, and FFmpeg would read too little without a word.
"""

import io
import re
import struct
from typing import BinaryIO

from avq.errors import AudioError

# By a file's first bytes: the header of its chunks, and the name of the one with the samples.
_KINDS = {b"RIFF": (struct.Struct("<4sI"), b"data"), b"FORM": (struct.Struct(">4sI"), b"SSND")}
_MAX_CHUNKS = 1000
_UNKNOWN_SIZE = 0x7F00_0000  # Writers to pipes put sizes from here up.
_SLACK_BYTES = 256  # Some writers count their header as samples.
# Chunks of metadata have printable names; some taggers append a bare ID3 or APE tag instead.
_CHUNK_NAME = re.compile(rb"[A-Za-z_][\w <>-]{3}")
_BARE_TAG = re.compile(rb"ID3[\x02-\x04]\0|TAG[ -~\0]{5}|APETAGEX")


def length_patch(file: BinaryIO) -> dict[int, int]:
    """Return the bytes, by position, that make a header cover all its samples."""
    end = file.seek(0, io.SEEK_END)
    file.seek(0)
    if (kind := file.read(12)[:4]) not in _KINDS:
        return {}
    chunk, name = _KINDS[kind]
    if not (data := _find_chunk(file, chunk, name)):
        return {}
    start, stated = data
    found = end - start
    if found + _SLACK_BYTES < stated < _UNKNOWN_SIZE:
        raise AudioError(f"it was cut short, to {found / stated:.0%} of its length")
    if stated <= found and _metadata_follows(file, chunk, start + stated, end):
        return {}
    whole, samples = (min(size, 2**32 - 1) for size in (end - chunk.size, found))
    return {
        **dict(enumerate(chunk.pack(kind, whole))),
        **dict(enumerate(chunk.pack(name, samples), start - chunk.size)),
    }


def _find_chunk(file: BinaryIO, chunk: struct.Struct, wanted: bytes) -> tuple[int, int] | None:
    """Return where its content starts, and its stated size."""
    for _ in range(_MAX_CHUNKS):
        header = file.read(chunk.size)
        if len(header) < chunk.size:
            break
        name, size = chunk.unpack(header)
        if name == wanted:
            return file.tell(), size
        file.seek(size + size % 2, io.SEEK_CUR)
    return None


def _metadata_follows(file: BinaryIO, chunk: struct.Struct, position: int, end: int) -> bool:
    # An odd size should be followed by a byte of padding, but not every writer adds it.
    for start in {position, position + position % 2}:
        file.seek(start)
        header = file.read(chunk.size)
        if len(header) < chunk.size or _BARE_TAG.match(header):
            return True
        name, size = chunk.unpack(header)
        if name in _KINDS:
            raise AudioError("it is several files joined end to end, which this format cannot hold")
        if _CHUNK_NAME.match(name) and start + size <= end:
            return True
    return False
