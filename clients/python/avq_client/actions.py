"""Run a program for each command. What was said reaches it only through its environment."""

import json
import os
import re
import subprocess
import sys

from avq_client.messages import Event, slots_of
from avq_client.printer import Printer
from avq_client.v1.recognizer_pb2 import Sentence, Word

_SLOT = "AVQ_SLOT_"


class ActingPrinter(Printer):
    """It waits for each run, which keeps them in order. Commands that go stale are dropped."""

    def __init__(self, as_json: bool, file: str | None, program: str) -> None:
        super().__init__(as_json, file)
        self._program = program

    def show(self, event: Event, offset: float = 0.0) -> None:
        super().show(event, offset)
        if isinstance(event, Sentence) or (isinstance(event, Word) and not event.wake):
            self._run_program(event)

    def _run_program(self, command: Word | Sentence) -> None:
        try:
            # Our stdin may be the audio, and our stdout is for results alone.
            status = subprocess.call(
                [self._program],
                env=_environment(command),
                stdin=subprocess.DEVNULL,
                stdout=sys.stderr,
            )
        except (OSError, ValueError) as error:  # The latter is for a NUL in a slot.
            self.warn(f"could not run {self._program}: {error}")
        else:
            if status:
                self.warn(f"{self._program} ended with status {status}")


def _environment(command: Word | Sentence) -> dict[str, str]:
    """Ours, without the token or any slot that this command did not fill."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name != "AVQ_TOKEN" and not name.startswith(_SLOT)
    }
    if isinstance(command, Word):
        word, text, intent, slots = command.word, command.word, "", {}
    else:
        word, text, intent, slots = "", command.text, command.intent, slots_of(command)
    said = {
        "AVQ_WORD": word,
        "AVQ_TEXT": text,
        "AVQ_INTENT": intent,
        "AVQ_SLOTS": slots,
        "AVQ_CONFIDENCE": round(command.confidence, 4),
        **{_SLOT + re.sub(r"\W", "_", name).upper(): value for name, value in slots.items()},
    }
    return inherited | {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in said.items()
    }
