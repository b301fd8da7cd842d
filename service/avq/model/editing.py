"""Changing a model file safely: never the installed one, and one writer at a time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from avq.errors import OptionError
from avq.model.file import shipped_model_path


def check_destination(path: Path) -> None:
    """Refuse a path that a model cannot be saved to, before any work is spent on the model."""
    target = Path(os.path.realpath(path))
    if target == shipped_model_path().resolve():
        raise OptionError(
            f"{path} is the installed model, which is never changed: name a new file. "
            "`avq enroll --copy-shipped` starts one with the shipped words"
        )
    if target.is_dir():
        raise OptionError(f"{path} is a folder: name a file, such as {path / 'words.npz'}")
    if not target.parent.is_dir():
        raise OptionError(f"cannot write {path}: the folder {target.parent} does not exist")
    if not os.access(target.parent, os.W_OK):
        raise OptionError(f"cannot write {path}: no permission to write in {target.parent}")


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Hold off other writers from loading to saving, so that neither's change is lost."""
    # Saving replaces the file, so the lock is a file of its own.
    target = path.resolve()
    lock = target.with_name(f".{target.name}.lock")
    with FileLock(lock):
        try:
            yield
        finally:
            # A waiting writer notices, and makes another. On Windows the library removes it.
            with suppress(OSError):
                lock.unlink()
