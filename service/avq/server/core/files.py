"""Hears whole files, which a thread decodes so that live streams do not wait."""

import asyncio
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from avq.arrays import Floats, Seconds
from avq.audio.files import AudioFile, TooLongError
from avq.errors import LimitError
from avq.recognition.options import Options
from avq.server.core.call import Call
from avq.server.core.engine import Engine
from avq.server.core.session import Report, Session

MAX_FILE_SECONDS = 3 * 3600
_STREAMS_FOR_EQUAL_REST = 200


class FileListener:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # One thread, so that a file is closed only after its last read, even if the call has gone.
        self._reader = ThreadPoolExecutor(1, "files")

    async def hear(
        self, call: Call, audio: bytes, options: Options, profile: str, channel: int | None
    ) -> tuple[list[Report], Seconds]:
        """Return what the file held, and how much of it was heard."""
        opened = ExitStack()

        def open_file() -> AudioFile:
            file = AudioFile(audio, channel=channel, max_seconds=MAX_FILE_SECONDS)
            return opened.enter_context(file)

        try:
            file = await asyncio.get_running_loop().run_in_executor(self._reader, open_file)
            async with self._engine.open(
                call, file.rate, options, profile=profile, live=False
            ) as session:
                reports = await self._feed(session, file.blocks())
                seconds = session.stream.seconds
                return reports + await session.finish(), seconds
        except TooLongError:
            raise LimitError(
                f"the file is longer than the limit of {MAX_FILE_SECONDS / 3600:g} hours: "
                "stream it through Recognize, which has none"
            ) from None
        finally:
            self._reader.submit(opened.close)

    async def _feed(self, session: Session, blocks: Iterator[Floats]) -> list[Report]:
        loop = asyncio.get_running_loop()
        reports: list[Report] = []
        while not session.done:
            block, cost = await loop.run_in_executor(self._reader, _decode_block, blocks)
            if block is None:
                break
            # On a single core the reader competes with live streams: the more, the longer it rests.
            await asyncio.sleep(cost * self._engine.live_streams / _STREAMS_FOR_EQUAL_REST)
            reports += await session.feed_samples(block)
        return reports


def _decode_block(blocks: Iterator[Floats]) -> tuple[Floats | None, float]:
    """The next block, if there is one, and the CPU time that it took."""
    began = time.thread_time()
    return next(blocks, None), time.thread_time() - began
