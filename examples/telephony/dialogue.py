"""A telephone menu of two turns, whichever platform carries the call.

The platform asks: "Do you have an account? Answer after the beep. If you do, say its number after
the next beep."
"""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

from avq_client import AsyncClient, AudioFormat, Options, Sentence, slots_of

GRAMMARS = Path(__file__).parents[1] / "grammars"
YES_OR_NO = (GRAMMARS / "yes-no.yaml").read_text(encoding="utf-8")
NUMBER = (GRAMMARS / "digits.yaml").read_text(encoding="utf-8")
TRIES = 2
NO_INPUT_SECONDS = 6.0
PAUSE_SECONDS = 1.5  # People pause between groups of digits.


@dataclass
class Line:
    """One call. The platform's side puts the caller's audio in `audio`."""

    id: str
    format: AudioFormat
    beep: Callable[[], Awaitable[None]]
    audio: asyncio.Queue[bytes] = field(default_factory=asyncio.Queue)

    async def chunks(self) -> AsyncIterator[bytes]:
        while True:
            yield await self.audio.get()


async def take_call(client: AsyncClient, line: Line, receive: Awaitable[None]) -> None:
    """Run the menu until it is done, or until `receive` ends because the caller has hung up."""
    tasks = [asyncio.create_task(menu(client, line)), asyncio.ensure_future(receive)]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


async def menu(client: AsyncClient, line: Line) -> None:
    answer = await ask(client, line, YES_OR_NO)
    number = await ask(client, line, NUMBER) if answer and answer.intent == "Yes" else None
    # A real service would look the account up here, and route the call.
    outcome = {
        "call": line.id,
        "answer": answer.intent if answer else None,
        "account": slots_of(number)["number"] if number else None,
    }
    print(json.dumps(outcome), flush=True)


async def ask(client: AsyncClient, line: Line, grammar: str) -> Sentence | None:
    options = Options(
        grammar=grammar,
        single_word=True,
        no_input_timeout=NO_INPUT_SECONDS,
        end_of_speech_timeout=PAUSE_SECONDS,
    )
    for _ in range(TRIES):
        while not line.audio.empty():  # What came before the beep is no answer.
            line.audio.get_nowait()
        await line.beep()
        events = [event async for event in client.recognize(line.chunks(), line.format, options)]
        if sentences := [event for event in events if isinstance(event, Sentence)]:
            return sentences[0]
    return None
