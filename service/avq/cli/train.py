"""Make a model from a folder with one subfolder a word, from one take a word to thousands.

Subfolders named _unknown_, _silence_ and _background_noise_ hold what should not be accepted.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from avq.cli.arguments import natural_number
from avq.cli.terminal import counted, note, progress_bar, show, warn
from avq.errors import OptionError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="M", help="the model file to write"
    )
    parser.add_argument(
        "--method",
        choices=("random", "median", "lvq"),
        default="lvq",
        help="templates from takes drawn at random, from median takes, or tuned by DTW-LVQ "
        "(the default, and the best)",
    )
    parser.add_argument(
        "--features",
        choices=("encoder", "bands", "cepstrum"),
        default="encoder",
        help="the learned encoder (the default, and the best), or one of the papers' front ends",
    )
    parser.add_argument(
        "--model",
        type=Path,
        metavar="BASE",
        help="take the encoder and codebook, but no words, from this model instead of the "
        "shipped one",
    )
    parser.add_argument("--seed", type=natural_number, default=0, help="default: %(default)s")


def run(args: argparse.Namespace) -> None:
    from avq.datasets.folders import find_word_folders
    from avq.enrollment.from_folders import (
        likeness_warnings,
        read_counter_examples,
        read_takes,
        training_files,
        warn_briefly,
    )
    from avq.enrollment.words import fit_words
    from avq.families import family_of
    from avq.model.editing import check_destination, sole_writer
    from avq.model.file import load_model, save_model
    from avq.model.whisper_file import MISSING, is_missing
    from avq.papers.words import empty_paper_model

    check_destination(args.output)
    if args.features == "encoder":
        base = replace(load_model(args.model), words=())
    elif args.model:
        raise OptionError(f"--features {args.features} needs no encoder: leave out --model")
    else:
        base = empty_paper_model(args.features)
    folders = training_files(find_word_folders(args.folder, warn), warn)
    if (folders.other_words or folders.noise) and not family_of(base).learned:
        warn(f"a model of {base.encoder.name} features ignores counter-examples")
    with progress_bar("Reading") as reading:
        takes = read_takes(base, folders, warn, reading)
    with progress_bar("Fitting") as fitting:
        others = read_counter_examples(base, folders, warn)
        model = fit_words(base, takes, others, args.method, args.seed, fitting)
    with sole_writer(args.output):
        save_model(model, args.output)
    if is_missing(model):
        note(MISSING)
    warn_briefly(likeness_warnings(model, model.vocabulary), warn)
    count = sum(word.take_count for word in model.words)
    show(f"Wrote {args.output}: {counted(len(model.words), 'word')} from {counted(count, 'take')}")
