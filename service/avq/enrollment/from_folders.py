"""Training on files, with the warnings that a person can act on."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from avq.arrays import Floats
from avq.datasets.folders import (
    MAX_TAKE_FILE_SECONDS,
    TESTING_LIST,
    VALIDATION_LIST,
    Progress,
    WordFolders,
    audio_files,
    decode_each,
)
from avq.enrollment.takes import Take, TakeFinder
from avq.enrollment.words import odd_takes, similar_words
from avq.errors import AudioError, OptionError
from avq.families import family_of
from avq.model.model import Model
from avq.model.words import StoredTake, word_name

MAX_WARNINGS = 20  # Of a kind. A corpus has hundreds of imperfect takes, which do it no harm.


def training_files(folders: WordFolders, warn: Callable[[str], None]) -> WordFolders:
    """Leave out what Speech Commands' lists keep for testing, unless a word has nothing else."""
    held_out = folders.listed_in(VALIDATION_LIST, TESTING_LIST)
    words = {
        word_name(word): [path for path in paths if path not in held_out] or paths
        for word, paths in folders.words.items()
    }
    others = [path for path in folders.other_words if path not in held_out]
    if held_out:
        warn(f"leaving out the {len(held_out)} files that {folders.root} lists for testing")
    return replace(folders, words=words, other_words=others)


def read_takes(
    base: Model, folders: WordFolders, warn: Callable[[str], None], progress: Progress | None = None
) -> dict[str, list[Take]]:
    """Find the takes in each file. A file that holds none is named, and the work goes on."""
    paths = [path for paths in folders.words.values() for path in paths]
    finder = TakeFinder(base)
    found = dict(
        decode_each(paths, finder.rate, finder.takes, warn, progress, MAX_TAKE_FILE_SECONDS)
    )
    takes = {}
    for word, paths in folders.words.items():
        named = (named_takes(str(path), found.get(path, ())) for path in paths)
        if usable := {name: take for own in named for name, take in own.items()}:
            takes[word] = usable
        else:
            warn(f"the word {word!r} is left out: none of its takes is usable")
    if not takes:
        raise AudioError(f"{folders.root} holds no usable take of any word")

    warn_briefly(
        (warning for named in takes.values() for warning in take_warnings(base, named)), warn
    )
    return {word: list(named.values()) for word, named in takes.items()}


def read_unlabelled(
    folder: Path, model: Model, warn: Callable[[str], None], progress: Progress | None = None
) -> dict[Path, Floats]:
    """Return the word in each recording under a folder, as Euclidean DTW compares them."""
    finder, paths = TakeFinder(model), audio_files(folder)
    takes = dict(
        decode_each(paths, finder.rate, finder.take, warn, progress, MAX_TAKE_FILE_SECONDS)
    )
    features = family_of(model).features
    if len(takes) < 2:
        raise OptionError(f"{folder} needs at least two recordings of words, and has {len(takes)}")
    return {path: features(take.vectors) for path, take in takes.items()}


def named_takes(source: str, takes: Sequence[Take]) -> dict[str, Take]:
    """Name the takes of one recording, for warnings."""
    if len(takes) == 1:
        return {source: takes[0]}
    return {f"{source} at {take.start:.1f} s": take for take in takes}


def read_counter_examples(
    base: Model, folders: WordFolders, warn: Callable[[str], None]
) -> Iterator[Floats]:
    paths = folders.other_words + folders.noise
    for _, samples in decode_each(paths, base.encoder.front_end.rate, lambda audio: audio, warn):
        yield samples


def take_warnings(
    model: Model, takes: Mapping[str, Take], earlier: Sequence[StoredTake] = ()
) -> Iterator[str]:
    """Say what is wrong with each of a word's named takes, beside its earlier ones."""
    stored = [*(take.stored for take in takes.values()), *earlier]
    odd = odd_takes([take.vectors for take in stored], model.space)
    for index, (name, take) in enumerate(takes.items()):
        for problem in take.problems:
            yield f"{name}: {problem}"
        if index in odd:
            yield f"{name}: it is unlike the other takes: check that it is the same word"


def likeness_warnings(model: Model, words: Sequence[str]) -> Iterator[str]:
    """Name the pairs that sound alike and hold one of `words`."""
    for first, second in similar_words(model):
        if first in words or second in words:
            yield f"{first!r} and {second!r} sound alike and may be confused; consider another word"


def warn_briefly(warnings: Iterable[str], warn: Callable[[str], None]) -> None:
    count = 0
    for count, warning in enumerate(warnings, 1):
        if count <= MAX_WARNINGS:
            warn(warning)
    if count > MAX_WARNINGS:
        warn(f"and {count - MAX_WARNINGS} more like these")
