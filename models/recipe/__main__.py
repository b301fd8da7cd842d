"""Train the shipped model from the corpora: python -m models.recipe -o models/words.npz

Needs the `encoder` extra and espeak-ng, and takes about an hour on one core.
"""

import argparse
import sys
from pathlib import Path

from avq.cli.arguments import natural_number
from avq.cli.terminal import guarded, note, progress_bar
from avq.errors import OptionError

STEPS = 24_000


def main() -> int:
    parser = argparse.ArgumentParser("python -m models.recipe", description=__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="M")
    parser.add_argument("--seed", type=natural_number, default=0)
    parser.add_argument("--steps", type=natural_number, default=STEPS, help="of the encoder's fit")
    parser.add_argument(
        "--rule", choices=("scl1", "scl2", "dcl", "ucl"), default="scl2", help="the codebook's"
    )
    parser.add_argument("--encoder-of", type=Path, metavar="M", help="keep this model's encoder")
    args = parser.parse_args()
    return guarded(lambda: run(args))


def run(args: argparse.Namespace) -> None:
    try:
        from models.recipe.fit import fit_encoder
        from models.recipe.material import gather
    except ModuleNotFoundError as error:
        raise OptionError(f"{error.name} is missing: pip install '.[encoder]'") from error
    from avq.datasets.corpora import find_corpora
    from avq.model.file import load_model, save_model
    from models.recipe.shipped import build_model

    if not args.output.resolve().parent.is_dir():
        raise OptionError(f"the folder {args.output.parent} does not exist")
    encoder = load_model(args.encoder_of).encoder if args.encoder_of else None
    note("Reading the corpora and timing their words, for about five minutes")
    recordings = gather(find_corpora(), args.seed)
    if encoder is None:
        with progress_bar("Fitting the encoder") as progress:
            encoder = fit_encoder(recordings, args.steps, args.seed, progress)
    note("Fitting the codebook and the words")
    save_model(build_model(encoder, recordings, args.rule, args.seed), args.output)


if __name__ == "__main__":
    sys.exit(main())
