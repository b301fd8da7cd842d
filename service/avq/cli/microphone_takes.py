"""Prompts for takes at the microphone."""

from collections.abc import Iterator

from avq.arrays import Floats
from avq.audio.resample import Resampler
from avq.audio.wire import ChunkDecoder, Encoding
from avq.cli.terminal import note, warn
from avq.enrollment.live_takes import record_take
from avq.enrollment.takes import Take, TakeFinder
from avq.errors import AudioError, LimitError
from avq.model.model import Model
from avq_client.errors import ClientError
from avq_client.microphone import Microphone

ATTEMPTS = 3  # At each take.


def record_takes(model: Model, word: str, count: int, device: str | None) -> dict[str, Take]:
    finder = TakeFinder(model)
    try:
        with Microphone(device) as microphone:
            blocks = _blocks(microphone, model.encoder.front_end.rate)
            note(f'Listening on "{microphone.name}". Pause after each take.')
            return {
                f"take {n}": _take(finder, blocks, f'Say "{word}" ({n} of {count})', microphone)
                for n in range(1, count + 1)
            }
    except ClientError as error:
        raise AudioError(str(error)) from error


def _take(
    finder: TakeFinder, blocks: Iterator[Floats], prompt: str, microphone: Microphone
) -> Take:
    for _ in range(ATTEMPTS):
        note(prompt)
        try:
            return finder.take(record_take(finder, blocks))
        except (AudioError, LimitError) as error:
            warn(str(error))
    raise AudioError(
        f'no usable take came from "{microphone.name}", so nothing was enrolled; check that it '
        "is not muted, or choose another microphone with --device"
    )


def _blocks(microphone: Microphone, rate: int) -> Iterator[Floats]:
    decoder = ChunkDecoder(Encoding.S16LE, microphone.channels)
    resampler = Resampler(microphone.rate, rate)
    microphone.discard()
    while True:
        block = microphone.read()
        if block.lost_seconds:
            warn(f"{block.lost_seconds:.2f} s of audio was lost; the computer may be too busy")
        yield resampler.feed(decoder.decode(block.data))
