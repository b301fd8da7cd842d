"""Whisper's weights on this machine. They are not ours to ship, so `avq download` fetches them."""

import hashlib
import os
import zipfile
from functools import cache
from pathlib import Path

import numpy as np

from avq.arrays import Floats
from avq.errors import ModelError
from avq.features.whisper import BLOCKS, Whisper
from avq.model.archive import Archive, pack
from avq.model.file import write_model
from avq.model.model import Model

HUB_NAME, HUB_FILE = "openai/whisper-tiny", "model.safetensors"
SHA256 = "7ebd0e69e78190ffe1438491fa05cc1f5c1aa3a4c4db3bc1723adbb551ea2395"
FOLDER_VARIABLE = "AVQ_DATA"
MISSING = "the second look is off, so more words will be missed: run `avq download` once"
_USED = ("conv", "embed_positions.", *(f"layers.{block}." for block in range(BLOCKS)))
_PREFIX = "model.encoder."


def whisper_path() -> Path:
    data = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")  # noqa: PTH111
    return Path(os.environ.get(FOLDER_VARIABLE) or Path(data, "avq"), "whisper-tiny.npz")


def installed_whisper() -> Whisper | None:
    path = whisper_path()
    return _whisper(path) if os.access(path, os.R_OK) else None


def is_missing(model: Model) -> bool:
    """Whether the model has a second look that cannot run here."""
    return bool(model.second_look) and not installed_whisper()


def install_whisper(source: Path) -> Path:
    """Check a copy of the hub's file, and keep the twelfth of it that the second look uses."""
    from safetensors import safe_open

    with source.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != SHA256:
            raise ModelError(
                f"{source} is not the {HUB_FILE} of {HUB_NAME}: its SHA-256 should be {SHA256}"
            )
    with safe_open(source, "numpy") as tensors:
        stored = (name.removeprefix(_PREFIX) for name in tensors.keys())  # noqa: SIM118
        arrays = {n: tensors.get_tensor(_PREFIX + n) for n in stored if n.startswith(_USED)}
    halves = {
        name: array.astype(np.float16) for name, array in arrays.items()
    }  # As it was trained.
    path = whisper_path()
    path.parent.mkdir(parents=True, exist_ok=True)
    write_model(pack({"arrays": list(halves)}, halves), path)
    return path


def read_whisper(path: Path) -> dict[str, Floats]:
    try:
        with zipfile.ZipFile(path) as file:
            archive = Archive(file)
            return {name: archive.floats(name) for name in archive.manifest()["arrays"]}
    except (*Archive.DAMAGE, ModelError) as error:
        raise ModelError(f"{path} is damaged: run `avq download` again") from error


@cache
def _whisper(path: Path) -> Whisper:
    """One for the whole process, however many models it opens."""
    return Whisper(lambda: read_whisper(path))
