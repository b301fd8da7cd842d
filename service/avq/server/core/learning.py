"""Brings profiles to streams, and streams' learning back to the store, off the event loop."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from avq.adaptation.profile import Learning, Profile
from avq.errors import AvqError
from avq.model.model import Model
from avq.recognition.options import Options
from avq.recognition.stream import Stream
from avq.server.core.metrics import Metrics
from avq.server.errors import UnavailableError, status_name
from avq.server.profiles import operations
from avq.server.profiles.side_process import SideProcess
from avq.server.profiles.stores import open_store

SAVE_SECONDS = 8.0  # A kill loses this much learning at most, and the time that a save takes.
SAVE_ATTEMPTS = 8  # For a stream that has ended while the store cannot be reached.
_STORE_THREADS = 4

Result = TypeVar("Result")

log = logging.getLogger(__name__)


class Profiles:
    """A worker's way to the profile store."""

    def __init__(self, url: str | None, metrics: Metrics) -> None:
        self.store = open_store(url)
        self.side_process = SideProcess()
        self._metrics = metrics
        self._threads = ThreadPoolExecutor(_STORE_THREADS, "profiles")
        self._savers: set[asyncio.Task[None]] = set()

    @property
    def saving(self) -> bool:
        return bool(self._savers)

    async def run(self, operation: Callable[..., Result], *arguments: Any) -> Result:
        """Run one of the quick `operations`, given its arguments after the store."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, operation, self.store, *arguments)

    async def load(self, model: Model, owner: str, name: str, options: Options) -> Profile:
        """Return the profile for a stream with these options."""
        words = [*(options.words or ()), *filter(None, [options.wake])]
        return await self.run(operations.load, model, owner, name, options.adapt, words)

    async def close(self) -> None:
        await asyncio.to_thread(self.store.close)

    @contextlib.asynccontextmanager
    async def keeping(
        self, stream: Stream, model: Model, owner: str, name: str
    ) -> AsyncIterator[None]:
        """Count what the stream learns and, if it has a profile's name, save that as it goes.

        The block ends after the last save, so the caller's next stream starts from it.
        """
        ended, settled = asyncio.Event(), asyncio.Event()
        key = (model, owner, name) if name else None
        saver = asyncio.create_task(self._keep(stream, key, ended, settled))
        self._savers.add(saver)
        saver.add_done_callback(self._savers.discard)
        saver.add_done_callback(lambda _: settled.set())
        try:
            yield
        finally:
            ended.set()
            await settled.wait()

    async def _keep(
        self,
        stream: Stream,
        key: tuple[Model, str, str] | None,
        ended: asyncio.Event,
        settled: asyncio.Event,
    ) -> None:
        unsaved: Learning | None = None
        last = False
        while not last:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(ended.wait(), SAVE_SECONDS)
            last = ended.is_set()
            if learning := stream.take_learning():
                self._metrics.adaptation_updates.add(learning.updates)
                self._metrics.profile_drift.observe(learning.drift)
                unsaved = unsaved + learning if unsaved else learning
            if key is None or (unsaved and await self._save(key, unsaved)):
                unsaved = None
        settled.set()

        for _ in range(SAVE_ATTEMPTS - 1):
            if key is None or unsaved is None:
                return
            await asyncio.sleep(SAVE_SECONDS)
            if await self._save(key, unsaved):
                return
        log.error("gave up saving a stream's learning")

    async def _save(self, key: tuple[Model, str, str], learning: Learning) -> bool:
        """Return False if the save should be tried again."""
        try:
            await self.run(operations.merge, *key, learning)
        except Exception as error:
            self._metrics.profile_saves.add("failed")
            fault = None if isinstance(error, AvqError) else error
            log.warning("could not save a profile: %s", status_name(error), exc_info=fault)
            return not isinstance(error, UnavailableError)
        self._metrics.profile_saves.add("ok")
        return True
