"""A process for long computations, such as enrolment.

In a thread they would hold the GIL, and every live stream would wait for it.
"""

import asyncio
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from avq.server.errors import UnavailableError

_IDLE_SECONDS = 60.0
_NICENESS = 10

Result = TypeVar("Result")


class SideProcess:
    """It starts on first use, and ends when idle: it takes as much memory as a worker."""

    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None
        self._jobs = 0
        self._idle_timer: asyncio.TimerHandle | None = None

    async def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        loop = asyncio.get_running_loop()
        if self._idle_timer:
            self._idle_timer.cancel()
        if self._pool is None:
            self._pool = ProcessPoolExecutor(
                1, multiprocessing.get_context("spawn"), _set_up_process
            )
        pool = self._pool
        self._jobs += 1
        try:
            return await loop.run_in_executor(pool, function, *arguments)
        except BrokenProcessPool:
            if self._pool is pool:
                self._end()
            raise UnavailableError("the process that was doing this died; try again") from None
        finally:
            self._jobs -= 1
            if not self._jobs:
                self._idle_timer = loop.call_later(_IDLE_SECONDS, self._end)

    def _end(self) -> None:
        if self._pool:
            self._pool.shutdown(wait=False)
        self._pool = None


def _set_up_process() -> None:
    """Yield the core to live streams, leave the signals to the worker, and end when it does."""
    os.nice(_NICENESS)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
