"""The parts that each experiment's section of the page is made of."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from avq.evaluation.plots import save_figure
from benchmarks.report import DOCS


def spread(values: ArrayLike, digits: int = 1) -> str:
    """The mean and standard deviation over seeds."""
    seeds = np.asarray(values, float)
    return f"{seeds.mean():.{digits}f} ± {seeds.std(ddof=1):.{digits}f}"


def is_below(ours: ArrayLike, theirs: ArrayLike) -> bool:
    """Say whether one is lower by over two standard errors, seed for seed."""
    gaps = np.asarray(theirs, float) - np.asarray(ours, float)
    return bool(gaps.mean() > 2 * gaps.std(ddof=1) / np.sqrt(len(gaps)))


def verdicts(claims: Mapping[str, object]) -> str:
    return "\n".join(
        f"- **{'Held' if held else 'Did not hold'}:** {claim}." for claim, held in claims.items()
    )


def picture(figure: Figure, name: str, description: str) -> str:
    """Save a figure beside the page, and return the line that shows it."""
    (DOCS / "papers").mkdir(exist_ok=True)
    save_figure(figure, DOCS / "papers" / f"{name}.png")
    return f"![{description}](papers/{name}.png)"


def section(*parts: str) -> str:
    return "\n\n".join(["", *parts, ""]).removeprefix("\n").removesuffix("\n")
