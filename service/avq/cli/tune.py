"""Set each word's sensitivity, so that your recordings give few enough false alarms.

DIR is laid out as for `avq evaluate`. _background_noise_ and _unknown_ hold what must stay silent:
the more hours of your room, the better. Folders of the model's words are optional, and should hold
takes that did not train it; they show what a threshold costs.
"""

from __future__ import annotations

import argparse
import math
from pathlib import Path
from typing import TYPE_CHECKING

from avq.cli.arguments import add_mode
from avq.cli.listening import open_recognizer
from avq.cli.terminal import progress_bar, show, show_table, warn
from avq.errors import ModelError, OptionError

if TYPE_CHECKING:
    from avq.evaluation.folders import Evaluation
    from avq.model.model import Model

_SHOWN_BUDGETS = (0.1, 1.0, 10.0)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR")
    add("--model", type=Path, metavar="M", required=True, help="the model file to change")
    add("--alarms-per-hour", type=float, metavar="X", required=True, help="of all words together")
    add_mode(parser)


def run(args: argparse.Namespace) -> None:
    from avq.datasets.folders import find_word_folders
    from avq.evaluation.folders import evaluate_folders
    from avq.evaluation.tuning import (
        tuned_sensitivities,
        with_sensitivities,
        with_usual_sensitivities,
    )
    from avq.model.editing import check_destination, sole_writer
    from avq.model.file import load_model, save_model
    from avq.recognition.recognizer import Recognizer

    if not 0 <= args.alarms_per_hour < math.inf:
        raise OptionError(f"--alarms-per-hour must be 0 or more, not {args.alarms_per_hour:g}")
    check_destination(args.model)
    stored, folders = load_model(args.model), find_word_folders(args.folder, warn)
    model = open_recognizer(args.model, args.second_look).model

    def hear(variant: Model, *, first: bool = False) -> Evaluation:
        recognizer = Recognizer(variant, second_look=args.second_look)
        with progress_bar("Listening") as progress:
            complain = warn if first else lambda _: None
            return evaluate_folders(recognizer, folders, {"mode": args.mode}, complain, progress)

    before = hear(model, first=True)
    if not (hours := before.other_seconds / 3600):
        raise OptionError(
            f"{args.folder} holds nothing that should stay silent: put recordings of your room in"
            f" {args.folder / '_background_noise_'}"
        )
    usual = with_usual_sensitivities(model)
    plain = before if usual.identity == model.identity else hear(usual)

    def sensitivities(budget: float) -> dict[str, float]:
        allowed = int(budget * hours)
        return tuned_sensitivities(model.vocabulary, plain.clips + plain.noise, allowed)

    chosen = sensitivities(args.alarms_per_hour)
    after = hear(with_sensitivities(model, chosen))
    with sole_writer(args.model):
        if load_model(args.model).identity != stored.identity:
            raise ModelError(f"{args.model} was changed meanwhile: tune it again")
        save_model(with_sensitivities(model, chosen), args.model)

    _show_words(model, chosen, before, after)
    budgets = sorted({*_SHOWN_BUDGETS, args.alarms_per_hour})
    _show_trade(plain, {budget: sensitivities(budget) for budget in budgets})
    alarms = after.alarms().total()
    show(
        f"Tuned {args.model}: {alarms} false alarms in {hours:.2f} h, {alarms / hours:.1f} an hour"
    )
    if 0 < args.alarms_per_hour * hours < 1:
        warn(f"only {1 / args.alarms_per_hour:.1f} h of recordings could confirm that rate")


def _show_words(
    model: Model, chosen: dict[str, float], before: Evaluation, after: Evaluation
) -> None:
    from avq.evaluation.measures import missed

    def row(name: str, old: float) -> list[object]:
        misses = [missed(clip for clip in e.clips if clip.word == name) for e in (before, after)]
        alarms = [e.alarms()[name] for e in (before, after)]
        return [name, f"{old:.2g}", f"{chosen[name]:.2g}", *alarms, *misses]

    header = ["word", "sensitivity", "now", "false alarms", "now", "missed", "now"]
    show_table(header, [row(word.name, word.sensitivity) for word in model.words])
    show()


def _show_trade(plain: Evaluation, choices: dict[float, dict[str, float]]) -> None:
    from avq.evaluation.measures import missed

    known = [(clip, clip.word) for clip in plain.clips if clip.word]
    if known:
        rows = [
            [f"{budget:g}", missed(clip.at_threshold(1 - chosen[word]) for clip, word in known)]
            for budget, chosen in choices.items()
        ]
        show_table(["alarms an hour", "would miss"], rows)
        show()
