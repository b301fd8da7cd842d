"""Audio files, as recorders, phones and editors leave them, to mono samples."""

import contextlib
import io
import math
import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, Self

import numpy as np

from avq.arrays import Floats, Hertz, Seconds
from avq.audio.decoder import Decoder, NoAudio
from avq.audio.resample import Resampler
from avq.audio.samples import Mixer
from avq.errors import AudioError, LimitError, OptionError

_FRONT_SPEAKERS = ("FL", "FR", "FC")


class TooLongError(LimitError):
    """A file that lasts longer than its reader allows."""


class AudioFile:
    """An open audio file, or the bytes of one. Every error names the file and the cause.

    `channel` counts from 1. One that lasts over `max_seconds` is refused as soon as that is known:
    a few bytes can hold hours of silence.
    """

    def __init__(
        self, source: Path | bytes, *, channel: int | None = None, max_seconds: Seconds = math.inf
    ) -> None:
        self._path = None if isinstance(source, bytes) else os.fspath(source)
        self._channel, self._max_seconds = channel, max_seconds
        with self._explained(), contextlib.ExitStack() as resources:
            file = _open(source, resources)
            self._decoder = resources.enter_context(contextlib.closing(Decoder(file)))
            self.rate: Hertz = self._decoder.rate
            self.seconds: Seconds = self._decoder.seconds  # 0 if the file does not state it.
            self._check_length(self.seconds)
            self._resources = resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    def blocks(self) -> Iterator[Floats]:
        """Yield the samples once, as mono at the file's rate, in constant memory."""
        mixer, count = Mixer(self._channel), 0
        with self._explained():
            for block, speakers in self._decoder.blocks():
                count += len(block)
                self._check_length(count / self.rate)
                if self._channel is None and len(speakers) > 3 and "FC" in speakers:
                    # Surround sound has its speech in front, mostly in the centre.
                    block = block[:, np.isin(speakers, _FRONT_SPEAKERS)].mean(1)
                elif self._channel is not None and not 1 <= self._channel <= len(speakers):
                    raise NoAudio(f"it has no channel {self._channel}: use 1 to {len(speakers)}")
                yield mixer.mix(block)
            if not count:
                raise NoAudio("it holds no samples")

    def _check_length(self, seconds: Seconds) -> None:
        if seconds > self._max_seconds:
            raise TooLongError(
                f"{self._path or 'the audio file'} is longer than {self._max_seconds:g} s:"
                " cut it into shorter recordings"
            )

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        name = self._path or "the audio file"
        convert = f"ffmpeg -i {shlex.quote(self._path or 'FILE')} -ar 16000 converted.wav"
        try:
            yield
        except OSError as error:
            raise AudioError(f"cannot read {name}: {error.strerror or error}") from error
        except NoAudio as error:
            raise AudioError(f"cannot read {name}: {error}") from None
        except (AudioError, OptionError) as error:
            raise AudioError(f"cannot read {name}: {error}; try `{convert}`") from None


def read_audio(
    source: Path | bytes, rate: Hertz = 16_000, *, max_seconds: Seconds = math.inf
) -> Floats:
    """Return a whole file as mono at `rate`."""
    with AudioFile(source, max_seconds=max_seconds) as file:
        resampler = Resampler(file.rate, rate)
        return np.concatenate([*map(resampler.feed, file.blocks()), resampler.finish()])


def _open(source: Path | bytes, resources: contextlib.ExitStack) -> BinaryIO:
    if isinstance(source, bytes):
        # Closing lets go of the bytes, which PyAV's cycles would keep until a collection.
        return resources.enter_context(io.BytesIO(source))
    file = resources.enter_context(Path(source).open("rb", buffering=0))  # noqa: SIM115
    if file.seekable():
        return file
    # A pipe, such as /dev/stdin. Most decoders need to seek.
    copy = resources.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    return copy
