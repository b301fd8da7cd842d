"""An .npz archive of a JSON manifest and arrays, read with no trust in what it declares."""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from tokenize import TokenError
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from avq.arrays import Floats
from avq.errors import LimitError, ModelError

MAX_BYTES = 256 * 2**20  # Of the file, and of its arrays once unpacked.
MAX_MANIFEST_BYTES = 16 * 2**20
MAX_MAGNITUDE = 1e6
_MANIFEST = "manifest"
_BYTE = 127

Value = TypeVar("Value")


def pack(manifest: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> bytes:
    """Return the archive's bytes, which are the same for the same contents."""
    text = np.frombuffer(json.dumps(manifest).encode(), np.uint8)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in {_MANIFEST: text, **dict(_compact(arrays))}.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                np.lib.format.write_array(
                    member, np.ascontiguousarray(array), (1, 0), allow_pickle=False
                )
    if buffer.tell() > MAX_BYTES:
        raise LimitError(f"a model may take at most {MAX_BYTES >> 20} MiB: use fewer words")
    return buffer.getvalue()


def in_eight_bits(array: Floats) -> Floats:
    """Round each row to whole multiples of a step of its own, which `pack` stores as bytes."""
    steps = _steps(array).astype(np.float16).astype(np.float32)
    rounded: Floats = np.rint(array / steps).clip(-_BYTE, _BYTE).astype(np.int8) * steps
    return rounded


def _steps(array: Floats) -> Floats:
    steps: Floats = (np.abs(array).max(-1, keepdims=True, initial=0) / _BYTE).clip(2.0**-14)
    return steps


def _compact(arrays: Mapping[str, NDArray[Any]]) -> Iterator[tuple[str, NDArray[Any]]]:
    """Store floats in 8 bits where that loses nothing, as in the shipped networks."""
    for name, array in arrays.items():
        if array.dtype == np.float32 and array.ndim > 1 and array.size:
            steps = _steps(array)
            whole = np.rint(array / steps).astype(np.int8)
            if (whole * steps).tobytes() == array.tobytes():  # Identities tell -0 from 0.
                yield f"{name}_steps", steps
                array = whole
        yield name, array


def typed(value: object, kind: type[Value]) -> Value:
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}")
    return value


def number(value: object) -> float:
    if not abs(checked := typed(value, float)) <= MAX_MAGNITUDE:
        raise ValueError("expected a finite number")
    return checked


def names(values: object) -> tuple[str, ...]:
    # Encoding refuses the lone surrogates that JSON can hold and no output could.
    return tuple(typed(value, str).encode().decode() for value in typed(values, list))


class Archive:
    """Reads members on demand, so that a file is refused before it costs memory."""

    # What zipfile, NumPy's header parser, json and our own readers raise on damaged bytes.
    DAMAGE = (
        zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, OverflowError,
        SyntaxError, TokenError, ValueError, LookupError, TypeError,
    )  # fmt: skip

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._supplied: dict[str, NDArray[Any]] = {}
        # The other methods unpack without regard to the size that a member declares.
        if {member.compress_type for member in archive.infolist()} - {
            zipfile.ZIP_STORED,
            zipfile.ZIP_DEFLATED,
        }:
            raise ModelError("it is packed by a method other than deflate: restore the original")
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise ModelError(f"it unpacks to more than the {MAX_BYTES >> 20} MiB that a model may")
        if f"{_MANIFEST}.npy" not in archive.namelist():
            raise ModelError("it is an archive, but not an avq model")

    def manifest(self) -> Any:
        return json.loads(self._read(_MANIFEST, "u", MAX_MANIFEST_BYTES).tobytes())

    def floats(self, name: str) -> Floats:
        with np.errstate(all="ignore"):
            array = np.array(self._numbers(name), np.float32, order="C")
        if not -MAX_MAGNITUDE <= array.min(initial=0) <= array.max(initial=0) <= MAX_MAGNITUDE:
            raise ModelError(f"its {name} holds numbers that are huge or not finite")
        return array

    def integers(self, name: str, dtype: DTypeLike) -> NDArray[Any]:
        return self._read(name, np.dtype(dtype).kind, MAX_BYTES).astype(dtype, "C", "equiv")

    def supply(self, name: str, array: NDArray[Any]) -> None:
        """Stand in for a member that an earlier format lacks."""
        self._supplied[name] = array

    def _numbers(self, name: str) -> NDArray[Any]:
        if f"{name}_steps.npy" not in self._archive.namelist():
            return self._read(name, "f", MAX_BYTES)
        whole, steps = (
            self._read(name, "i", MAX_BYTES // 4),
            self._read(f"{name}_steps", "f", MAX_BYTES),
        )
        return np.asarray(whole * steps.reshape(*whole.shape[:-1], 1))

    def _read(self, name: str, kind: str, limit: int) -> NDArray[Any]:
        if name in self._supplied:
            return self._supplied[name]
        info = self._archive.getinfo(f"{name}.npy")
        with self._archive.open(info) as member:
            np.lib.format.read_magic(member)
            shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(member)
            size = math.prod(shape) * dtype.itemsize
            if dtype.kind != kind or size > limit or size != info.file_size - member.tell():
                raise ModelError(f"its {name} is not of the type or size that it should be")
            return np.frombuffer(member.read(size), dtype).reshape(
                shape, order="F" if fortran_order else "C"
            )
