"""A picture of a DTW-SOM."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from avq.arrays import Floats
from avq.evaluation.plots import new_figure
from avq.papers.clustering import Node

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def map_figure(nodes: Sequence[Node]) -> Figure:
    """Each node's template, under its place, its number of recordings and its phonemes."""
    rows, columns = nodes[-1].row + 1, nodes[-1].column + 1
    figure = new_figure(max(2 * columns, 4), 1.2 * rows + 0.2)
    titles = [
        f"{node.row + 1},{node.column + 1}: {len(node.files)} files\n{' '.join(node.phonemes[:8])}"
        for node in nodes
    ]
    draw_map(figure.subplots(), [node.template for node in nodes], columns, titles)
    return figure


def draw_map(axes: Axes, templates: Sequence[Floats], columns: int, titles: Sequence[str]) -> None:
    """Draw as the paper's figure 3 does: time to the right, and light shades for high values."""
    longest = max(map(len, templates))
    low, high = np.percentile(np.concatenate(templates), [1, 99])
    for node, (template, title) in enumerate(zip(templates, titles, strict=True)):
        top, left = divmod(node, columns)
        extent = left, left + 0.94 * len(template) / longest, top + 0.95, top + 0.3
        axes.imshow(
            template.T, "gray", vmin=low, vmax=high, origin="lower", extent=extent, aspect="auto"
        )
        axes.text(left, top + 0.28, title.strip(), size=8, va="bottom")
    axes.set(xlim=(0, columns), ylim=(len(templates) // columns, 0))
    axes.set_axis_off()
