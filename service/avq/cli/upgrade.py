"""Rebuild a model's words on the shipped networks, with no new recording.

The file as it was is kept beside it, with its identity in its name.
"""

import argparse
import shutil
from pathlib import Path

from avq.cli.terminal import counted, note, show, warn


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="M", help="the model file to change")


def run(args: argparse.Namespace) -> None:
    from avq.enrollment.upgrade import upgraded
    from avq.families import require_learned
    from avq.model.editing import check_destination, sole_writer
    from avq.model.file import load_model, save_model
    from avq.model.whisper_file import MISSING, is_missing

    path, shipped = args.model, load_model()
    check_destination(path)
    with sole_writer(path):
        old = load_model(path)
        require_learned(old, "be upgraded")
        new = upgraded(old, shipped)
        if is_missing(new):
            note(MISSING)
        if new.identity == old.identity:
            show(f"{path} is up to date")
            return
        backup = path.with_name(f"{path.stem}.{old.identity}{path.suffix}")
        shutil.copy2(path, backup)
        save_model(new, path)
    if old.encoder.identity != new.encoder.identity:
        if weaker := [repr(w.name) for w in new.words if not (w.has_band_powers or w.second_look)]:
            warn(
                f"{', '.join(weaker)}: no band powers were stored, so these were translated and"
                " have no second look. New takes, with --replace, would be heard better"
            )
        if set(old.codebook.labels) != set(new.codebook.labels):
            warn("its own phoneme codebook does not fit the new encoder: run `avq codebook` again")
    show(f"Upgraded {counted(len(new.words), 'word')} in {path}; the old file is {backup}")
