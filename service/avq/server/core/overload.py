"""Tells when a worker has no time for another stream.

CPU use cannot tell, because batches shrink until they fill whatever time there is. The length of
the event loop's turns can: it is what every chunk waits, and it climbs steeply near capacity. So
a probe makes the same trip as a chunk. The median of recent trips ignores a passing burst.
"""

import asyncio
import statistics
from collections import deque
from collections.abc import Sized
from time import monotonic

from avq.server.core.metrics import Gauge

OVERLOAD_DELAY_SECONDS = 0.015
OVERLOAD_STREAMS = 50  # With fewer, delays come from the machine, and refusing would not help.
_PROBE_SECONDS = 0.02
_RESTING_SECONDS = 0.1
_PROBES = 11
_TURNS_PER_CHUNK = 3  # One to be read, one to be stepped, and one for its events to be sent.


class OverloadDetector:
    def __init__(self, gauge: Gauge) -> None:
        self.overloaded = False
        self._gauge = gauge

    async def run(self, sessions: Sized) -> None:
        while True:
            await asyncio.sleep(_RESTING_SECONDS)
            delays = deque([0.0] * _PROBES, maxlen=_PROBES)
            while len(sessions) >= OVERLOAD_STREAMS:
                delays.append(await _probe())
                self._set(statistics.median(delays) > OVERLOAD_DELAY_SECONDS)
            self._set(False)

    def _set(self, overloaded: bool) -> None:
        self.overloaded = overloaded
        self._gauge.set(overloaded)


async def _probe() -> float:
    """How long a chunk would wait that arrived a moment from now."""
    due = monotonic() + _PROBE_SECONDS
    await asyncio.sleep(_PROBE_SECONDS)
    for _ in range(_TURNS_PER_CHUNK):
        await asyncio.sleep(0)
    return monotonic() - due
