"""Finds the Ogg files that were joined into one.

FFmpeg gives up where their rates or channels differ, and does not notice a cut page.
"""

import io
import itertools
from typing import BinaryIO

from avq.errors import AudioError

_HEADER_BYTES = 27
_FLAGS, _FIRST_PAGE = 5, 2


def ogg_links(file: BinaryIO) -> list[range]:
    """Return the bytes that each link of the chain spans. Another kind of file has none."""
    end = file.seek(0, io.SEEK_END)
    starts, position, opening = [], file.seek(0), False
    while (header := file.read(_HEADER_BYTES)).startswith(b"OggS"):
        body = sum(file.read(header[-1]))  # The header ends with the length of a table of sizes.
        following = position + _HEADER_BYTES + header[-1] + body
        if following > end:
            raise AudioError("it was cut short")
        # A link opens with the first page of each of its streams.
        if header[_FLAGS] & _FIRST_PAGE and not opening:
            starts.append(position)
        opening = bool(header[_FLAGS] & _FIRST_PAGE)
        position = file.seek(following)
    return [range(*span) for span in itertools.pairwise([*starts, end])]
