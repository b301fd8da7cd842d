"""Results kept in the work folder, so that a stopped run goes on where it was."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

Result = TypeVar("Result")


def write_whole(file: Path, data: bytes) -> None:
    draft = file.with_suffix(".part")
    draft.write_bytes(data)
    draft.replace(file)


def kept(file: Path, compute: Callable[[], Result]) -> Result:
    """Return what the file holds, after computing it if it is not there."""
    if not file.exists():
        write_whole(file, pickle.dumps(compute()))
    result: Result = pickle.loads(file.read_bytes())
    return result
