"""What avq-mic prints: events on stdout; notes and the level meter on stderr."""

import json
import math
import sys
import threading
import time
from typing import Any, TextIO

from avq_client.level import peak
from avq_client.messages import Event, slots_of
from avq_client.v1.recognizer_pb2 import PhonemeFrames, Sentence, Word

METER_CELLS = 30
METER_FLOOR_DB = -60
METER_SECONDS = 0.08  # Between redraws.

SILENCE = 1e-4  # -80 dB: below the hiss of a working microphone.
# Some inputs gate their own hiss, so one that has been heard gets longer.
FIRST_SILENCE_SECONDS = 3.0
LATER_SILENCE_SECONDS = 10.0

# A name from a server or a device may hold control characters, which a terminal would obey.
_VISIBLE = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0))}
_ERASE_LINE = "\r\x1b[K"


class Printer:
    """The thread that sends audio and the thread that gets events share one."""

    def __init__(self, as_json: bool, file: str | None) -> None:
        self._as_json = as_json
        self._source = {"file": file} if file else {}
        self._lock = threading.Lock()
        self._run: tuple[str, float, float] | None = None  # A phoneme, its start and its end.
        self._microphone: str | None = None
        self._warn_of_silence_at = math.inf
        self._loudest = 0.0
        self._meter_due = 0.0
        self._meter_shown = False

    def show(self, event: Event, offset: float = 0.0) -> None:
        """Print a command at once, and a phoneme once its run of frames has ended."""
        if isinstance(event, Word | Sentence):
            what: dict[str, Any] = (
                {"word": event.word}
                if isinstance(event, Word)
                else {"intent": event.intent, "slots": slots_of(event), "text": event.text}
            )
            start, end = event.start + offset, event.end + offset
            self._result(what, start, end, confidence=round(event.confidence, 4))
        elif isinstance(event, PhonemeFrames):
            for index, phoneme in enumerate(event.phonemes):
                start = offset + event.start + index * event.frame_seconds
                end = start + event.frame_seconds
                if self._run and self._run[0] == phoneme:
                    start = self._run[1]
                else:
                    self._end_run()
                self._run = (phoneme, start, end)

    def line(self, text: str) -> None:
        self._write(sys.stdout, text.translate(_VISIBLE))

    def note(self, message: str) -> None:
        self._write(sys.stderr, message.translate(_VISIBLE))

    def warn(self, message: str) -> None:
        self.note(f"warning: {message}")

    def watch(self, microphone: str) -> None:
        """From now on `hear` is given this device's 16-bit audio."""
        self._microphone = microphone
        self._warn_of_silence_at = time.monotonic() + FIRST_SILENCE_SECONDS

    def hear(self, audio: bytes) -> None:
        """Move the meter, and say once if the microphone has gone dead."""
        if self._microphone is None:
            return
        level, now = peak(audio), time.monotonic()
        if level > SILENCE:
            self._warn_of_silence_at = now + LATER_SILENCE_SECONDS
        elif now > self._warn_of_silence_at:
            self._warn_of_silence_at = math.inf
            self.warn(
                f'hearing nothing from the microphone "{self._microphone}"; '
                "unmute it, or choose another with --device"
            )
        self._loudest = max(self._loudest, level)
        if now >= self._meter_due and sys.stderr.isatty():
            self._draw_meter()
            self._loudest, self._meter_due = 0.0, now + METER_SECONDS

    def finish(self) -> None:
        with self._lock:
            self._meter_due = math.inf
            self._erase_meter()
        self._end_run()

    def _end_run(self) -> None:
        run, self._run = self._run, None
        if run:
            self._result({"phoneme": run[0]}, *run[1:])

    def _result(self, what: dict[str, Any], start: float, end: float, **more: float) -> None:
        if self._as_json:
            record = {**self._source, **what, "start": round(start, 3), "end": round(end, 3)}
            self._write(sys.stdout, json.dumps(record | more, ensure_ascii=False))
        else:
            label = what.get("word") or what.get("text") or f"  /{what['phoneme']}/"
            details = "".join(f"  {key} {value:.2f}" for key, value in more.items())
            if "intent" in what:
                details += f"  {what['intent']} {json.dumps(what['slots'], ensure_ascii=False)}"
            self.line(f"{label:12} {start:6.2f} to {end:.2f} s{details}")

    def _draw_meter(self) -> None:
        decibels = max(20 * math.log10(self._loudest or SILENCE), METER_FLOOR_DB)
        bar = "#" * round(METER_CELLS * (1 - decibels / METER_FLOOR_DB))
        with self._lock:
            sys.stderr.write(f"{_ERASE_LINE}[{bar:{METER_CELLS}}] {decibels:3.0f} dB")
            sys.stderr.flush()
            self._meter_shown = True

    def _erase_meter(self) -> None:
        if self._meter_shown:
            print(_ERASE_LINE, end="", file=sys.stderr, flush=True)
            self._meter_shown = False

    def _write(self, stream: TextIO, text: str) -> None:
        with self._lock:
            self._erase_meter()
            print(text, file=stream, flush=True)
