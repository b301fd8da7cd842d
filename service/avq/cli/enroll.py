"""Add a word to a model, or more takes to a word that it has.

The takes are AUDIO files or, if none is given, recorded from the microphone. A model file that
does not exist yet is created.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from avq.cli.arguments import natural_number
from avq.cli.inspect import show_words
from avq.cli.terminal import counted, fail, note, show, show_table, warn
from avq.errors import AudioError, ModelError, OptionError

if TYPE_CHECKING:
    from avq.enrollment.takes import Take
    from avq.model.model import Model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("word", nargs="?", metavar="WORD", help="its name, in any script")
    parser.add_argument(
        "audio",
        nargs="*",
        type=Path,
        metavar="AUDIO",
        help="recordings with one take or several; or a folder",
    )
    parser.add_argument("--model", type=Path, metavar="M", help="the model file to change")
    parser.add_argument(
        "--copy-shipped", action="store_true", help="start a new M with the shipped words"
    )
    parser.add_argument(
        "--replace", action="store_true", help="forget what M knew of WORD, instead of adding to it"
    )
    instead = parser.add_argument_group("instead of takes")
    instead.add_argument("--remove", action="store_true", help="remove WORD from M")
    instead.add_argument("--list", action="store_true", help="list M's words, or WORD's takes")
    instead.add_argument(
        "--remove-take", type=natural_number, metavar="N", help="fit WORD again without take N"
    )
    instead.add_argument(
        "--sensitivity", type=float, metavar="S", help="set WORD's own: 0 to 1, and usually 0.5"
    )
    instead.add_argument("--text", action="store_true", help="make WORD from its English spelling")
    instead.add_argument(
        "--phonemes",
        metavar="P",
        help='make WORD from these phonemes, such as "F UH N F"; `avq inspect` lists them',
    )
    microphone = parser.add_argument_group("microphone")
    microphone.add_argument(
        "--takes", type=natural_number, default=3, metavar="N", help="default: %(default)s"
    )
    microphone.add_argument(
        "--device", metavar="D", help="a number or name from `avq-mic --list-devices`"
    )


def run(args: argparse.Namespace) -> None:
    from avq.enrollment.from_folders import likeness_warnings
    from avq.model.editing import check_destination, sole_writer
    from avq.model.file import load_model, save_model
    from avq.model.whisper_file import MISSING, is_missing
    from avq.model.words import word_name

    _check_options(args)
    if args.list:
        model = load_model(args.model)
        _show_takes(model, args.word) if args.word else show_words(model)
        return
    word = word_name(args.word)
    check_destination(args.model)
    if args.copy_shipped and args.model.exists():
        warn(f"{args.model} exists, and keeps its own words: --copy-shipped is for a new file")
    # Recording takes a while, so the file is locked only afterwards, and then read again.
    before = _current_model(args)
    change = _prepare_change(before, word, args)
    with sole_writer(args.model):
        model = _current_model(args)
        if model.encoder.identity != before.encoder.identity:
            raise ModelError(f"{args.model} was replaced by another kind of model: enroll again")
        if args.replace and word in model.vocabulary:
            model = model.without_word(word)
        model = change(model)
        save_model(model, args.model)

    if is_missing(model):
        note(MISSING)
    for warning in likeness_warnings(model, [word]):
        warn(warning)
    if args.remove:
        done = f"Removed {word}"
    elif args.remove_take is not None:
        done = f"Removed take {args.remove_take} of {word}"
    elif args.sensitivity is not None:
        done = f"Set the sensitivity of {word} to {args.sensitivity:g}"
    else:
        takes, phonemes = model.word(word).take_count, " ".join(model.word(word).phonemes)
        sources = filter(None, [phonemes, counted(takes, "take") if takes else ""])
        done = f"Enrolled {word} from {' and '.join(sources)}"
    show(f"{done}; {args.model} has {counted(len(model.words), 'word')}")


def _show_takes(model: Model, name: str) -> None:
    from avq.enrollment.words import take_distances

    word, step = model.word(name), model.encoder.frame_seconds
    distances = take_distances([take.vectors for take in word.takes])
    odd = model.calibration.thresholds.odd_distance
    rows = [
        [n, f"{len(take.vectors) * step:.2f}", f"{far:.2f}" + " (unlike them)" * bool(far > odd)]
        for n, (take, far) in enumerate(zip(word.takes, distances, strict=True), 1)
    ]
    show_table(["take", "seconds", "distance from the others"], rows)
    if word.take_count > len(word.takes):
        note(f"these are a sample of its {word.take_count} takes")


def _check_options(args: argparse.Namespace) -> None:
    typed = args.text or args.phonemes is not None
    edits = args.remove + (args.remove_take is not None) + (args.sensitivity is not None)
    if args.list and (args.audio or typed or edits):
        raise OptionError("--list changes nothing, so it takes only --model and a word")
    if not args.list and args.word is None:
        raise OptionError("name the word, as in `avq enroll open --model my.npz`")
    if not args.list and args.model is None:
        raise OptionError("name the file to write with --model: the shipped model is never changed")
    if bool(args.audio) + typed + edits > 1:
        raise OptionError(
            "give only one of AUDIO files, --text or --phonemes, --remove, --remove-take and"
            " --sensitivity"
        )
    if edits and args.replace:
        raise OptionError("--replace goes only with takes, --text or --phonemes")
    if not args.takes:
        raise OptionError("--takes must be at least 1")


def _current_model(args: argparse.Namespace) -> Model:
    from avq.model.file import load_model

    if args.model.exists() or (args.remove and not args.copy_shipped):
        return load_model(args.model)
    shipped = load_model()
    return shipped if args.copy_shipped else replace(shipped, words=())


def _prepare_change(model: Model, word: str, args: argparse.Namespace) -> Callable[[Model], Model]:
    from avq.enrollment.from_folders import take_warnings
    from avq.enrollment.typed import guess_warnings, typed_word
    from avq.enrollment.words import fit_words, without_take

    if args.remove:
        return lambda model: model.without_word(word)
    if args.remove_take is not None:
        return lambda model: without_take(model, word, args.remove_take - 1)
    if args.sensitivity is not None:
        return lambda model: model.with_word(
            replace(model.word(word), sensitivity=args.sensitivity)
        )
    if args.text or args.phonemes is not None:
        phonemes = None if args.phonemes is None else args.phonemes.split()
        for warning in () if phonemes else guess_warnings(word):
            warn(warning)
        return lambda model: model.with_word(typed_word(model, word, phonemes))
    if args.audio:
        takes = _read_takes(model, args.audio)
    else:
        from avq.cli.microphone_takes import record_takes

        takes = record_takes(model, word, args.takes, args.device)
    extends = word in model.vocabulary and not args.replace
    for warning in take_warnings(model, takes, model.word(word).takes if extends else ()):
        warn(warning)
    return lambda model: fit_words(model, {word: list(takes.values())})


def _read_takes(model: Model, paths: list[Path]) -> dict[str, Take]:
    """A take with no word in it is left out. A file that cannot be read stops the enrolment."""
    from avq.audio.files import read_audio
    from avq.datasets.folders import MAX_TAKE_FILE_SECONDS, audio_files, read_each
    from avq.enrollment.from_folders import named_takes
    from avq.enrollment.takes import TakeFinder

    paths = [file for path in paths for file in (audio_files(path) if path.is_dir() else [path])]
    read = partial(read_audio, rate=model.encoder.front_end.rate, max_seconds=MAX_TAKE_FILE_SECONDS)
    audio = dict(read_each(paths, read, fail))
    finder = TakeFinder(model)
    takes = dict(read_each(list(audio), lambda path: finder.takes(audio[path]), warn))
    if audio.keys() != set(paths) or not takes:
        raise AudioError("nothing was enrolled" if paths else "the folder holds no recordings")
    return {
        name: take
        for path, own in takes.items()
        for name, take in named_takes(str(path), own).items()
    }
