"""Carry the audio just after a wake word over to the transcription that follows it.

Home Assistant starts to transcribe, on a new connection, only when it has the detection. By then
the command may have begun. With its audio buffer on, it instead sends some audio again, the wake
word included. Either way the transcription should start where the wake word ended.
"""

import asyncio
import contextlib
from time import monotonic
from typing import Self, TypeAlias

from avq.arrays import Seconds

SAMPLE_BYTES = 2
Layout: TypeAlias = tuple[int, int]  # The rate and the channels.

_KEPT_BYTES = 5 * 16_000 * SAMPLE_BYTES  # Five seconds, as Home Assistant sends them.
_VALID: Seconds = 1.0  # A transcription that starts later is not the one for this wake word.
_LAST_CHUNKS: Seconds = 0.2  # To wait for what was on its way when the wake word was detected.
_FADE: Seconds = 0.06  # A word's end includes its fading, which the next word may overlap.
_PROBE_BYTES = 160  # Of sound, by which audio is known again.


class Handover:
    """The latest audio of one wake-word stream, until a `with` block ends."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.closed = layout, asyncio.Event()
        self._recent, self._dropped = bytearray(), 0
        self._wake_end = 0  # In bytes of the whole stream.
        self._held: bytes | None = b""  # The transcription's first audio, until it is placed.
        self._to_skip = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.closed.set()

    def keep(self, audio: bytes) -> bytes:
        """Pass on a chunk of the wake-word stream."""
        excess = max(len(self._recent) - _KEPT_BYTES, 0)
        del self._recent[:excess]
        self._dropped += excess
        self._recent += audio
        return audio

    def mark(self, wake_end: Seconds) -> None:
        rate, channels = self.layout
        self._wake_end = round((wake_end - _FADE) * rate) * channels * SAMPLE_BYTES

    def join(self, audio: bytes) -> bytes:
        """Return what to recognise for a chunk of the transcription."""
        if self._held is not None:
            audio = self._held + audio
            sound = audio.lstrip(b"\0")
            if len(sound) < _PROBE_BYTES and len(audio) < _KEPT_BYTES:
                self._held = audio
                return b""
            self._held, found = None, self._recent.find(sound[:_PROBE_BYTES]) if sound else -1
            start = found - (len(audio) - len(sound)) if found >= 0 else len(self._recent)
            wake_end = max(self._wake_end - self._dropped, 0)
            self._to_skip = max(wake_end - start, 0)
            audio = bytes(self._recent[wake_end : max(start, 0)]) + audio
        skipped = min(self._to_skip, len(audio))
        self._to_skip -= skipped
        return audio[skipped:]


class Handovers:
    """Those that wait for their transcription. Each goes to one, from the same host."""

    def __init__(self) -> None:
        self._waiting: dict[Handover, tuple[str, float]] = {}

    def offer(self, host: str, handover: Handover, wake_end: Seconds) -> None:
        handover.mark(wake_end)
        self._waiting[handover] = host, monotonic()
        asyncio.get_running_loop().call_later(_VALID, self._forget_old)

    def withdraw(self, handover: Handover) -> None:
        self._waiting.pop(handover, None)

    async def take(self, host: str, layout: Layout) -> Handover | None:
        own = [
            h for h, (source, _) in self._waiting.items() if (source, h.layout) == (host, layout)
        ]
        # Two satellites that woke together cannot be told apart, so neither gets the other's audio.
        for handover in own:
            del self._waiting[handover]
        if len(own) != 1:
            return None
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(own[0].closed.wait(), _LAST_CHUNKS)
        return own[0]

    def _forget_old(self) -> None:
        oldest = monotonic() - _VALID + 0.01
        self._waiting = {h: offer for h, offer in self._waiting.items() if offer[1] > oldest}
