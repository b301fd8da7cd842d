"""The corpora as clips in memory. Decoding Opus is slow, so the samples are cached on disk."""

import hashlib
import os
import tempfile
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import soundfile

from avq.arrays import Floats, Hertz, Seconds
from avq.datasets.corpora import find_corpora
from avq.datasets.folders import audio_files

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "avq-benchmarks"
DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


@dataclass(frozen=True, eq=False)
class Clip:
    path: Path
    samples: Floats = field(repr=False)  # Read-only.
    rate: Hertz

    @property
    def label(self) -> str:
        """The name of its folder: a word, `_unknown_`, or a source of speech or noise."""
        return self.path.parent.name

    @property
    def speaker(self) -> str:
        return self.path.stem.split("_")[0]

    @property
    def seconds(self) -> Seconds:
        return len(self.samples) / self.rate


@cache
def load_clips(folder: str) -> list[Clip]:
    """The clips of a folder such as "commands-en/dev", by word, speaker and take."""
    paths = audio_files(find_corpora() / folder)
    listing = repr([(str(path.resolve()), path.stat().st_size) for path in paths])
    stem = f"{folder.replace('/', '-')}-{hashlib.sha256(listing.encode()).hexdigest()[:12]}"
    samples_file, index_file = CACHE / f"{stem}.npy", CACHE / f"{stem}-index.npy"
    if not (samples_file.exists() and index_file.exists()):
        decoded = [soundfile.read(path, dtype="float32") for path in paths]
        _store(samples_file, np.concatenate([samples for samples, _ in decoded]))
        _store(index_file, np.array([(len(samples), rate) for samples, rate in decoded]))
    lengths, rates = np.load(index_file).T
    pieces = np.split(np.asarray(np.load(samples_file, mmap_mode="r")), lengths.cumsum()[:-1])
    return [Clip(*fields) for fields in zip(paths, pieces, rates.tolist(), strict=True)]


def background_clips() -> list[Clip]:
    """The running speech and the noise on which false alarms are counted."""
    return load_clips("speech-en/dev") + load_clips("noise/dev")


def _store(path: Path, array: np.ndarray) -> None:
    """Write whole or not at all: another benchmark may be reading."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        np.save(draft, array)
    Path(draft.name).replace(path)
