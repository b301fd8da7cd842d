"""Where the public corpora are. They train the shipped model and measure it."""

import os
from pathlib import Path

from avq.errors import OptionError

VARIABLE = "AVQ_CORPORA"
# Relative to the checkout, so that tests and benchmarks find it from any working directory.
DEFAULT_FOLDER = Path(__file__).resolve().parents[3].parent / "shared" / "corpora"


def find_corpora() -> Path:
    """Return the folder that holds commands-en, speech-en, noise and the other corpora."""
    folder = Path(os.environ.get(VARIABLE) or DEFAULT_FOLDER)
    if not (folder / "commands-en").is_dir():
        raise OptionError(f"no corpora in {folder}: set {VARIABLE} to the folder that holds them")
    return folder
