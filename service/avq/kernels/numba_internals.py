"""Every use of numba's private interfaces. pyproject.toml caps its version for their sake.

numba's own cache falls short three ways: it raises at import where neither the install nor the
home folder is writable, it misses edits to a function that a kernel calls in another file, and
it sets up the whole compiler before it loads finished code.
"""
# mypy: allow-untyped-calls

import contextlib
import functools
import hashlib
import inspect
import os
import stat
import sys
import tempfile
from pathlib import Path
from typing import Any

from numba.core import caching
from numba.core.runtime.nrt import rtsys

NO_REFERENCE_COUNTS: dict[str, Any] = {"_nrt": False}


def attach_cache(dispatcher: Any) -> None:
    with contextlib.suppress(RuntimeError):  # Nowhere to write: each process compiles for itself.
        dispatcher._cache = _Cache(dispatcher.py_func)


class _TemporaryLocator(caching.UserWideCacheLocator):
    """A folder of this user's among the temporary files, for a service with no home."""

    def __init__(self, function: Any, file: str) -> None:
        super().__init__(function, file)
        self._subfolder = self.get_suitable_cache_subpath(file)

    def get_cache_path(self) -> str:
        root = Path(tempfile.gettempdir(), f"avq-kernels-{os.getuid()}")
        root.mkdir(mode=0o700, exist_ok=True)
        status = root.lstat()
        # The cache holds code, so nobody else may be able to write it.
        if status.st_uid != os.getuid() or stat.S_IMODE(status.st_mode) != 0o700:
            raise PermissionError(f"{root} is not private")
        return str(root / self._subfolder)


class _Storage(caching.CompileResultCacheImpl):
    _locator_classes = [*caching.CacheImpl._locator_classes, _TemporaryLocator]  # noqa: RUF012


class _Cache(caching.FunctionCache):
    _impl_class = _Storage

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _source_stamp(function.__module__)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)


@functools.cache
def _source_stamp(name: str) -> bytes:
    """Hash a module's source with that of every module of avq that it draws on."""
    module = sys.modules[name]
    used = {
        value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None) or ""
        for value in vars(module).values()
    }
    digest = hashlib.sha256(Path(inspect.getfile(module)).read_bytes())
    for other in sorted(used - {name}):
        if other.startswith("avq."):
            digest.update(_source_stamp(other))
    return digest.digest()
