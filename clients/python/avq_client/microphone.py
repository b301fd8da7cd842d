"""Capture through PortAudio, as 16-bit samples at whatever format the device allows."""

import itertools
import queue
from types import ModuleType
from typing import Any, Self

from avq_client.errors import ClientError
from avq_client.feed import POLL_SECONDS, Block, Feed
from avq_client.messages import AudioFormat

BLOCK_SECONDS = 0.02
QUEUE_SECONDS = 1.0
DEAD_SECONDS = 3.0  # A device that sends nothing for this long has been unplugged.

BEST_RATE = 16000  # The recogniser's own.
COMMON_RATES = (48000, 44100)
SERVER_RATES = range(8000, 96001)
MAX_CHANNELS = 32


class Microphone(Feed):
    """An input device, by number or by part of its name; None is the system's default."""

    def __init__(self, device: str | None = None, channel: int | None = None) -> None:
        super().__init__(AudioFormat(), max_blocks=round(QUEUE_SECONDS / BLOCK_SECONDS))
        self._dropped_seconds = 0.0
        self._empty_reads = 0
        description = _find(device)
        self.name: str = description["name"]
        self._stream = self._open(description, channel)

    @property
    def rate(self) -> int:
        return self.format.rate

    @property
    def channels(self) -> int:
        return self.format.channels

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stream.close()

    def read(self) -> Block:
        """The next block. A microphone has no end, so one that stops is an error."""
        block = super().read()
        self._empty_reads = 0 if block and block.data else self._empty_reads + 1
        if block is None or self._empty_reads * POLL_SECONDS > DEAD_SECONDS:
            raise ClientError(f'the microphone "{self.name}" stopped; check that it is plugged in')
        return block

    def _open(self, description: dict[str, Any], channel: int | None) -> Any:
        """Start capturing: at 16 kHz mono if the device allows it, else at its own format."""
        sounddevice = _sounddevice()
        own_rate = round(description["default_samplerate"])
        rates = [rate for rate in (BEST_RATE, own_rate, *COMMON_RATES) if rate in SERVER_RATES]
        most = description["max_input_channels"]
        if channel is not None and not 1 <= channel <= most:
            raise ClientError(f'the microphone "{self.name}" has channels 1 to {most}')
        # Asked for fewer channels than it has, a sound server may mix them.
        channel_counts = (1, 2, most) if channel is None else (min(most, MAX_CHANNELS), channel)
        refusals = []
        for rate, channels in dict.fromkeys(itertools.product(rates, channel_counts)):
            self.format = AudioFormat(rate, channels, channel=channel)
            try:
                stream = sounddevice.RawInputStream(
                    device=description["index"],
                    samplerate=rate,
                    channels=channels,
                    dtype="int16",
                    blocksize=round(rate * BLOCK_SECONDS),
                    callback=self._captured,
                )
                stream.start()
                return stream
            except sounddevice.PortAudioError as error:
                refusals.append(error.args[0])
        raise ClientError(
            f'cannot open the microphone "{self.name}" ({refusals[0]}); '
            "close any program that holds it, or choose another with --device"
        )

    def _captured(self, samples: Any, frames: int, times: Any, status: Any) -> None:
        """Runs on PortAudio's thread, which must never wait."""
        if status.input_overflow:
            self._dropped_seconds += BLOCK_SECONDS  # At the least: PortAudio does not say.
        try:
            self._queue.put_nowait(Block(bytes(samples), self._dropped_seconds))
            self._dropped_seconds = 0.0
        except queue.Full:
            self._dropped_seconds += BLOCK_SECONDS

    def discard(self) -> float:
        self._dropped_seconds = 0.0
        return super().discard()


def list_devices() -> list[str]:
    """One line for each input device, with a star on the default."""
    sounddevice = _sounddevice()
    default = sounddevice.default.device[0]
    return [
        f"{'*' if device['index'] == default else ' '}{device['index']:3}  {device['name']}  "
        f"({device['default_samplerate']:.0f} Hz, up to {device['max_input_channels']} channels)"
        for device in _inputs()
    ]


def _inputs() -> list[dict[str, Any]]:
    inputs = [device for device in _sounddevice().query_devices() if device["max_input_channels"]]
    if not inputs:
        raise ClientError("no microphone was found; plug one in, or give an audio file instead")
    return inputs


def _find(device: str | None) -> dict[str, Any]:
    sounddevice = _sounddevice()
    choices = ", ".join(f'{each["index"]} "{each["name"]}"' for each in _inputs())
    try:
        key = int(device) if device and device.isdecimal() else device
        return dict(sounddevice.query_devices(key, "input"))
    except (ValueError, OverflowError, sounddevice.PortAudioError):
        problem = f'no one microphone matches "{device}"' if device else "no default microphone"
        raise ClientError(f"{problem}; give --device one of: {choices}") from None


def _sounddevice() -> ModuleType:
    """Imported late: the import loads PortAudio, which a machine may lack."""
    try:
        import sounddevice
    except OSError:
        raise ClientError(
            "a microphone needs PortAudio; install it (Debian and Ubuntu: "
            "sudo apt install libportaudio2), or give an audio file instead"
        ) from None
    except Exception as error:  # A PortAudioError, whose class went with the failed import.
        raise ClientError(
            f"PortAudio could not start ({error}); check that the sound server is running"
        ) from None
    module: ModuleType = sounddevice
    return module
