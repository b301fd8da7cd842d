"""From fine band powers to the log-mel input that Whisper's encoder was trained on."""

import numpy as np

from avq.arrays import Floats
from avq.features.bands import fine_front_end

# Whisper has no pre-emphasis. Below 100 Hz there is too little left of a voice to undo ours.
_DE_EMPHASIS = 1 / fine_front_end().emphasis.clip(1.5e-3)
_PEAK = 1.2  # In log10: that of speech whose samples peak at about one half.
_RANGE = 8.0


def whisper_input(powers: Floats) -> Floats:
    """Return (windows, bands), whatever the gain. Whisper's frame t is then our frame t."""
    logs = np.log10(powers * _DE_EMPHASIS + np.float32(1e-30))
    logs = np.maximum(logs - logs.max(), -_RANGE) + _PEAK
    # Whisper centres its frame t on window 2 t, and we centre ours on window 2 t + 1.
    shifted: Floats = (np.concatenate([logs[1:], logs[-1:]]) + 4) / 4
    return shifted
