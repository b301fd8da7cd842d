"""How an asyncio call really ended."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar, cast

import grpc

_STATUS_SECONDS = 0.2  # To wait for the server's status, after one that may be a failed write's.

Reply = TypeVar("Reply")


class Statuses:
    """Watches the statuses that a call is given.

    If the server ends a call during a write, grpc.aio gives it a second status, INTERNAL, just
    before or after the server's own. It keeps only the later one, but reports each as it is set.
    """

    def __init__(self, call: grpc.aio.Call) -> None:
        self._known = asyncio.Event()
        self._from_server: grpc.aio.AioRpcError | None = None
        call.add_done_callback(self._note)

    async def failure(self, last: grpc.aio.AioRpcError) -> grpc.aio.AioRpcError | None:
        """Given the error that the call raised, return the server's own. None if it said OK."""
        if last.code() == grpc.StatusCode.INTERNAL:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._known.wait(), _STATUS_SECONDS)
            last = self._from_server or last
        return None if last.code() == grpc.StatusCode.OK else last

    def _note(self, call: Any) -> None:
        if (code := _result(call.code())) != grpc.StatusCode.INTERNAL and not self._known.is_set():
            empty = grpc.aio.Metadata()
            self._from_server = grpc.aio.AioRpcError(code, empty, empty, _result(call.details()))
            self._known.set()


def _result(ready: Coroutine[Any, Any, Reply]) -> Reply:
    """Run a coroutine that has nothing to wait for. A task would run it too late."""
    try:
        ready.send(None)
    except StopIteration as end:
        return cast(Reply, end.value)
    raise RuntimeError("the call has no status yet")
