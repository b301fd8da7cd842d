"""Measure accuracy and word latency on the dev sets, at default settings.

python -m benchmarks.accuracy                       # every row
python -m benchmarks.accuracy commands 'typed-*' --errors --model other.npz
"""

import argparse
import fnmatch
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from avq.datasets.corpora import find_corpora
from avq.errors import AvqError
from benchmarks.accuracy.figures import Row
from benchmarks.accuracy.room_rows import ROOMS
from benchmarks.accuracy.rows import WORDS, run_avq
from benchmarks.accuracy.sentence_rows import SENTENCES
from benchmarks.accuracy.subject import Subject
from benchmarks.report import DOCS, markdown_table, replace_section

TABLES = {"words": WORDS, "rooms": ROOMS, "sentences": SENTENCES}
ROWS = WORDS | ROOMS | SENTENCES


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", help=f"names or patterns, of: {', '.join(ROWS)}")
    parser.add_argument("--skip", nargs="+", default=[], metavar="ROW", help="rows to leave out")
    parser.add_argument("--model", type=Path, help="default: the shipped model")
    parser.add_argument("--only", choices=("with", "without"), help="the second look")
    parser.add_argument("--errors", action="store_true", help="list what went wrong")
    parser.add_argument("--write-docs", action="store_true", help="update the manual's figures")
    args = parser.parse_args()
    for pattern in args.rows + args.skip:
        if not fnmatch.filter(ROWS, pattern):
            parser.error(f"no row is named {pattern}")
    if args.write_docs and (args.rows or args.skip or args.model or args.only):
        parser.error("--write-docs needs every row, on the shipped model")

    looks = [look for look in ("with", "without") if args.only in (None, look)]
    subjects = [Subject(args.model, second_look=look == "with") for look in looks]
    header = ["Case", "Measure", "avq", "Target", "Met", "Without the second look"]
    for section, table in TABLES.items():
        chosen = (
            n for n in table if _matches(n, args.rows or ["*"]) and not _matches(n, args.skip)
        )
        if lines := [
            line for name in chosen for line in _lines(name, table[name], subjects, args.errors)
        ]:
            text = markdown_table(header[: 4 + len(looks)], lines)
            report = f"{text}\n\nMeasured on model `{subjects[0].model.identity}`."
            print(report, flush=True)
            if args.write_docs:
                replace_section(DOCS / "accuracy.md", section, report)
    if args.write_docs:
        _draw_examples()


def _lines(name: str, row: Row, subjects: list[Subject], errors: bool) -> Iterator[list[str]]:
    started = time.process_time()
    columns = [list(row.measure(subject)) for subject in subjects]
    print(f"{name}: {time.process_time() - started:.1f} s of CPU", file=sys.stderr)
    for index, (figure, *others) in enumerate(zip(*columns, strict=True)):
        case = "" if index else f"{row.title} (`{name}`)"
        yield [
            case,
            figure.measure,
            figure.text,
            figure.target,
            figure.verdict,
            *(o.text for o in others),
        ]
        if figure.hint:
            print(f"{name}, {figure.measure}: {figure.hint}", file=sys.stderr)
        for error in figure.errors if errors else ():
            print(f"{name}, {figure.measure}: {error}")


def _draw_examples() -> None:
    """The manual's two pictures of the shipped model at work."""
    clips, example = find_corpora() / "commands-en/dev", DOCS.parent / "examples/commands.wav"
    run_avq(["evaluate", clips, "--plot", DOCS / "plots/evaluate.png"])
    run_avq(["inspect", "--audio", example, "--word", "stop", "--plot", DOCS / "plots/inspect.png"])


def _matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatch.fnmatch(name, pattern) for pattern in patterns)


if __name__ == "__main__":
    try:
        main()
    except AvqError as error:
        sys.exit(f"error: {error}")
