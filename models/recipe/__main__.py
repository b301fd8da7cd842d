"""Train the shipped model from the corpora: python -m models.recipe WORK MORE -o words.npz

Each stage keeps its result in WORK, so a run that was stopped goes on where it was. Delete a
stage's file there to do it again. MORE is the folder that the corpora's more-speech.py laid out.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from avq.cli.arguments import natural_number
from avq.cli.terminal import guarded, note, progress_bar
from avq.datasets.corpora import find_corpora
from avq.errors import OptionError
from avq.features.whisper import BLOCKS
from avq.model.file import load_model, save_model
from avq.model.migration import migration_path
from avq.model.whisper_file import HUB_NAME, installed_whisper
from models.recipe import corpus, head, teacher
from models.recipe.batches import Batches
from models.recipe.checkpoints import kept
from models.recipe.fit import fit_encoder
from models.recipe.material import gather
from models.recipe.migration import fit_migration
from models.recipe.shipped import with_commands, wordless_model
from models.recipe.whisper import Whisper, hub_weights

ENCODER_STEPS = 34_000
HEAD_BATCHES, HEAD_STEPS = 600, 6000
MIGRATION_STEPS = 6000
_STEPS_PER_REPORT = 250


def main() -> int:
    parser = argparse.ArgumentParser("python -m models.recipe", description=__doc__)
    add = parser.add_argument
    add("work", type=Path, metavar="WORK")
    add("more", type=Path, metavar="MORE")
    add("-o", "--output", type=Path, required=True, metavar="M")
    add("--seed", type=natural_number, default=0)
    add("--steps", type=natural_number, default=ENCODER_STEPS, help="of the encoder's fit")
    add(
        "--earlier",
        type=Path,
        nargs="*",
        default=[],
        metavar="M",
        help="the model of each earlier release, to fit migrations from and to",
    )
    args = parser.parse_args()
    return guarded(lambda: run(args))


def run(args: argparse.Namespace) -> None:
    if not installed_whisper():
        raise OptionError("the shipped words need the second look: run `avq download`")
    work, seed, earlier = args.work, args.seed, [*map(load_model, args.earlier)]
    work.mkdir(parents=True, exist_ok=True)
    note("Reading the corpora and timing their words")
    recordings, rooms = gather(find_corpora(), args.more, work, seed), corpus.rooms(find_corpora())

    @cache
    def batches() -> Batches:
        return Batches(recordings, rooms, np.random.default_rng(seed))

    def teach() -> teacher.TeacherVectors:
        whisper = Whisper(hub_weights(teacher.NAME), teacher.BLOCKS)
        projection = teacher.discriminant(teacher.word_pairs(whisper, batches()), head.DIMENSIONS)
        with progress_bar("Encoding with the teacher") as progress:
            return teacher.TeacherVectors(whisper, *projection, recordings, progress)

    @cache
    def teacher_vectors() -> teacher.TeacherVectors:
        return kept(work / "teacher.pickle", teach)

    def fit_head() -> head.FittedHead:
        whisper, usual = (
            Whisper(hub_weights(HUB_NAME), BLOCKS),
            batches().transcripts.usual_frames(),
        )
        examples = [
            head.draw_example(whisper, batches(), teacher_vectors()) for _ in range(HEAD_BATCHES)
        ]
        return head.fit_head(examples, usual, HEAD_STEPS, seed, _reporter("head"))

    encoder, spelling = kept(
        work / "encoder.pickle",
        lambda: fit_encoder(
            batches(),
            teacher_vectors(),
            args.steps,
            seed,
            work / "encoder.pt",
            _reporter("encoder"),
        ),
    )
    fitted_head = kept(work / "head.pickle", fit_head)
    note("Fitting the codebook and the words")
    model = with_commands(
        wordless_model(encoder, spelling, fitted_head, recordings, seed), recordings, rooms, seed
    )
    save_model(model, args.output)
    for old in earlier:
        for source, target in (old, model), (model, old):
            path = migration_path(source.encoder.identity, target.encoder.identity)
            note(f"Fitting {path}")
            path.write_bytes(
                fit_migration(source, target, recordings, MIGRATION_STEPS, seed).to_bytes()
            )


def _reporter(name: str) -> Callable[[int, dict[str, float]], None]:
    sums: Counter[str] = Counter()

    def report(step: int, losses: dict[str, float]) -> None:
        sums.update(losses)
        if step % _STEPS_PER_REPORT == 0:
            means = (f"{loss} {total / _STEPS_PER_REPORT:.3f}" for loss, total in sums.items())
            note(f"{name}, step {step}: {', '.join(means)}")
            sums.clear()

    return report


if __name__ == "__main__":
    sys.exit(main())
