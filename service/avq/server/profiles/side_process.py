"""A process for long computations, such as enrolment.

In a thread they would hold the GIL, and every live stream would wait for it.
"""

import asyncio
import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from avq.server.errors import UnavailableError

_IDLE_SECONDS = 60.0
_NICENESS = 10

Result = TypeVar("Result")


class SideProcess:
    """It starts on first use, and ends when idle: it takes as much memory as a worker."""

    def __init__(self) -> None:
        self._pool: ProcessPoolExecutor | None = None
        self._pid = 0
        self._idle_timer: asyncio.TimerHandle | None = None
        self._turn = asyncio.Lock()
        self._queues: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def run(self, owner: str, function: Callable[..., Result], *arguments: Any) -> Result:
        """Run one job at a time. Owners take turns, and a job stops if its call is cancelled."""
        # Only an owner's first job waits for the turn, so its others cannot crowd the queue.
        async with self._queues.setdefault(owner, asyncio.Lock()), self._turn:
            loop = asyncio.get_running_loop()
            if self._idle_timer:
                self._idle_timer.cancel()
            try:
                if self._pool is None:
                    context = multiprocessing.get_context("spawn")
                    self._pool = ProcessPoolExecutor(1, context, _set_up_process)
                    self._pid = await loop.run_in_executor(self._pool, os.getpid)
                return await loop.run_in_executor(self._pool, function, *arguments)
            except BrokenProcessPool:
                self._end()
                raise UnavailableError("the process that was doing this died; try again") from None
            except asyncio.CancelledError:
                if self._pid:  # A store takes a write whole or not at all, so this harms none.
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(self._pid, signal.SIGKILL)
                self._end()
                raise
            finally:
                self._idle_timer = loop.call_later(_IDLE_SECONDS, self._end)

    def _end(self) -> None:
        if self._pool:
            self._pool.shutdown(wait=False)
        self._pool, self._pid = None, 0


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
