"""Something that a worker has a fixed amount of, and that no one owner may use up.

An owner may hold `QUOTA_RATIO` times what it leaves free. So one busy owner gets 80%, several
share nearly all, and there is room for a newcomer however many owners the server has. It is the
dynamic threshold by which switches share their buffers.
"""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from avq.errors import LimitError
from avq.server.core.call import Call

QUOTA_RATIO = 4


class Budget:
    def __init__(self, limit: int, what: str, advice: str = "try again later") -> None:
        self.used = 0
        self.waiting = 0  # Calls in `room_for`.
        self._limit, self._what, self._advice = limit, what, advice
        self._held: Counter[str] = Counter()
        self._freed = asyncio.Event()

    @contextmanager
    def spend(self, call: Call, amount: int = 1) -> Iterator[None]:
        """Hold the amount until the block ends, or refuse at once."""
        if refusal := self._refusal(call, amount):
            raise LimitError(refusal)
        self.used += amount
        self._held[call.owner] += amount
        try:
            yield
        finally:
            self.used -= amount
            self._held[call.owner] -= amount
            if not self._held[call.owner]:
                del self._held[call.owner]
            self._freed.set()

    async def room_for(self, call: Call, amount: int) -> None:
        """Wait until `spend` would succeed."""
        self.waiting += 1
        try:
            while self._refusal(call, amount):
                self._freed.clear()
                await self._freed.wait()
        finally:
            self.waiting -= 1

    def _refusal(self, call: Call, amount: int) -> str | None:
        free, held = self._limit - self.used - amount, self._held[call.owner]
        if free < 0:
            return f"the server is at its limit of {self._what}: {self._advice}"
        if call.has_quota and held and held + amount > QUOTA_RATIO * free:
            return f"this owner is at its quota of the {self._what}: {self._advice}"
        return None
