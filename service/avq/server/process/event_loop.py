"""The event loop that the server runs on, and waiting on it for signals and pipes."""

import asyncio
import contextlib
import os
import signal
import socket
from collections.abc import Callable, Coroutine
from typing import Any, TypeVarTuple

import uvloop

from avq.scheduling import stop_threads_preempting

_WAKE_UPS = 4096  # More than a socket holds.

Arguments = TypeVarTuple("Arguments")


def run(main: Coroutine[None, None, None]) -> None:
    stop_threads_preempting()
    with asyncio.Runner(loop_factory=_Loop) as runner:
        runner.run(main)


class _Loop(uvloop.Loop):
    """uvloop, which takes a seventh off gRPC's cost for each message, with one fix for gRPC.

    gRPC wakes the loop with a byte on a socket for each event. A turn handles all the events but
    reads one byte. Under load the socket fills, and from then on a turn brings a single event:
    with a file being heard in each turn, live streams would starve. So we read the other bytes.
    """

    drains_grpc = False

    def add_reader(self, fd: Any, callback: Callable[[*Arguments], Any], *args: *Arguments) -> None:
        def read_spare_bytes_first() -> None:
            with contextlib.suppress(BlockingIOError):
                if spare := len(fd.recv(_WAKE_UPS, socket.MSG_PEEK)) - 1:
                    fd.recv(spare)
            callback(*args)

        # The name is private to gRPC. pyproject.toml caps its version, and a test checks the name.
        if "PollerCompletionQueue" in repr(callback):
            self.drains_grpc = True
            super().add_reader(fd, read_spare_bytes_first)
        else:
            super().add_reader(fd, callback, *args)


def on_signals(*numbers: signal.Signals) -> asyncio.Event:
    """An event that any of these signals sets."""
    event = asyncio.Event()
    for number in numbers:
        asyncio.get_running_loop().add_signal_handler(number, event.set)
    return event


async def run_until(stop: asyncio.Event, work: Coroutine[None, None, None]) -> None:
    """Run endless work until the event is set, or until it raises."""
    tasks = [asyncio.create_task(stop.wait()), asyncio.create_task(work)]
    done, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in pending:
        task.cancel()
    for task in done:
        task.result()


async def readable(descriptor: int) -> None:
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)
        os.set_blocking(descriptor, True)  # uvloop changed that.
