"""Recordings in folders, as recorders, archives and operating systems leave them."""

import re
import unicodedata
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import TypeVar

from avq.arrays import Floats, Hertz, Seconds
from avq.audio.files import read_audio
from avq.errors import AudioError, AvqError, OptionError

Progress = Callable[[int, int], None]
T = TypeVar("T")

DECODING_THREADS = 4
# These files are held whole in memory.
MAX_TAKE_FILE_SECONDS = 600
MAX_FILE_SECONDS = 2 * 3600

# The names that Speech Commands gives to what is not a word to learn.
OTHER_WORDS_FOLDER = "_unknown_"
NOISE_FOLDERS = ("_silence_", "_background_noise_")
VALIDATION_LIST, TESTING_LIST = "validation_list.txt", "testing_list.txt"
_MISNAMED = ("unknown", "silence", "noise", "background_noise", "background noise")
_CORPUS_PARTS = ("train", "dev", "val", "valid", "validation", "test")

# Any other file is tried as audio, so that one we cannot read is named rather than passed over.
_CLUTTER = re.compile(
    r"""\..* | ~\$.* | .*~ | __macosx | @eadir | \$recycle\.bin | system\ volume\ information
    | lost\+found | icon\r | .*:zone\.identifier""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_NOT_AUDIO = re.compile(
    r"""readme | licen[cs]e | text | .*\.(txt|md|rtf|pdf|docx?|xlsx?|csv|tsv|json|xml|ya?ml|log|ini
    |db|jpe?g|png|svg|npz|npy|py|lock|ctm|phn|wrd|lab|textgrid|m3u|cue|aup3?|asd|pkf?|reapeaks)""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class WordFolders:
    """The recordings under a folder that has one subfolder a word."""

    root: Path
    words: dict[str, list[Path]]  # By name, in Unicode NFC.
    other_words: list[Path]
    noise: list[Path]

    def listed_in(self, *list_names: str) -> set[Path]:
        """The recordings that list files such as `testing_list.txt` name, where there are any."""
        paths = [path for paths in (*self.words.values(), self.other_words) for path in paths]
        by_name = {_parts(path.relative_to(self.root).as_posix()): path for path in paths}
        found: set[Path] = set()
        for file in filter(Path.is_file, (self.root / name for name in list_names)):
            lines = file.read_text("utf-8-sig", "surrogateescape").strip().splitlines()
            # A line may begin with any folders above the root, even those of another machine.
            endings = ((parts[at:] for at in range(len(parts))) for parts in map(_parts, lines))
            named = {next(filter(None, map(by_name.get, each)), None) for each in endings}
            if lines and not any(named):
                raise OptionError(
                    f"{file} names none of the recordings: each line should be a path such as"
                    " open/1.wav; mend the list, or remove it"
                )
            found.update(filter(None, named))
        return found


def find_word_folders(root: Path, warn: Callable[[str], None]) -> WordFolders:
    """List each word's recordings. Folders inside a word's folder belong to that word."""
    found = WordFolders(root, {}, [], [])
    loose = 0
    for entry in _entries(root):
        if not entry.is_dir():
            loose += not _NOT_AUDIO.fullmatch(entry.name)
            continue
        # macOS stores "fünf" decomposed, which no keyboard types.
        name, paths = _composed(entry.name), list(_walk(entry, {root.resolve()}))
        if name.lower() == OTHER_WORDS_FOLDER:
            found.other_words.extend(paths)
        elif name.lower() in NOISE_FOLDERS:
            found.noise.extend(paths)
        elif paths:
            found.words.setdefault(name, []).extend(paths)
            if name.lower().strip("_") in _MISNAMED:
                warn(
                    f"{entry} is taken for a word; for what should not be accepted, name the"
                    f" folder {OTHER_WORDS_FOLDER} or {NOISE_FOLDERS[1]}"
                )
        else:
            warn(f"{entry} holds no recordings")
    if not (found.words or found.other_words or found.noise):
        raise OptionError(
            f"{root} holds no word folders: put each word's recordings in a folder named after "
            f"it, such as {root / 'open' / '1.wav'}"
        )
    _check_depth(found, warn)
    if loose:
        warn(f"left out {loose} file(s) in {root} that are in no word's folder")
    return found


def audio_files(folder: Path) -> list[Path]:
    """Every file under `folder` that may be a recording, with take 2 before take 10."""
    return list(_walk(folder, set()))


def read_each(
    paths: Sequence[Path],
    read: Callable[[Path], T],
    skipped: Callable[[str], None],
    progress: Progress | None = None,
) -> Iterator[tuple[Path, T]]:
    """Yield each path with what `read` makes of it. A bad file is named to `skipped`."""
    for done, path in enumerate(paths, 1):
        try:
            result = read(path)
        except AvqError as error:
            skipped(str(error) if str(path) in str(error) else f"{path}: {error}")
        else:
            yield path, result
        if progress:
            progress(done, len(paths))


def decode_each(
    paths: Sequence[Path],
    rate: Hertz,
    use: Callable[[Floats], T],
    skipped: Callable[[str], None],
    progress: Progress | None = None,
    max_seconds: Seconds = MAX_FILE_SECONDS,
) -> Iterator[tuple[Path, T]]:
    """Like `read_each`, but `use` is given a file's samples at `rate`.

    Decoding compressed audio costs far more than hearing it, so other threads work a little ahead.
    """
    with ThreadPoolExecutor(DECODING_THREADS) as pool:
        submitted = (pool.submit(read_audio, path, rate, max_seconds=max_seconds) for path in paths)
        ahead = deque(islice(submitted, DECODING_THREADS))

        def read(_: Path) -> T:
            ahead.extend(islice(submitted, 1))
            return use(ahead.popleft().result())

        yield from read_each(paths, read, skipped, progress)


def _check_depth(found: WordFolders, warn: Callable[[str], None]) -> None:
    """Catch a root one level too high, which would make a whole corpus into one word."""
    for word, paths in found.words.items():
        nested = all(len(path.relative_to(found.root).parts) > 2 for path in paths)
        if nested and (len(found.words) == 1 or word.lower() in _CORPUS_PARTS):
            warn(f"all of {found.root / word} is one word; name it as DIR if it holds several")


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    if folder.resolve() in visited:  # A link that leads back up, or to a folder already listed.
        return
    visited.add(folder.resolve())
    for entry in _entries(folder):
        if entry.is_dir():
            yield from _walk(entry, visited)
        # A broken link stays in, to be reported. A pipe or a device would block its reader.
        elif (entry.is_file() or not entry.exists()) and not _NOT_AUDIO.fullmatch(entry.name):
            yield entry


def _entries(folder: Path) -> list[Path]:
    try:
        entries = [entry for entry in folder.iterdir() if not _CLUTTER.fullmatch(entry.name)]
    except OSError as error:
        raise AudioError(f"cannot read the folder {folder}: {error.strerror}") from error
    return sorted(entries, key=lambda entry: _natural_order(entry.name))


def _parts(path: str) -> tuple[str, ...]:
    return PurePosixPath(_composed(path.strip().replace("\\", "/"))).parts


def _natural_order(name: str) -> tuple[str, str]:
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), _composed(name)), name


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)
