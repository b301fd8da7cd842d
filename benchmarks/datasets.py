"""The corpora as clips in memory. Decoding Opus is slow, so the samples are cached on disk."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import soundfile

from avq.arrays import Floats, Hertz, Seconds
from avq.audio.files import read_audio
from avq.datasets.corpora import find_corpora
from avq.datasets.folders import audio_files
from avq.errors import AudioError, OptionError

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "avq-benchmarks"
DEBIAN_SOUNDS = {
    "fillets-ng-data-cs": "games/fillets-ng/sound/*/cs/*.ogg",
    "fillets-ng-data-nl": "games/fillets-ng/sound/*/nl/*.ogg",
    "tuxpaint-stamps-default": "tuxpaint/stamps/**/*.ogg",
    "wesnoth-1.16-music": "games/wesnoth/1.16/data/core/music/*.ogg",
}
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
    return _cached(
        folder.replace("/", "-"), paths, lambda path: soundfile.read(path, dtype="float32")
    )


def background_clips() -> list[Clip]:
    """The running speech and the noise of the corpora."""
    return load_clips("speech-en/dev") + load_clips("noise/dev")


@cache
def long_background() -> list[Clip]:
    """The talk, music and noise on which false alarms are counted."""
    clips = background_clips()
    for package, folder in DEBIAN_SOUNDS.items():
        if not (paths := sorted(Path("/usr/share").glob(folder))):
            raise OptionError(
                f"false alarms need more audio: apt-get install {' '.join(DEBIAN_SOUNDS)}"
            )
        clips += _cached(package, paths, lambda path: (read_audio(path), 16_000))
    return clips


def _cached(
    name: str, paths: list[Path], read: Callable[[Path], tuple[Floats, Hertz]]
) -> list[Clip]:
    listing = repr([(str(path.resolve()), path.stat().st_size) for path in paths])
    stem = f"{name}-{hashlib.sha256(listing.encode()).hexdigest()[:12]}"
    samples_file, index_file = CACHE / f"{stem}.npy", CACHE / f"{stem}-index.npy"
    if not (samples_file.exists() and index_file.exists()):
        decoded = [_or_nothing(read, path) for path in paths]
        _store(samples_file, np.concatenate([samples for samples, _ in decoded]))
        _store(index_file, np.array([(len(samples), rate) for samples, rate in decoded]))
    lengths, rates = np.load(index_file).T
    pieces = np.split(np.asarray(np.load(samples_file, mmap_mode="r")), lengths.cumsum()[:-1])
    clips = (Clip(*fields) for fields in zip(paths, pieces, rates.tolist(), strict=True))
    return [clip for clip in clips if len(clip.samples)]


def _or_nothing(read: Callable[[Path], tuple[Floats, Hertz]], path: Path) -> tuple[Floats, Hertz]:
    try:
        return read(path)
    except AudioError:  # A few of Debian's sounds are empty.
        return np.zeros(0, np.float32), 16_000


def _store(path: Path, array: np.ndarray) -> None:
    """Write whole or not at all: another benchmark may be reading."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        np.save(draft, array)
    Path(draft.name).replace(path)
