"""Options that several commands share."""

import argparse
from pathlib import Path


def natural_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, 0 or more")
    return int(text)


def add_audio_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("audio", nargs="+", metavar="AUDIO", help="WAV, FLAC, MP3, M4A and others")
    parser.add_argument(
        "--channel", type=natural_number, metavar="N", help="hear only this one; the first is 1"
    )


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", type=Path, metavar="M", help="the model file (default: the shipped model)"
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object a line")


def add_listening(parser: argparse.ArgumentParser) -> None:
    """The options that say how the recogniser listens."""
    add_mode(parser)
    parser.add_argument(
        "--sensitivity",
        type=float,
        default=0.5,
        metavar="S",
        help="0 to 1; higher misses fewer words and accepts more others (default: %(default)s)",
    )


def add_grammar(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--grammar", type=Path, metavar="G", help="hear this grammar's sentences, in place of words"
    )


def add_mode(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--mode",
        choices=("isolated", "spot"),
        default="isolated",
        help="isolated (the default): words between pauses; spot: also inside running speech",
    )
    parser.add_argument(
        "--no-second-look",
        dest="second_look",
        action="store_false",
        help="judge by the encoder alone: quicker, with more errors",
    )
