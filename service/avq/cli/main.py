"""The `avq` command.

Each command is a module of this package with `add_arguments(parser)` and `run(args)`, which may
return an exit status. Only the chosen module is imported, and it imports the engine inside `run`:
NumPy and numba take longer to load than `--help`, or a minute of audio, takes to serve.
"""

import argparse
import atexit
import gc
import importlib
import os
import sys

from avq.cli.terminal import guarded, show

COMMANDS = {
    "recognize": "print the words or sentences heard in audio files",
    "phonemes": "print the phonemes heard in audio files",
    "enroll": "add a word to a model, from recordings or from its spelling",
    "train": "make a model from a folder with one subfolder a word",
    "grammar": "check a grammar: its size, guesses, near-twins and some sentences",
    "tune": "set each word's sensitivity for a budget of false alarms",
    "upgrade": "rebuild a model's words on the shipped networks",
    "download": "fetch the second look's network, once",
    "evaluate": "measure a model on a folder with one subfolder a word",
    "inspect": "describe a model, or show how it hears a recording",
    "codebook": "fit the phoneme codebook on your own audio",
    "cluster": "sort unlabelled recordings with a self-organising map",
    "profiles": "manage what a server has learned about speakers",
    "bench": "measure how many live streams a server can take",
}
_WITH_SUBCOMMANDS = {"profiles"}


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    # Our matrices are small: more threads would only spin. This must precede NumPy's import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Otherwise the collector walks numba's many objects again and again, on import and on exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    return guarded(lambda: _dispatch(arguments))


def _dispatch(arguments: list[str]) -> int | None:
    name = arguments[0] if arguments else None
    if name in ("-V", "--version"):
        from importlib.metadata import version

        show(f"avq {version('avq')}")
        return 0
    if name not in COMMANDS:
        overview = _overview()
        overview.parse_args(arguments[:1])  # Exits on --help, or on a name that is no command.
        overview.print_help(sys.stderr)
        return 2
    command = importlib.import_module(f"avq.cli.{name}")
    # No abbreviations, or --mode would pass for --model where a command has only that.
    parser = argparse.ArgumentParser(f"avq {name}", description=command.__doc__, allow_abbrev=False)
    command.add_arguments(parser)
    # Plain parsing stops a list of files at the first option: `enroll WORD --model M a.wav`.
    # The other kind cannot cope with subcommands or with `--`.
    plain = "--" in arguments or name in _WITH_SUBCOMMANDS
    parse = parser.parse_args if plain else parser.parse_intermixed_args
    status: int | None = command.run(parse(arguments[1:]))
    return status


def _overview() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "avq",
        description="Spoken commands: your own words, in any language, from three takes.",
        epilog="`avq COMMAND --help` describes a command. avq-serve and avq-mic listen live.",
    )
    parser.add_argument("-V", "--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser
