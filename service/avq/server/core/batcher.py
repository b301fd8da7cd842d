"""Steps all streams that have audio waiting together, and never waits to fill a batch.

Each turn of the event loop delivers the messages that have arrived, and one step then takes them
all. So a lone stream is answered at once, and the busier the server, the larger and the cheaper
the batches. A stream has one chunk waiting at most: its caller is held back until that is done.

Files, and audio that comes faster than real time, wait in a second queue. A turn takes only
about half a millisecond's work from it, so that is all that it can add to a live stream's wait.
"""

import asyncio
from collections import deque
from collections.abc import Iterable
from time import monotonic
from typing import TypeAlias

from avq.arrays import Floats
from avq.recognition.events import Event
from avq.recognition.recognizer import Recognizer
from avq.recognition.stream import Stream

_BULK_SECONDS_PER_TURN = 0.0005

_Waiting: TypeAlias = tuple[Stream, Floats, "asyncio.Future[list[Event]]"]


class Batcher:
    """The queues of one recogniser, on the running event loop."""

    def __init__(self, recognizer: Recognizer) -> None:
        self.recognizer = recognizer
        self._loop = asyncio.get_running_loop()
        self._live: list[_Waiting] = []
        self._bulk: deque[_Waiting] = deque()

    def step_live(self, stream: Stream, samples: Floats) -> "asyncio.Future[list[Event]]":
        if not self._live:
            self._loop.call_soon(self._take_live)
        events = self._loop.create_future()
        self._live.append((stream, samples, events))
        return events

    def step_bulk(self, stream: Stream, samples: Floats) -> "asyncio.Future[list[Event]]":
        if not self._bulk:
            self._loop.call_soon(self._take_bulk)
        events = self._loop.create_future()
        self._bulk.append((stream, samples, events))
        return events

    def _take_live(self) -> None:
        batch, self._live = self._live, []
        self._step(batch)

    def _take_bulk(self) -> None:
        deadline = monotonic() + _BULK_SECONDS_PER_TURN
        while self._bulk:
            self._step([self._bulk.popleft()])
            if self._bulk and monotonic() > deadline:
                self._loop.call_soon(self._take_bulk)
                return

    def _step(self, batch: Iterable[_Waiting]) -> None:
        # A cancelled call's stream may be closed already.
        wanted = [waiting for waiting in batch if not waiting[2].cancelled()]
        if not wanted:
            return
        streams, chunks, futures = zip(*wanted, strict=True)
        try:
            results = self.recognizer.step(streams, chunks)
        except Exception as error:  # A fault of ours. Without an answer these calls would hang.
            for future in futures:
                future.set_exception(error)
        else:
            for future, events in zip(futures, results, strict=True):
                future.set_result(events)
