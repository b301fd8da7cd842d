"""Every part of a command must fit.

In a mean over a whole phrase, one wrong word hardly shows. So the worst stretch of the path sets a
ceiling on the log-odds. A recorded word's stretch is compared with its own mean. A typed word's is
compared with the sounds that fit those frames best, since its frames vary more in how well they do.
"""

import numpy as np

from avq.arrays import Floats, Ints
from avq.dtw.match import Alignment
from avq.features.encoder import SPEECH
from avq.kernels.jit import kernel
from avq.model.model import Space

_LONG = 0.8  # Seconds. A shorter word's mean already shows much of any dip.


def ceiling(
    template: Floats,
    frames: Floats,
    alignment: Alignment,
    log_odds: float,
    best_fits: Floats | None,
    space: Space,
    well_known: bool,
) -> float:
    """Return the most log-odds that a template may have. A typed one comes with `best_fits`.

    A word is `well_known` if many takes have shown where its threshold belongs.
    """
    rule, scoring = space.calibration.fitting, space.calibration.scoring
    allowed = rule.recorded_dip if best_fits is None else rule.typed_dip
    short = max(1 - len(template) * space.frame_seconds / _LONG, 0)
    slack = short * (1.0 if well_known else rule.short_dip)
    expected = np.full(len(frames), alignment.score, np.float32) if best_fits is None else best_fits
    cells = np.empty(len(frames) + len(template), np.float32)
    template = np.require(template, requirements=["C", "W"])  # Or numba would compile once more.
    count, left_out = _dips(
        template, frames, alignment.path, alignment.end, expected, scoring.clear_speech, cells
    )
    width = space.frames(rule.sound)
    dip = max(worst_stretch(cells[:count], width) - slack, rule.left_out_dip * left_out / width)
    return scoring.sharpness * (allowed - dip) + rule.credit * log_odds


@kernel
def worst_stretch(dips: Floats, width: int) -> float:
    """Return the highest mean of `width` dips in a row."""
    total, worst = 0.0, 0.0
    for place in range(len(dips)):
        total += dips[place] - (dips[place - width] if place >= width else 0)
        worst = max(worst, total)
    return worst / width


@kernel
def _dips(
    template: Floats,
    frames: Floats,
    path: Ints,
    end: int,
    expected: Floats,
    clear_speech: float,
    dips: Floats,
) -> tuple[int, float]:
    """Set how far each cell of the path falls short. Count them, and the speech outside it."""
    count, j, left_out = 0, 0, 0.0
    for t in range(len(frames)):
        # The gaps inside a phrase are no sounds, and vary freely.
        weight = min(max(frames[t, SPEECH] / clear_speech, 0), 1)
        if not path[0] <= t < end:
            left_out += weight
            continue
        first = j if j < len(path) and path[j] == t else j - 1
        while j < len(path) and path[j] == t:
            j += 1
        for row in range(first, j):
            similarity = np.float32(0)
            for column in range(template.shape[1]):
                similarity += template[row, column] * frames[t, column]
            dips[count] = weight * (expected[t] - similarity)
            count += 1
    return count, left_out
