"""Measure a model on a folder with one subfolder a word.

Subfolders of words that the model lacks, and _unknown_, should give no event.

With --grammar, DIR holds recordings of sentences instead. Their slots are in DIR.json, by each
file's name without its ending, or their words are in DIR/text, as lines of that name and the words.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from avq.cli.arguments import add_grammar, add_json, add_listening, add_model, natural_number
from avq.cli.listening import open_grammar, open_recognizer
from avq.cli.terminal import FAILED, counted, progress_bar, show, show_json, show_table, warn
from avq.errors import OptionError

if TYPE_CHECKING:
    from avq.evaluation.folders import Evaluation
    from avq.evaluation.measures import ClipResult, Rate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")
    add_model(parser)
    add_listening(parser)
    add_grammar(parser)
    parser.add_argument(
        "--worst",
        type=natural_number,
        default=10,
        metavar="N",
        help="how many of the worst files to list (default: %(default)s)",
    )
    parser.add_argument(
        "--plot",
        type=Path,
        metavar="IMAGE",
        help="draw the confusion matrix, and misses against false accepts (.png, .svg or .pdf)",
    )
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from avq.datasets.folders import find_word_folders
    from avq.evaluation import plots
    from avq.evaluation.folders import evaluate_folders

    if args.grammar:
        return _evaluate_sentences(args)
    if args.plot:
        plots.check_image_path(args.plot)
    recognizer = open_recognizer(args.model, args.second_look)
    folders = find_word_folders(args.folder, warn)
    options = {"mode": args.mode, "sensitivity": args.sensitivity}
    with progress_bar("Listening") as progress:
        found = evaluate_folders(recognizer, folders, options, warn, progress)
    (_show_as_json if args.json else _show_as_text)(found, args.worst)
    if args.plot:
        plots.save_figure(plots.evaluation_figure(found.clips, 1 - args.sensitivity), args.plot)
    return FAILED if found.unread else 0


def _evaluate_sentences(args: argparse.Namespace) -> int:
    from avq.evaluation.sentences import evaluate_sentences

    if args.plot:
        raise OptionError("--plot draws words, so it does not go with --grammar")
    recognizer = open_recognizer(args.model, args.second_look)
    grammar = open_grammar(args.grammar, recognizer)
    options = {"grammar": grammar, "mode": args.mode, "sensitivity": args.sensitivity}
    with progress_bar("Listening") as progress:
        found = evaluate_sentences(recognizer, args.folder, options, warn, progress)
    wrong = [clip for clip in found.clips if not clip.is_right][: args.worst]
    if args.json:
        worst = [{"file": c.name, "label": c.label, "heard": c.texts} for c in wrong]
        show_json(_figures(found.measures()) | {"worst": worst, "unread": found.unread})
    else:
        show_table(["measure", "result"], found.measures().items())
        if wrong:
            show()
            rows = [[c.name, c.label or "nothing", "; ".join(c.texts) or "nothing"] for c in wrong]
            show_table(["worst files", "label", "heard"], rows)
    return FAILED if found.unread else 0


def _figures(rates: dict[str, Rate]) -> dict[str, object]:
    counts = {name: [rate.count, rate.total] for name, rate in rates.items()}
    return {name: rate.fraction for name, rate in rates.items()} | {"counts": counts}


def _show_as_json(found: Evaluation, worst: int) -> None:
    show_json(
        _figures(found.measures())
        | {
            "words": {word: _figures(rates) for word, rates in found.measures_by_word().items()},
            "noise": {"events": found.noise_events, "seconds": round(found.noise_seconds, 3)},
            "worst": [
                {"file": clip.name, "word": clip.word, "heard": clip.accepted}
                for clip in found.worst()[:worst]
            ],
            "unread": found.unread,
        }
    )


def _show_as_text(found: Evaluation, worst: int) -> None:
    show_table(["measure", "result"], found.measures().items())
    if found.noise:
        show(f"{counted(found.noise_events, 'event')} in {found.noise_seconds:.0f} s of noise")
    if by_word := found.measures_by_word():
        show()
        show_table(
            ["word", "top1_error", "correct", "mistaken for"],
            [
                [word, *rates.values(), ", ".join(f"{w} ({n})" for w, n in found.rivals(word))]
                for word, rates in by_word.items()
            ],
        )
    if clips := found.worst()[:worst]:
        show()
        show_table(["worst files", "heard"], [[clip.name, _heard(clip)] for clip in clips])


def _heard(clip: ClipResult) -> str:
    if clip.best is None:
        return "nothing"
    if not clip.accepted:
        return f"rejected; nearest {clip.best.word} ({clip.best.confidence:.2f})"
    return f"{', '.join(clip.accepted)} ({clip.best.confidence:.2f})"
