"""What every call passes through: who makes it, whether there is room, and the record of it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager
from time import monotonic

from avq.errors import AvqError, LimitError
from avq.server.core.access import Tokens
from avq.server.core.budget import Budget
from avq.server.core.call import Call
from avq.server.core.metrics import Metrics
from avq.server.core.settings import Settings
from avq.server.errors import IdleError, status_name

MAX_UPLOAD_BYTES = 64 * 2**20  # A request that carries files.
MAX_REQUESTS = 256  # Calls in progress on a worker, besides its admitted live streams.
UPLOAD_MEMORY = 2**30
SLOW_UPLOAD_SECONDS = 30.0
_COPIES = 4  # A request is in memory in pieces, joined, parsed, and as it is read.

log = logging.getLogger(__name__)
access_log = logging.getLogger("avq.access")


class Admission:
    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self.tokens: Tokens | None = None
        self._settings = settings
        self._metrics = metrics
        most = settings.max_streams + MAX_REQUESTS  # The engine has the last word on streams.
        self._streams = Budget(most, f"{most} streams, with those that are still opening")
        self._requests = Budget(MAX_REQUESTS, f"{MAX_REQUESTS} calls in progress")
        self._memory = Budget(UPLOAD_MEMORY, f"{UPLOAD_MEMORY >> 20} MiB for uploads")

    @contextmanager
    def call(self, method: str) -> Iterator[Call]:
        """Record how a call ends. An error's message is for the caller alone: it may name words."""
        call, began, status = Call(method, self._metrics.usage("")), monotonic(), "CANCELLED"
        try:
            yield call
            status = "OK"
        except Exception as error:
            status = status_name(error)
            self.count_error(error)
            if isinstance(error, LimitError):
                call.usage.refusals.add()
            raise
        finally:
            call.usage.calls.add()
            if self._settings.access_log:
                _log_access(call, status, monotonic() - began)

    def identify(self, call: Call, authorization: str, certificate_names: Sequence[bytes]) -> None:
        """Set the call's owner, or refuse it."""
        if self.tokens:
            call.owner, call.has_quota = self.tokens.owner(authorization), self.tokens.many_owners
            call.usage = self._metrics.usage(call.owner)
        elif certificate_names:
            # The colon, which no token's owner has, keeps the two kinds of name apart.
            names = b",".join(sorted(certificate_names)).decode(errors="replace")
            call.owner, call.has_quota = f"certificate:{names}", True

    def place(self, call: Call, *, streaming: bool) -> AbstractContextManager[None]:
        """Count the call among those in progress, or refuse it."""
        return (self._streams if streaming else self._requests).spend(call)

    @asynccontextmanager
    async def upload(
        self, call: Call, receive: Callable[[], Awaitable[bytes]]
    ) -> AsyncIterator[list[bytes]]:
        """Receive a request once there is memory for it, and hold that until the block ends.

        Its size is known only when it has come, so it waits for room for the largest. It comes in
        a list, from which the caller pops it, so that nothing else keeps it alive.
        """
        largest = _COPIES * MAX_UPLOAD_BYTES
        try:
            async with asyncio.timeout(self._settings.idle_seconds):
                await self._memory.room_for(call, largest)
        except TimeoutError:
            raise LimitError("the server holds too many large requests: try again later") from None
        with self._memory.spend(call, largest):
            received = [await self._unless_in_the_way(receive())]
        with self._memory.spend(call, _COPIES * len(received[0])):
            yield received

    def count_error(self, error: Exception) -> None:
        code = status_name(error)
        self._metrics.errors.add(code)
        if isinstance(error, AvqError):
            log.debug("a call ended with %s", code, extra={"code": code})
        else:
            log.error("a call failed unexpectedly", exc_info=error, extra={"code": code})

    async def _unless_in_the_way(self, receiving: Awaitable[bytes]) -> bytes:
        arrival = asyncio.ensure_future(receiving)
        try:
            while not (await asyncio.wait([arrival], timeout=SLOW_UPLOAD_SECONDS))[0]:
                if self._memory.waiting:
                    raise IdleError(
                        f"the request took over {SLOW_UPLOAD_SECONDS:g} s to come, while others"
                        " waited: send a smaller file, or stream it"
                    )
            return arrival.result()
        finally:
            arrival.cancel()


def _log_access(call: Call, status: str, seconds: float) -> None:
    fields = {
        "id": call.id,
        "owner": call.owner,
        "method": call.method,
        "status": status,
        "audio_seconds": round(call.audio_seconds, 3),
        "seconds": round(seconds, 3),
    }
    line = " ".join(f"{name}={value!r}" for name, value in fields.items())
    access_log.info("call %s", line, extra=fields)
