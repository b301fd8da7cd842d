"""A profile as bytes: the same kind of archive as a model's file, with no pickle."""

import io
import zipfile
from typing import Any

import numpy as np

from avq.adaptation.codebook import PHONEMES, Shifts
from avq.adaptation.corrections import MAX_CORRECTIONS, Correction
from avq.adaptation.memory import MAX_UTTERANCES, Memory, new_memory
from avq.adaptation.profile import MAX_OWN_WORDS, Profile
from avq.errors import AvqError, LimitError, ModelError
from avq.features.encoder import SPEECH
from avq.model.archive import Archive, names, pack, typed
from avq.model.words import MAX_TEMPLATE_FRAMES
from avq.model.words_file import joined, pack_words, read_words, split

FORMAT_VERSION = 2
MAX_BYTES = 32 * 2**20
_MAX_COUNT = 2**63 - 2**40  # Leaves room to count on.
_MAX_UTTERANCE_FRAMES = 4 * MAX_TEMPLATE_FRAMES


def _check_version(version: int) -> None:
    if version > FORMAT_VERSION:
        raise ModelError(
            f"the profile has format {version} and this avq reads up to {FORMAT_VERSION}:"
            " it is set aside, unchanged, until avq is upgraded"
        )


def profile_bytes(profile: Profile) -> bytes:
    entries, arrays = pack_words(profile.words)
    manifest = {
        "format": FORMAT_VERSION,
        "encoder": profile.encoder,
        "second_look": profile.second_look,
        "generation": profile.generation,
        "matched_with": profile.matched_with,
        "utterances": profile.utterances,
        "frames": profile.shifts.frames,
        "words": entries,
        "corrections": [(*c[:-1], len(c.frames)) for c in profile.corrections],
    }
    arrays["corrections"] = joined([c.frames for c in profile.corrections], np.float16)
    arrays["shifts"] = profile.shifts.vectors
    arrays |= {f"memory_{name}": profile.memory[name] for name in profile.memory.dtype.names or ()}
    data = pack(manifest, arrays)
    if len(data) > MAX_BYTES:
        raise LimitError(f"a profile may take at most {MAX_BYTES >> 20} MiB: remove a word")
    return data


def read_profile(data: bytes) -> Profile:
    """Return it as it was stored. `fit_profile` makes it ready for a model."""
    try:
        archive = Archive(zipfile.ZipFile(io.BytesIO(data)))
        manifest = archive.manifest()
        _check_version(typed(manifest["format"], int))
        return _read(manifest, archive)
    except ModelError:
        raise
    except (*Archive.DAMAGE, AvqError) as error:
        raise ModelError("the profile is damaged: restore it, or delete it") from error


def _read(manifest: Any, archive: Archive) -> Profile:
    shifts = archive.floats("shifts").reshape(len(PHONEMES), -1)
    if manifest["format"] == 1:
        shifts = shifts[:, :-1]  # The last column held each phoneme's share of the wins.
        _complete_format_1(manifest, archive, shifts.shape[1])
    dimensions = shifts.shape[1]
    frames = archive.floats("corrections").reshape(-1, dimensions - SPEECH)
    utterances = split(frames, [length for *_, length in manifest["corrections"]])
    corrections = tuple(
        Correction(_count(time), *names(words), next(utterances))  # type: ignore[call-arg, arg-type]
        for time, *words, _ in manifest["corrections"]
    )
    words = read_words(manifest["words"], archive, manifest["format"])
    if (
        len(words) > MAX_OWN_WORDS
        or len(corrections) > MAX_CORRECTIONS
        or any(frames.shape[1:] != (dimensions,) for word in words for frames in word.sequences)
    ):
        raise ValueError("an array has the wrong size")
    return Profile(
        typed(manifest["encoder"], str),
        _read_memory(archive, dimensions),
        Shifts(shifts.copy(), _count(manifest["frames"])),
        typed(manifest["matched_with"], str),
        words,
        corrections,
        _count(manifest["utterances"]),
        typed(manifest["second_look"], str),
        _count(manifest["generation"]),
    )


def _count(value: object) -> int:
    if not 0 <= (count := typed(value, int)) < _MAX_COUNT:
        raise ValueError("a count is out of range")
    return count


def _read_memory(archive: Archive, dimensions: int) -> Memory:
    count = len(archive.integers("memory_time", np.int64))
    memory = new_memory(min(count, MAX_UTTERANCES), dimensions)
    for name in memory.dtype.names or ():
        dtype, member = memory[name].dtype, f"memory_{name}"
        array = archive.floats(member) if dtype.kind == "f" else archive.integers(member, dtype)
        memory[name] = array.reshape(memory[name].shape)
    lengths = memory["length"]
    if not ((lengths > 0) & (lengths <= _MAX_UTTERANCE_FRAMES)).all():
        raise ValueError("an utterance has an impossible length")
    if not ((memory["time"] >= 0) & (memory["time"] < _MAX_COUNT)).all():
        raise ValueError("an utterance has an impossible time")
    return memory


def _complete_format_1(manifest: Any, archive: Archive, dimensions: int) -> None:
    """Format 1 held the memory as these records, end to end."""
    integers = "length", "taught", "owner", "judged"
    for_rivals = "log_odds", "first_fits", "fits", "gains", "pulses", "win_rates", "weights"
    record = np.dtype(
        [
            ("time", "<i8"),
            *((name, "<i4") for name in integers),
            *((name, "<f4") for name in ("nearness", "context", "neighbours")),
            ("templates", "<i4", 3),
            *((name, "<f4", 3) for name in for_rivals),
            ("paths", "u1", (3, 16)),
            ("speech", "i1", 48),
            ("vectors", "i1", (48, dimensions)),
        ]
    )
    records = archive.integers("memory", np.uint8).view(record)
    for name in record.names or ():
        archive.supply(f"memory_{name}", records[name])
    manifest |= {"second_look": "", "generation": 0}
