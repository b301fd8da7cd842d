"""A model's .npz file. docs/models.md describes the format."""

import os
import secrets
import shutil
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from avq.arrays import Floats
from avq.audio.resample import check_rate
from avq.errors import AvqError, ModelError
from avq.features.bands import FrontEnd
from avq.features.encoder import PLAIN_NORMALISATION, Encoder, Layer
from avq.features.windows import Normalisation
from avq.model.archive import MAX_BYTES, Archive, names, number, pack, typed
from avq.model.calibration import FORMAT_1_CALIBRATION, Calibration
from avq.model.model import Model, PhonemeCodebook, SecondLook, Spelling
from avq.model.words_file import pack_words, read_words

FORMAT_VERSION = 2
_SPELLING_PARTS = ("frames", "centres", "hidden", "output")
_HEAD_PARTS = ("linear", "hidden", "output")
_SECOND_LOOK_NUMBERS = ("share", "hopeless", "safe", "context")


def shipped_model_path() -> Path:
    installed = Path(__file__).with_name("words.npz")
    # An editable install has no copy in the package.
    checkout = Path(__file__).resolve().parents[3] / "models" / "words.npz"
    return installed if installed.exists() else checkout


def load_model(path: str | os.PathLike[str] | None = None) -> Model:
    """Read a model, by default the shipped one."""
    path = shipped_model_path() if path is None else Path(path)
    try:
        if not path.is_file():
            raise ModelError("it is not a file" if path.exists() else "there is no such file")
        if path.stat().st_size > MAX_BYTES:
            raise ModelError(f"it is larger than the {MAX_BYTES >> 20} MiB that a model may be")
        with path.open("rb") as file:
            return read_model(file)
    except (AvqError, OSError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise ModelError(f"cannot load the model {path}: {cause}") from error


def read_model(file: BinaryIO) -> Model:
    try:
        return _read(Archive(zipfile.ZipFile(file)))
    except ModelError:
        raise
    except AvqError as error:
        raise ModelError(str(error)) from error
    except Archive.DAMAGE as error:
        raise ModelError(
            "it is damaged, or not an avq model; restore it or train it again"
        ) from error


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    write_model(model_bytes(model), path)


def write_model(data: bytes, path: str | os.PathLike[str]) -> None:
    """Whenever this is interrupted, the file is wholly old or wholly new."""
    target = Path(path).resolve()
    draft = target.with_name(f".avq-{secrets.token_hex(6)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise ModelError(f"cannot write the model {path}: {error.strerror}") from error
    finally:
        if draft.exists():
            draft.unlink()


def model_bytes(model: Model) -> bytes:
    encoder, front = model.encoder, model.encoder.front_end
    words, arrays = pack_words(model.words)
    manifest: dict[str, Any] = {
        "format": FORMAT_VERSION,
        "encoder": {
            "name": encoder.name,
            "rate": front.rate,
            "window": front.window,
            "hop": front.hop,
            "pre_emphasis": float(front.pre_emphasis),
            "normalisation": encoder.normalisation._asdict(),
            "stack": encoder.stack,
            "lookahead": encoder.lookahead,
            "layers": [
                {"dilation": layer.dilation, "relu": layer.relu, "skip_tap": layer.skip_tap}
                for layer in encoder.layers
            ],
        },
        "calibration": model.calibration.to_json(),
        "phonemes": model.codebook.labels,
        "words": words,
        "spelling": model.spelling.phonemes if model.spelling else None,
        "second_look": None,
    }
    arrays |= {"filters": front.filters, "codebook": model.codebook.vectors}
    for index, layer in enumerate(encoder.layers):
        arrays |= {f"weights_{index}": layer.weights, f"bias_{index}": layer.bias}
    if model.spelling:
        arrays |= _parts("spelling", model.spelling, _SPELLING_PARTS)
    if look := model.second_look:
        manifest["second_look"] = {
            **{name: float(getattr(look, name)) for name in _SECOND_LOOK_NUMBERS},
            "calibration": look.calibration.to_json(),
            "spelling": look.spelling.phonemes,
        }
        arrays |= _parts("head", look, _HEAD_PARTS)
        arrays |= _parts("second_spelling", look.spelling, _SPELLING_PARTS)
    return pack(manifest, arrays)


def _parts(prefix: str, owner: object, parts: tuple[str, ...]) -> dict[str, Floats]:
    return {f"{prefix}_{part}": getattr(owner, part) for part in parts}


def _read_parts(prefix: str, archive: Archive, parts: tuple[str, ...]) -> dict[str, Any]:
    return {part: archive.floats(f"{prefix}_{part}") for part in parts}


def _read(archive: Archive) -> Model:
    manifest = archive.manifest()
    version = typed(manifest["format"], int)
    if version > FORMAT_VERSION:
        raise ModelError(
            f"it has format {version} and this avq reads up to {FORMAT_VERSION}: upgrade avq"
        )
    codebook = PhonemeCodebook(archive.floats("codebook"), names(manifest["phonemes"]))
    if version == 1:
        _complete_format_1(manifest, archive, codebook)
    model = Model(
        _read_encoder(manifest["encoder"], archive),
        Calibration.from_json(manifest["calibration"]),
        codebook,
        read_words(manifest["words"], archive, version),
        None if manifest["spelling"] is None else _read_spelling("spelling", manifest, archive),
        None
        if manifest["second_look"] is None
        else _read_second_look(manifest["second_look"], archive),
    )
    look, spelling = model.second_look, model.spelling
    if look and spelling and not set(spelling.phonemes) <= set(look.spelling.phonemes):
        raise ModelError("its second look lacks a phoneme that typed words may use")
    return model


def _complete_format_1(manifest: Any, archive: Archive, codebook: PhonemeCodebook) -> None:
    """Fill in what format 1 left to the code."""
    manifest |= {"calibration": FORMAT_1_CALIBRATION.to_json(), "second_look": None}
    manifest["encoder"]["normalisation"] = PLAIN_NORMALISATION._asdict()
    if manifest["spelling"] is not None:  # Typed frames started from the mean of the prototypes.
        members = np.array(names(manifest["spelling"]))[:, None] == np.array(codebook.labels)
        centres = members @ codebook.vectors / members.sum(1, keepdims=True).clip(1)
        archive.supply("spelling_centres", centres)


def _read_encoder(entry: Any, archive: Archive) -> Encoder:
    rate, window, hop, stack, lookahead = (
        typed(entry[key], int) for key in ("rate", "window", "hop", "stack", "lookahead")
    )
    check_rate(rate)
    front_end = FrontEnd(
        rate, window, hop, number(entry["pre_emphasis"]), archive.floats("filters")
    )
    layers = tuple(
        Layer(
            archive.floats(f"weights_{index}"),
            archive.floats(f"bias_{index}"),
            typed(layer["dilation"], int),
            typed(layer["relu"], bool),
            None if layer["skip_tap"] is None else typed(layer["skip_tap"], int),
        )
        for index, layer in enumerate(entry["layers"])
    )
    norm = Normalisation(*(number(entry["normalisation"][key]) for key in Normalisation._fields))
    return Encoder(typed(entry["name"], str), front_end, stack, layers, lookahead, norm)


def _read_spelling(prefix: str, entry: Any, archive: Archive) -> Spelling:
    return Spelling(names(entry["spelling"]), **_read_parts(prefix, archive, _SPELLING_PARTS))


def _read_second_look(entry: Any, archive: Archive) -> SecondLook:
    numbers: dict[str, Any] = {name: number(entry[name]) for name in _SECOND_LOOK_NUMBERS}
    return SecondLook(
        **_read_parts("head", archive, _HEAD_PARTS) | numbers,
        calibration=Calibration.from_json(entry["calibration"]),
        spelling=_read_spelling("second_spelling", entry, archive),
    )
