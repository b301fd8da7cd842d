"""The other commands, each at its usual size and at ten times that, start-up included.

python -m benchmarks.speed.commands [COMMAND...] [--write]
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from avq.datasets.corpora import find_corpora
from avq.datasets.folders import audio_files
from benchmarks.accuracy.tasks import RATE
from benchmarks.report import DOCS, markdown_table, replace_section
from benchmarks.speed.rig import MB, commands, cost_of


class Job(NamedTuple):
    unit: str
    usual: int
    arguments: Callable[[Path, int], list[object]]  # From an empty folder and a size.


def sample(corpus: str, folder: Path, count: int) -> Path:
    """Link evenly spaced recordings of a corpus into a folder of the same layout."""
    root = (find_corpora() / corpus).resolve()
    paths = audio_files(root)
    for index in np.linspace(0, len(paths), count, endpoint=False, dtype=int):
        link = folder / "audio" / paths[index].relative_to(root)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(paths[index])
    return folder / "audio"


def clips(folder: Path, count: int) -> Path:
    return sample("commands-en/train", folder, count)


def enroll(folder: Path, takes: int) -> list[object]:
    recordings = audio_files(find_corpora() / "commands-ar/dev/open")[:takes]
    return ["open", *recordings, "--model", folder / "words.npz"]


def codebook(folder: Path, utterances: int) -> list[object]:
    corpus = "speech-en/train/librispeech"
    labels = find_corpora() / corpus / "phones.ctm"
    return [sample(corpus, folder, utterances), "--labels", labels, "-o", folder / "words.npz"]


def phonemes(folder: Path, minutes: int) -> list[object]:
    soundfile.write(folder / "speech.wav", commands().samples[: minutes * 60 * RATE], RATE)
    return ["--json", folder / "speech.wav"]


JOBS = {
    "enroll": Job("takes", 3, enroll),
    "train": Job("clips", 200, lambda at, count: [clips(at, count), "-o", at / "words.npz"]),
    "evaluate": Job("clips", 300, lambda at, count: [clips(at, count)]),
    "cluster": Job("clips", 100, lambda at, count: [clips(at, count)]),
    "codebook": Job("utterances", 20, codebook),
    "phonemes": Job("minutes", 2, phonemes),
}


def timed(name: str, size: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        cost = cost_of("avq", name, *JOBS[name].arguments(Path(folder), size))
    return f"{size:,} {JOBS[name].unit}: {cost.cpu:.1f} s, {cost.peak_bytes / MB:.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("commands", nargs="*", metavar="COMMAND", help=", ".join(JOBS))
    parser.add_argument("--write", action="store_true", help="update docs/speed.md")
    args = parser.parse_args()
    if unknown := set(args.commands) - set(JOBS):
        parser.error(f"there is no job {min(unknown)}")
    if args.write and args.commands:
        parser.error("--write needs all the commands")
    rows = []
    for name in args.commands or JOBS:
        usual = JOBS[name].usual
        timed(name, usual)  # Compiles whatever only this command needs.
        rows.append((f"`avq {name}`", timed(name, usual), timed(name, 10 * usual)))
    table = markdown_table(("Command", "Usual size", "Ten times that"), rows)
    print(table)
    if args.write:
        replace_section(DOCS / "speed.md", "commands", table)


if __name__ == "__main__":
    main()
