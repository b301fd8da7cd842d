"""Check a grammar: its size, guessed pronunciations, near-twins and some of its sentences."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from avq.cli.arguments import add_json, add_model, natural_number
from avq.cli.listening import open_grammar, open_recognizer
from avq.cli.terminal import counted, show, show_json, show_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("grammar", type=Path, metavar="G", help="YAML, in Home Assistant's format")
    add_model(parser)
    parser.add_argument(
        "--samples", type=natural_number, default=8, metavar="N", help="default: %(default)s"
    )
    add_json(parser)


def run(args: argparse.Namespace) -> None:
    from avq.grammar.report import near_twins, samples
    from avq.grammar.text import normalised

    recognizer = open_recognizer(args.model, second_look=False)
    grammar = recognizer.grammars.get(open_grammar(args.grammar, recognizer)).compiled
    intents = sorted({intent for intent, _ in grammar.intents.values()})
    recorded = sorted(set(map(normalised, recognizer.vocabulary)).intersection(grammar.words))
    guessed = {word: [*map(" ".join, grammar.pronunciations[word])] for word in grammar.guessed}
    twins = [(first.text, second.text) for first, second in near_twins(grammar)]
    drawn = samples(grammar, args.samples)
    if args.json:
        sizes = {
            "sentences": grammar.sentences,
            "words": len(grammar.words),
            "arcs": len(grammar.graph.arcs),
        }
        found = {"recorded": recorded, "guessed": guessed, "near_twins": twins}
        show_json({"intents": intents, **sizes, **found, "samples": [s._asdict() for s in drawn]})
        return
    show(
        f"{counted(len(intents), 'intent')}, {counted(len(grammar.words), 'word')} and"
        f" {grammar.sentences:,} sentences, as a graph of {len(grammar.graph.arcs):,} arcs"
    )
    if recorded:
        show(f"From the model: {', '.join(recorded)}")
    tables: dict[tuple[str, ...], Sequence[Sequence[str]]] = {
        ("guessed", "as"): [(word, " | ".join(ways)) for word, ways in guessed.items()],
        ("near-twins", ""): twins,
        ("samples", "intent", "slots"): [
            (s.text, s.intent, json.dumps(s.slots, ensure_ascii=False)) for s in drawn
        ],
    }
    for header, rows in tables.items():
        if rows:
            show()
            show_table(header, rows)
