"""Check that one threshold suits every language, by leaving each out in turn.

    python -m benchmarks.accuracy.travel [--write-docs]

The other languages choose the shift of all thresholds that gives them the fewest errors. The table
shows the language left out at that shift, beside the shipped thresholds and its own best shift.
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from avq.cli.terminal import guarded
from avq.evaluation.measures import ClipResult, correct, unknown_accepted
from benchmarks.accuracy import tasks
from benchmarks.accuracy.subject import Subject
from benchmarks.datasets import DIGITS
from benchmarks.report import DOCS, markdown_table, replace_section

LANGUAGES = {
    "Arabic": ("commands-ar/dev", [DIGITS]),
    "Mandarin": ("commands-zh/dev", [tasks.MANDARIN]),
    "English at 8 kHz": ("digits-8k/dev", tasks.DIGIT_HALVES),
}
SHIFTS = np.arange(-16, 17) / 4  # In log-odds.
FALSE_ACCEPT_COST = 2  # In misses. The targets allow about half as many.


def rates(subject: Subject, folder: str, vocabularies: Iterable[tuple[str, ...]]) -> np.ndarray:
    """Return (shifts, 2): the shares missed and falsely accepted, over own and others' takes."""

    def trials(own: bool) -> Iterator[tasks.Trial]:
        for words in vocabularies:
            yield from (
                tasks.own_takes(folder, 3, words)
                if own
                else tasks.others_takes(folder, 5, 1, words)
            )

    def at(results: list[ClipResult], shift: float) -> tuple[float, float]:
        judged = [clip.at_threshold(1 / (1 + np.exp(-shift))) for clip in results]
        return 1 - correct(judged).fraction, unknown_accepted(judged).fraction

    both = [subject.hear_trials(trials(own)) for own in (True, False)]
    return np.mean([[at(results, shift) for shift in SHIFTS] for results in both], axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--model", type=Path, help="default: the shipped model")
    choice.add_argument("--write-docs", action="store_true", help="update docs/accuracy.md")
    args = parser.parse_args()
    subject = Subject(args.model)
    found = {name: rates(subject, *task) for name, task in LANGUAGES.items()}
    costs = {name: shares @ (1, FALSE_ACCEPT_COST) for name, shares in found.items()}
    rows = []
    for name, shares in found.items():
        places = (
            abs(SHIFTS).argmin(),
            (sum(costs.values()) - costs[name]).argmin(),
            costs[name].argmin(),
        )
        rows.append(
            [name, *(f"{shares[i, 0]:.1%}; {shares[i, 1]:.1%} (at {SHIFTS[i]:+g})" for i in places)]
        )
    table = markdown_table(
        ["Left out", "As shipped", "As the others would set it", "At its own best"], rows
    )
    print(table)
    if args.write_docs:
        replace_section(DOCS / "accuracy.md", "travel", table)


if __name__ == "__main__":
    raise SystemExit(guarded(main))
