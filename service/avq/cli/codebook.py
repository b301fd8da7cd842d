"""Fit a model's phoneme codebook to your own recordings.

Labels are found beside the recordings: X.TextGrid or X.phn for X.wav, or a CTM file whose
utterances are the recordings' names. SCL needs them. DCL and UCL learn without, and use any that
there are to name what they learned. The new model keeps the words of the one it starts from.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from avq.cli.arguments import natural_number
from avq.cli.terminal import note, progress_bar, show, warn

if TYPE_CHECKING:
    from avq.model.model import Model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="recordings, in any subfolders")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="M", help="the model file to write"
    )
    parser.add_argument(
        "--rule",
        choices=("scl1", "scl2", "dcl", "ucl"),
        help="the learning rule (default: scl2 if most frames have labels, else dcl)",
    )
    parser.add_argument(
        "--size", type=int, metavar="N", help="prototypes (default: by the amount of audio)"
    )
    parser.add_argument(
        "--labels",
        type=Path,
        metavar="PATH",
        help="a CTM file, or a folder of label files laid out like DIR (default: DIR)",
    )
    parser.add_argument("--tier", metavar="NAME", help="the TextGrid tier that holds the phones")
    add_space(parser)


def add_space(parser: argparse.ArgumentParser) -> None:
    """The options that say in which space, and from which seed, prototypes are fitted."""
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--model", type=Path, metavar="M", help="start from this model (default: the shipped one)"
    )
    source.add_argument(
        "--features",
        choices=("encoder", "bands", "cepstrum"),
        help="the shipped encoder, or one of the papers' front ends",
    )
    parser.add_argument(
        "--seed", type=natural_number, default=0, help="of the random choices (default: 0)"
    )


def load_space(args: argparse.Namespace) -> Model:
    from avq.model.file import load_model
    from avq.papers.words import empty_paper_model

    if args.features in (None, "encoder"):
        return load_model(args.model)
    return empty_paper_model(args.features)


def run(args: argparse.Namespace) -> None:
    from avq.enrollment.codebook import check_size, refit_codebook
    from avq.enrollment.codebook_frames import read_frames
    from avq.evaluation.measures import Rate
    from avq.model.editing import check_destination, sole_writer
    from avq.model.file import save_model

    check_destination(args.output)
    if args.size is not None:
        check_size(args.size)
    with sole_writer(args.output):
        base = load_space(args)
        with progress_bar("Reading") as progress:
            frames = read_frames(args.folder, base, args.labels, args.tier, warn, progress)
        refit = refit_codebook(base, frames, args.rule, args.size, args.seed)
        save_model(refit.model, args.output)
    labels = refit.model.codebook.labels
    show(f"{args.output}: {len(labels)} prototypes of {len(set(labels))} classes, by {refit.rule}")
    if refit.labelled:
        right = Rate(refit.right, refit.labelled)
        show(f"labelled frames right, of those it learned from: {right}")
    for remark in refit.remarks:
        note(remark)
