"""A folder of recordings as frames, each with the label that a file beside it gives."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from avq.arrays import Floats, Hertz, Ints, Seconds
from avq.audio.files import AudioFile
from avq.audio.resample import Resampler
from avq.datasets.folders import Progress, audio_files, read_each
from avq.datasets.labels import LabelError, Segment, read_ctm, read_phn, read_textgrid
from avq.enrollment.takes import TakeFinder
from avq.errors import OptionError
from avq.features.encoder import VECTOR
from avq.model.model import SILENCE, Model

UNLABELLED = -1
MAX_FRAMES = 2_000_000  # Of the labelled, and of the rest. Past it, every other one is dropped.
MAX_OVERRUN: Seconds = 0.5  # Labels that outlast their recording by more belong to another.


@dataclass(frozen=True, eq=False)
class LabelledFrames:
    """Frame i is vectors[i], and is of class names[labels[i]], or UNLABELLED."""

    vectors: Floats
    labels: Ints
    names: tuple[str, ...]


def frame_labels(
    segments: Sequence[Segment], count: int, frame_seconds: Seconds, classes: dict[str, int]
) -> Ints:
    """Give each frame the class of the segment that holds its middle. `classes` grows as needed."""
    middles = (np.arange(count) + 0.5) * frame_seconds + 1e-9  # A middle may be a boundary.
    labels = np.full(count, UNLABELLED)
    for start, end, label in segments:
        first, stop = np.searchsorted(middles, (start, end))
        labels[first:stop] = classes.setdefault(label, len(classes))
    return labels


def read_frames(
    folder: Path,
    model: Model,
    label_path: Path | None,
    tier: str | None,
    skipped: Callable[[str], None],
    progress: Progress | None = None,
) -> LabelledFrames:
    """Encode every recording under `folder`. One that is bad, or has bad labels, is `skipped`."""
    paths, finder, encoder = audio_files(folder), TakeFinder(model), model.encoder
    label_files = _LabelFiles(folder, label_path or folder, paths, tier)
    classes = {"": 0, SILENCE: 1}

    def read(path: Path) -> tuple[Floats, Ints]:
        with AudioFile(path) as file:
            resampler = Resampler(file.rate, encoder.front_end.rate)
            samples = np.concatenate([*map(resampler.feed, file.blocks()), resampler.finish()])
            segments = label_files.segments(path, file.rate)
        seconds = len(samples) / encoder.front_end.rate
        if (end := max((segment.end for segment in segments), default=0)) > seconds + MAX_OVERRUN:
            raise LabelError(f"{path} lasts {seconds:.2f} s, but its labels run to {end:.2f} s")
        frames, spans = finder.listen(samples)
        frames = frames[: -(-len(samples) // encoder.frame_samples)]
        labels = frame_labels(segments, len(frames), encoder.frame_seconds, classes)
        # In Praat a blank interval is a pause, or speech that nobody has labelled yet.
        blank = labels == classes[""]
        labels[blank] = classes[SILENCE]
        for start, stop in spans:
            labels[start:stop][blank[start:stop]] = UNLABELLED
        return frames[:, VECTOR], labels

    labelled, unlabelled = _Sample(), _Sample()
    for _, (vectors, labels) in read_each(paths, read, skipped, progress):
        known = labels != UNLABELLED
        labelled.add(vectors[known], labels[known])
        unlabelled.add(vectors[~known], labels[~known])
    if not labelled.count + unlabelled.count:
        raise OptionError(f"{folder} holds no recordings that can be used")
    if label_files.found and not labelled.count:
        raise LabelError(
            f"no label in {label_path or folder} fits a recording: a label file, or a CTM's"
            " utterance, must have its recording's name"
        )
    vectors, labels = map(np.concatenate, zip(*labelled.parts, *unlabelled.parts, strict=True))
    return LabelledFrames(vectors, labels, tuple(classes))


class _Sample:
    """An even sample of at most MAX_FRAMES frames, so that memory does not grow with the corpus."""

    def __init__(self) -> None:
        self.parts: list[tuple[Floats, Ints]] = []
        self.count = 0
        self._stride = 1
        self._random = np.random.default_rng(0)

    def add(self, vectors: Floats, labels: Ints) -> None:
        self.parts.append(self._thinned(vectors, labels, self._stride))
        self.count += len(self.parts[-1][1])
        while self.count > MAX_FRAMES:
            self._stride *= 2
            self.parts = [self._thinned(*part, 2) for part in self.parts]
            self.count = sum(len(labels) for _, labels in self.parts)

    def _thinned(self, vectors: Floats, labels: Ints, stride: int) -> tuple[Floats, Ints]:
        kept = slice(self._random.integers(stride), None, stride)
        return vectors[kept].copy(), labels[kept].copy()


class _LabelFiles:
    """Finds a recording's labels: in a file of its own name, or else in a CTM at or above it."""

    def __init__(self, folder: Path, source: Path, paths: Sequence[Path], tier: str | None) -> None:
        if not source.exists():
            raise LabelError(f"there are no labels at {source}")
        self._folder, self._tier = folder, tier
        self._own: dict[str, Path] = {}
        self._listed: dict[Path, list[Segment]] = {}
        ctms: dict[Path, list[Path]] = {}
        for file in sorted(source.rglob("[!.]*")):
            place = file.relative_to(source)
            if file.suffix.lower() in (".phn", ".textgrid"):
                self._own[_key(place.with_suffix(""))] = file
            elif file.suffix.lower() == ".ctm":
                ctms.setdefault(folder / place.parent, []).append(file)
        if not source.is_dir():
            ctms[folder] = [source]
        self.found = bool(self._own or ctms)
        for scope, files in ctms.items():
            # Aligners leave a CTM of words beside that of phones.
            phones = [file for file in files if "phon" in file.name.lower()]
            self._list(scope, phones or files, paths)

    def segments(self, path: Path, rate: Hertz) -> list[Segment]:
        file = self._own.get(_key(path.relative_to(self._folder).with_suffix("")))
        if file is None:
            return self._listed.get(path, [])
        if file.suffix.lower() == ".phn":
            return read_phn(file, rate)
        return read_textgrid(file, self._tier)

    def _list(self, scope: Path, ctms: Sequence[Path], paths: Sequence[Path]) -> None:
        """Pair the utterances of a folder's CTMs with the recordings under that folder."""
        names = [
            (name, path)
            for path in paths
            if path.is_relative_to(scope)
            for name in _names(path.relative_to(scope))
        ]
        by_name, uses = dict(names), Counter(name for name, _ in names)
        for ctm in ctms:
            for utterance, segments in read_ctm(ctm).items():
                if uses[name := _key(utterance)] > 1:
                    raise LabelError(
                        f"{ctm}: {uses[name]} recordings are named {utterance!r}; name each in the"
                        " CTM by its path"
                    )
                if name in by_name and self._listed.setdefault(by_name[name], segments) != segments:
                    raise LabelError(
                        f"{ctm} and another CTM both label {utterance!r}: choose one with --labels"
                    )


def _names(path: Path) -> set[str]:
    """What a CTM may call a recording."""
    return {_key(path.stem), _key(path.name), _key(path.with_suffix("")), _key(path)}


def _key(name: Path | str) -> str:
    """TIMIT comes in upper and in lower case, and macOS decomposes accents."""
    return unicodedata.normalize("NFC", str(name)).casefold()
