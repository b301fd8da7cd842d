"""Keeps several worker processes behind one port, and replaces any that dies."""

import asyncio
import contextlib
import gc
import logging
import multiprocessing
import os
import signal
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from avq.errors import AvqError
from avq.server.core.access import Certificates
from avq.server.core.metrics import Metrics, Row
from avq.server.core.settings import Settings
from avq.server.process import event_loop
from avq.server.process.assets import Assets
from avq.server.process.logs import configure_logging

_RESTART_SECONDS = 1.0  # Between attempts, when a replacement fails to start too.
_STOP_SECONDS = 15.0  # A worker that takes longer is stuck.

log = logging.getLogger(__name__)


class Supervisor:
    """Used like one `Worker`."""

    def __init__(
        self,
        settings: Settings,
        certificates: Certificates | None,
        assets: Assets,
        metrics: Metrics,
        workers: Sequence[Metrics],
    ) -> None:
        self._assets = assets
        self._metrics = metrics
        # One worker serves Home Assistant: a command must reach the one that heard its wake word.
        others = replace(settings, wyoming=None, wake_words=())
        self._children = [
            _Child(others if number else settings, certificates, each)
            for number, each in enumerate(workers)
        ]

    async def use(self, assets: Assets) -> bool:
        self._assets = assets
        return all(await asyncio.gather(*(child.send(assets) for child in self._children)))

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        self._metrics.row.pid = os.getpid()
        keepers = [asyncio.create_task(child.start(self._assets)) for child in self._children]
        try:
            await asyncio.gather(*keepers)
            keepers = [asyncio.create_task(self._keep_alive(child)) for child in self._children]
            yield
        finally:
            for keeper in keepers:
                keeper.cancel()
            await asyncio.gather(*keepers, return_exceptions=True)
            await asyncio.gather(*(child.stop() for child in self._children))

    async def _keep_alive(self, child: "_Child") -> None:
        while True:
            log.error("a worker ended with status %s; starting another", await child.ended())
            self._metrics.worker_restarts.add()
            try:
                await child.start(self._assets)
            except (AvqError, OSError) as error:
                log.error("%s", error)
                await asyncio.sleep(_RESTART_SECONDS)


class _Child:
    """One place for a worker. The pipe carries assets down, and any problem with them up."""

    def __init__(
        self, settings: Settings, certificates: Certificates | None, metrics: Metrics
    ) -> None:
        self._arguments = (settings, certificates, metrics.row)
        self._metrics = metrics
        self._talking = asyncio.Lock()
        self._process: BaseProcess | None = None

    async def start(self, assets: Assets) -> None:
        """Return once the worker serves."""
        async with self._talking:
            context = multiprocessing.get_context("spawn")  # gRPC does not survive a fork.
            self._pipe, far_end = context.Pipe()
            process = context.Process(target=_work, args=(*self._arguments, far_end))
            with far_end:
                process.start()
            self._process = process
            try:
                problem = await self._ask(assets)
            except (EOFError, OSError):
                problem = "a worker ended before it could serve"
            if problem:
                raise AvqError(problem)

    async def send(self, assets: Assets) -> bool:
        """Return whether the worker uses them. If it has died, its replacement will get them."""
        async with self._talking:
            with contextlib.suppress(EOFError, OSError):
                return not await self._ask(assets)
        return True

    async def _ask(self, assets: Assets) -> str | None:
        await asyncio.to_thread(self._pipe.send, assets)
        await event_loop.readable(self._pipe.fileno())
        problem: str | None = self._pipe.recv()
        return problem

    async def ended(self) -> int | None:
        """Wait for the process to end, and give its exit status."""
        if self._process is None:
            return None
        await event_loop.readable(self._process.sentinel)
        self._process.join()
        self._metrics.vacate()
        return self._process.exitcode

    async def stop(self) -> None:
        if self._process is None:
            return
        self._process.terminate()
        try:
            await asyncio.wait_for(self.ended(), _STOP_SECONDS)
        except TimeoutError:
            self._process.kill()


def _work(
    settings: Settings, certificates: Certificates | None, row: Row, pipe: Connection
) -> None:
    # A terminal signals the whole group, and these two are for the supervisor to pass on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    gc.set_threshold(100_000)  # For a quick start, as in a lone worker.
    configure_logging(settings)
    with contextlib.suppress(EOFError, ConnectionError):  # The supervisor died, so we stop too.
        try:
            event_loop.run(_serve(settings, certificates, Metrics(row), pipe))
        except AvqError as error:
            pipe.send(str(error))


async def _serve(
    settings: Settings, certificates: Certificates | None, metrics: Metrics, pipe: Connection
) -> None:
    from avq.server.process.worker import (
        Worker,  # The supervisor itself needs neither gRPC nor kernels.
    )

    worker = Worker(settings, certificates, pipe.recv(), metrics)
    stop = event_loop.on_signals(signal.SIGTERM)

    async def follow_supervisor() -> None:
        pipe.send(None)
        while True:
            await event_loop.readable(pipe.fileno())
            used = await worker.use(await asyncio.to_thread(pipe.recv))
            pipe.send(None if used else "the model does not run")

    async with worker.serving():
        await event_loop.run_until(stop, follow_supervisor())
