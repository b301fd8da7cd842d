"""Checks streams' formats in a thread, and only as many as cost the worker little."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from time import monotonic, thread_time
from weakref import WeakSet

from avq.arrays import Floats, Hertz
from avq.model.model import Model
from avq.recognition.misdeclared import Excerpt, FormatCheck, FormatWarning

MAX_COLLECTING = 32  # Excerpts, of 384 KB at most.
_MAX_WAITING = 4
_CORE_SHARE = 0.02
_BURST_SECONDS = 1.0  # Of CPU time. A check of speech takes about 1 ms, and one of noise 20.


class FormatChecker:
    """A wrong format is wrong on every call, so a busy worker may pass most calls over."""

    def __init__(self, model: Model) -> None:
        self._check = FormatCheck(model)
        self._thread = ThreadPoolExecutor(1, "formats")
        self._collecting: WeakSet[Excerpt] = WeakSet()
        self._waiting: set[asyncio.Future[FormatWarning | None]] = set()
        self._spent_until = 0.0  # When the time that checks have used will have been earned.

    def excerpt(self, rate: Hertz) -> Excerpt:
        """For a new stream. It collects nothing if too many others do."""
        self._collecting = WeakSet(other for other in self._collecting if other.collecting)
        excerpt = Excerpt(rate)
        excerpt.collecting = len(self._collecting) < MAX_COLLECTING
        self._collecting.add(excerpt)
        return excerpt

    def start(self, samples: Floats, rate: Hertz) -> "asyncio.Future[FormatWarning | None] | None":
        in_debt = self._spent_until - monotonic() > _BURST_SECONDS / _CORE_SHARE
        if in_debt or len(self._waiting) >= _MAX_WAITING:
            return None
        check = asyncio.get_running_loop().run_in_executor(self._thread, self._run, samples, rate)
        self._waiting.add(check)
        check.add_done_callback(self._waiting.discard)
        return check

    def _run(self, samples: Floats, rate: Hertz) -> FormatWarning | None:
        began = thread_time()
        warning = self._check.warning(samples, rate)
        cost = (thread_time() - began) / _CORE_SHARE
        self._spent_until = max(self._spent_until, monotonic()) + cost
        return warning
