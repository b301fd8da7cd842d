"""Fetch the second look's network: the first blocks of OpenAI's whisper-tiny.

This is the only command that reaches the internet. It reads 151 MB from huggingface.co, checks
their hash, and keeps 13 MB in $AVQ_DATA, by default ~/.local/share/avq.
"""

import argparse
import contextlib
import tempfile
from pathlib import Path

from avq.cli.terminal import note, show
from avq.errors import AvqError, ModelError, OptionError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        metavar="DIR",
        help="take model.safetensors from this folder, and leave the network alone",
    )


def run(args: argparse.Namespace) -> None:
    from avq.model.whisper_file import HUB_FILE, install_whisper, read_whisper, whisper_path

    with contextlib.suppress(ModelError):
        read_whisper(whisper_path())
        show(f"The second look's network is already in {whisper_path()}")
        return
    if args.folder:
        source = args.folder / HUB_FILE if args.folder.is_dir() else args.folder
        if not source.is_file():
            raise OptionError(f"there is no {source}: name the folder that holds {HUB_FILE}")
        path = install_whisper(source)
    else:
        whisper_path().parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=whisper_path().parent) as folder:
            path = install_whisper(_fetch(Path(folder)))
    show(f"Saved the second look's network as {path}")


def _fetch(folder: Path) -> Path:
    from huggingface_hub import hf_hub_download

    from avq.model.whisper_file import HUB_FILE, HUB_NAME

    note(f"Fetching {HUB_NAME}")
    try:
        return Path(hf_hub_download(HUB_NAME, HUB_FILE, local_dir=folder))
    except Exception as error:  # The hub's client raises those of several HTTP libraries.
        raise AvqError(
            f"cannot fetch {HUB_NAME} ({str(error).partition(chr(10))[0]}): try again, or copy its"
            f" {HUB_FILE} into a folder and run `avq download FOLDER`"
        ) from error
