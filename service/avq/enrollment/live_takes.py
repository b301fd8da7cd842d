"""Cutting takes out of live audio, so that nobody has to press a key for each."""

from collections.abc import Iterator

import numpy as np

from avq.arrays import Floats, Seconds
from avq.enrollment.takes import MAX_TAKE_SECONDS, SILENT, TakeFinder
from avq.errors import AudioError

PATIENCE: Seconds = 6.0  # To wait for speech.
MIN_SPEECH: Seconds = 0.1  # Anything shorter is a click or a breath.
CLOSING_PAUSE: Seconds = 0.7  # Longer than a pause inside a phrase.
_CHECK_INTERVAL: Seconds = 0.1


def record_take(finder: TakeFinder, blocks: Iterator[Floats]) -> Floats:
    """Read blocks at the finder's rate until someone has spoken and paused; return the audio."""
    samples, checked, step = np.zeros(0, np.float32), 0.0, finder.space.frame_seconds
    for block in blocks:
        samples = np.concatenate([samples, block])
        if (now := len(samples) / finder.rate) < checked + _CHECK_INTERVAL:
            continue
        checked = now
        spans = [
            (a * step, b * step)
            for a, b in finder.listen(samples)[1]
            if (b - a) * step >= MIN_SPEECH
        ]
        if not spans and now > PATIENCE:
            break
        if spans and now - spans[-1][1] >= CLOSING_PAUSE:
            return samples[round(max(spans[0][0] - CLOSING_PAUSE, 0) * finder.rate) :]
        if spans and now - spans[0][0] > MAX_TAKE_SECONDS + CLOSING_PAUSE:
            raise AudioError("the speech went on without a pause; is someone else talking?")
    raise AudioError(SILENT)
