"""Measure a model on a folder with one subfolder a word.

Subfolders of words that the model lacks, and _unknown_, should give no event.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from avq.cli.arguments import add_json, add_listening, add_model, natural_number
from avq.cli.listening import open_recognizer
from avq.cli.terminal import FAILED, counted, progress_bar, show, show_json, show_table, warn

if TYPE_CHECKING:
    from avq.evaluation.folders import Evaluation
    from avq.evaluation.measures import ClipResult, Rate


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")
    add_model(parser)
    add_listening(parser)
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


def _show_as_json(found: Evaluation, worst: int) -> None:
    def figures(rates: dict[str, Rate]) -> dict[str, object]:
        counts = {name: [rate.count, rate.total] for name, rate in rates.items()}
        return {name: rate.fraction for name, rate in rates.items()} | {"counts": counts}

    show_json(
        figures(found.measures())
        | {
            "words": {word: figures(rates) for word, rates in found.measures_by_word().items()},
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
