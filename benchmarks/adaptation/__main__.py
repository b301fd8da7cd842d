"""Measure what adaptation gains, whether it harms, and what it costs.

python -m benchmarks.adaptation --write-docs      # everything, into docs/adaptation.md
python -m benchmarks.adaptation gain harm --model other.npz
"""

import argparse
import os
import sys
import time
from functools import cache
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from avq.errors import AvqError
from benchmarks.accuracy.subject import Subject
from benchmarks.adaptation import channels, words
from benchmarks.adaptation.cost import cost_table
from benchmarks.adaptation.trials import (
    SETS,
    SHIPPED,
    Player,
    digit_users,
    nine_digit_users,
    shipped_users,
    typed_users,
)
from benchmarks.report import DOCS, replace_section

PARTS = ("gain", "harm", "rhymes", "ablation", "spot", "channel-words", "channel-phonemes", "cost")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of: {', '.join(PARTS)}")
    parser.add_argument("--model", type=Path, help="default: the shipped model")
    parser.add_argument("--write-docs", action="store_true", help="update the manual's figures")
    args = parser.parse_args()
    if unknown := set(args.parts).difference(PARTS):
        parser.error(f"no part is named {min(unknown)}")
    if args.write_docs and args.model:
        parser.error("--write-docs needs the shipped model")

    subject = Subject(args.model)
    player = Player()

    @cache
    def users() -> words.Users:
        return {name: digit_users(subject, folder) for name, folder in SETS.items()}

    def gain() -> str:
        typed = typed_users(subject, words.one_draw(users()["digits-8k"]))
        everyone = {**users(), "digits-8k, typed": typed}
        if args.write_docs:
            words.draw_curve(player, everyone, DOCS / "plots/adaptation.png")
        table = words.gain_table(Player(), everyone)
        return f"{table}\n\nMeasured on model `{subject.model.identity}`."

    measures = {
        "gain": gain,
        "harm": lambda: words.harm_table(player, {**users(), SHIPPED: shipped_users(subject)}),
        "rhymes": lambda: words.rhyme_table(
            player, {name: nine_digit_users(subject, folder) for name, folder in SETS.items()}
        ),
        "ablation": lambda: words.ablation_table(player, users()),
        "spot": lambda: words.spot_table(subject, player),
        "channel-words": lambda: channels.word_table(subject, player),
        "channel-phonemes": lambda: channels.phoneme_table(subject, player),
        "cost": lambda: cost_table(subject.recognizer),
    }
    for part in args.parts or PARTS:
        started = time.process_time()
        report = measures[part]()
        print(f"{part}: {time.process_time() - started:.0f} s of CPU", file=sys.stderr)
        print(f"{report}\n", flush=True)
        if args.write_docs:
            replace_section(DOCS / "adaptation.md", part, report)


if __name__ == "__main__":
    try:
        main()
    except AvqError as error:
        raise SystemExit(str(error)) from None
