"""Sort unlabelled recordings, one word each, onto a map where neighbours sound alike.

Prints the map, with the number of recordings at each node, and then each node's files, the most
typical first. The map is a DTW-SOM.
"""

import argparse
import re
from pathlib import Path

from avq.cli.arguments import add_json
from avq.cli.codebook import add_space, load_space
from avq.cli.terminal import progress_bar, show, show_json, show_table, warn


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="recordings, in any subfolders")
    parser.add_argument(
        "--size",
        type=_shape,
        metavar="ROWSxCOLUMNS",
        help="of the map (default: 4x5, or less for under 40 recordings)",
    )
    parser.add_argument("--plot", type=Path, metavar="IMAGE", help="draw each node's template")
    add_space(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> None:
    from avq.enrollment.from_folders import read_unlabelled
    from avq.evaluation import map_plot, plots
    from avq.papers import clustering

    if args.size:
        clustering.check_shape(args.size)
    if args.plot:
        plots.check_image_path(args.plot)
    model = load_space(args)
    with progress_bar("Reading") as progress:
        words = read_unlabelled(args.folder, model, warn, progress)
    with progress_bar("Sorting") as progress:
        nodes = clustering.cluster(words, model.codebook, args.size, args.seed, progress)
    if args.plot:
        plots.save_figure(map_plot.map_figure(nodes), args.plot)

    if args.json:
        for node in nodes:
            place = {"row": node.row + 1, "column": node.column + 1}
            show_json({**place, "phonemes": node.phonemes, "files": list(map(str, node.files))})
        return
    columns = nodes[-1].column + 1
    cells = [f"{len(node.files) or '.'} {' '.join(node.phonemes[:5])}" for node in nodes]
    rows = [[row + 1, *cells[row * columns :][:columns]] for row in range(nodes[-1].row + 1)]
    show_table(["", *map(str, range(1, columns + 1))], rows)
    for node in nodes:
        if node.files:
            show()
            show(f"node {node.row + 1},{node.column + 1}  {' '.join(node.phonemes)}".rstrip())
            for path in node.files:
                show(f"  {path}")


def _shape(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch("([0-9]{1,9})[xX]([0-9]{1,9})", text)):
        raise argparse.ArgumentTypeError(f"expected rows and columns such as 4x5, not {text!r}")
    return int(found[1]), int(found[2])
