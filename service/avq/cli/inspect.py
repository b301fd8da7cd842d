"""Describe a model. With --audio, show how it hears a recording, and so why a word was missed."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from avq.cli.arguments import add_json, add_listening
from avq.cli.listening import open_recognizer
from avq.cli.terminal import counted, show, show_json, show_table
from avq.errors import OptionError

if TYPE_CHECKING:
    from avq.model.model import Model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", nargs="?", type=Path, metavar="M", help="default: the shipped model"
    )
    # Every other command takes its model this way, so hands will type it.
    parser.add_argument("--model", dest="named_model", type=Path, help=argparse.SUPPRESS)
    add_json(parser)
    recording = parser.add_argument_group("a recording")
    recording.add_argument("--audio", type=Path, help="list its utterances and their candidates")
    recording.add_argument(
        "--plot",
        type=Path,
        metavar="IMAGE",
        help="draw its bands, phonemes and best warping path (.png, .svg or .pdf)",
    )
    recording.add_argument(
        "--word", metavar="W", help="draw this word's path (default: the best candidate's)"
    )
    add_listening(parser)
    parser.add_argument(
        "--wav",
        type=Path,
        help="write the template of --word as sound (for models of bands or cepstra)",
    )


def run(args: argparse.Namespace) -> None:
    from avq.model.file import load_model

    if args.plot and not args.audio:
        raise OptionError("--plot draws a recording: give one with --audio")
    if args.wav and not args.word:
        raise OptionError("--wav plays one word's template: name it with --word")
    if args.word and not (args.plot or args.wav):
        raise OptionError("--word chooses the word for --plot or --wav: give one of them")
    args.model = args.model or args.named_model
    model = load_model(args.model)
    if args.wav:
        from avq.families import family_of
        from avq.papers.synthesis import save_template_wav

        if family_of(model).learned:
            raise OptionError(
                "the learned encoder's templates hold no spectrum to play: train a model with"
                " --features bands or --features cepstrum"
            )
        save_template_wav(model, args.word, args.wav)
    if args.audio:
        _show_recording(model, args)
    elif not args.wav:
        _show_model(model, args)


def show_words(model: Model) -> None:
    seconds = model.encoder.frame_seconds
    show_table(
        ["word", "takes", "templates", "seconds", "sensitivity", "typed as"],
        [
            [
                word.name,
                word.take_count,
                len(word.templates),
                f"{len(word.templates[0]) * seconds:.2f}",
                f"{word.sensitivity:.2g}",
                " ".join(word.phonemes),
            ]
            for word in model.words
        ],
    )


def _show_model(model: Model, args: argparse.Namespace) -> None:
    from avq.model.file import shipped_model_path
    from avq.model.whisper_file import is_missing

    path, encoder = args.model or shipped_model_path(), model.encoder
    phonemes = sorted(set(model.codebook.labels))
    if args.json:
        show_json(
            {
                "file": str(path),
                "identity": model.identity,
                "features": encoder.name,
                "encoder": encoder.identity,
                "second_look": bool(model.second_look) and not is_missing(model),
                "phonemes": phonemes,
                "words": model.vocabulary,
            }
        )
        return
    show(f"Model        {path}, {path.stat().st_size / 1e6:.2f} MB, identity {model.identity}")
    show(
        f"Features     {encoder.name} {encoder.identity}: {encoder.dimensions} dimensions every "
        f"{encoder.frame_seconds * 1000:.0f} ms"
    )
    if not model.second_look:
        show("Second look  none in this model; `avq upgrade` adds one to a model of the encoder")
    else:
        show(f"Second look  {'off until `avq download` is run' if is_missing(model) else 'on'}")
    show(f"Codebook     {counted(len(model.codebook.labels), 'prototype')} of {' '.join(phonemes)}")
    show()
    show_words(model)


def _show_recording(model: Model, args: argparse.Namespace) -> None:
    from avq.evaluation import plots
    from avq.evaluation.diagnosis import diagnose
    from avq.families import require_learned

    if args.plot:
        require_learned(model, "draw a --plot")
        plots.check_image_path(args.plot)
    recognizer = open_recognizer(args.model, args.second_look)
    found = diagnose(
        recognizer, args.audio, args.word, mode=args.mode, sensitivity=args.sensitivity
    )
    if args.json:
        for utterance in found.utterances:
            show_json(
                {
                    "start": round(utterance.start, 3),
                    "end": round(utterance.end, 3),
                    "verdict": utterance.verdict,
                    "phonemes": utterance.phonemes,
                    "candidates": {c.word: round(c.confidence, 4) for c in utterance.candidates},
                }
            )
    elif found.utterances:
        show_table(
            ["start", "end", "verdict", "candidates", "phonemes"],
            [
                [
                    f"{utterance.start:.2f}",
                    f"{utterance.end:.2f}",
                    utterance.verdict,
                    ", ".join(f"{c.word} {c.confidence:.2f}" for c in utterance.candidates[:3]),
                    " ".join(utterance.phonemes),
                ]
                for utterance in found.utterances
            ],
        )
    else:
        show("No speech was heard.")
    if args.plot:
        plots.save_figure(plots.recording_figure(found), args.plot)
