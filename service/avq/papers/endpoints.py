"""Find utterances by their loudness, for the papers' front ends, which cannot tell speech.

Nothing is known of the gain or the noise in advance, and a clip may begin in mid-word. So each
frame looks back over all that is undecided: a frame is loud if it is well above the quietest of
those and within RANGE of the loudest, and an utterance is over once PAUSE frames are not loud.
"""

import numpy as np

from avq.arrays import Floats
from avq.decoding.detections import Detection
from avq.features.encoder import SPEECH
from avq.features.stream import Block
from avq.kernels.jit import helper, kernel
from avq.model.model import Model

# In frames of 10 ms.
PAUSE = 25
MIN_SPEECH = 8
MAX_SPEECH = 400
MIN_NOISE = 12  # Fewer near the quietest level are a word's own edges, as in a trimmed clip.
_MEMORY = MAX_SPEECH + 2 * PAUSE

# In decibels.
RANGE = 40.0
ABOVE_NOISE = 8.0
MIN_RISE = 7.0  # From the quietest frame to the loudest. Steady noise varies less.
_DIGITAL_SILENCE = -150.0  # It says nothing of the noise, so it never counts as the quietest.


def loud_utterances(model: Model, recording: Block) -> list[tuple[int, int]]:
    """Return the start and end of each utterance of a whole recording."""
    endpointer = LoudnessEndpointer(model)
    return [(u.start, u.end) for u in endpointer.decode(recording) + endpointer.finish()]


class LoudnessEndpointer:
    """Cuts one stream into utterances, in bounded memory. One over MAX_SPEECH has no frames."""

    def __init__(self, model: Model) -> None:
        encoder = model.encoder
        self._hop = encoder.front_end.hop
        self._samples = np.zeros(0, np.float32)  # Of the unfinished hop.
        self._powers = np.zeros(1, np.float32)  # From the hop before the next frame on.
        self._levels = np.zeros(0, np.float32)
        self._frames = np.zeros((0, encoder.dimensions - SPEECH), np.float32)
        self._first = 0  # The number of the first frame held.

    def decode(self, block: Block) -> list[Detection]:
        self._measure(block.samples)
        return self._utterances(block.frames)

    def finish(self) -> list[Detection]:
        """The end of a stream is a pause, however short its padding."""
        return self._utterances(np.ones((PAUSE + 2, self._frames.shape[1]), np.float32))

    def _measure(self, samples: Floats) -> None:
        joined = np.concatenate([self._samples, samples])
        whole = len(joined) - len(joined) % self._hop
        # Differences leave out any offset, and most hum.
        powers = np.square(np.diff(joined[:whole].reshape(-1, self._hop))).mean(1)
        self._samples, self._powers = joined[whole:], np.concatenate([self._powers, powers])

    def _utterances(self, frames: Floats) -> list[Detection]:
        count = len(frames)
        # Frames outrun the samples only when silence pads the end of the stream.
        powers = np.pad(self._powers, (0, max(count + 2 - len(self._powers), 0)))
        smoothed = (powers[:count] + powers[1 : count + 1] + powers[2 : count + 2]) / 3
        now, oldest, first = len(self._levels), 0, self._first
        levels = np.concatenate([self._levels, 10 * np.log10(smoothed + np.float32(1e-20))])
        held = np.concatenate([self._frames, frames])
        utterances = []
        while (found := _next_utterance(levels, oldest, now))[0] >= 0:
            start, end, now = found
            if end - start >= MIN_SPEECH:
                spoken = held[start:end] if end - start <= MAX_SPEECH else None
                utterances.append(Detection(first + start, first + end, first + now, None, spoken))
            oldest = end
        oldest = max(oldest, len(levels) - _MEMORY)
        self._powers, self._first = powers[count:], first + oldest
        self._levels, self._frames = levels[oldest:].copy(), held[oldest:].copy()
        return utterances


@kernel
def _next_utterance(levels: Floats, oldest: int, seen: int) -> tuple[int, int, int]:
    """Take in frames from `seen` on. Return (start, end, frames seen), or -1s if none ended."""
    for now in range(seen + 1, len(levels) + 1):
        first = max(oldest, now - _MEMORY)
        threshold = _threshold(levels, first, now)
        end = now
        while end > first and levels[end - 1] <= threshold:
            end -= 1
        if end > first and now - end >= PAUSE:
            start = end - 1
            for frame in range(end - 1, first - 1, -1):
                if levels[frame] > threshold and start - frame <= PAUSE:
                    start = frame
            return start, end, now
    return -1, -1, -1


@helper
def _threshold(levels: Floats, first: int, stop: int) -> float:
    loudest, quietest = -np.inf, np.inf
    for frame in range(first + 1, stop - 1):
        loudest = max(loudest, levels[frame])
        # Smoothing lets digital silence pull down the two frames beside it too.
        if min(levels[max(frame - 2, first)], levels[min(frame + 2, stop - 1)]) > _DIGITAL_SILENCE:
            quietest = min(quietest, max(levels[frame], _DIGITAL_SILENCE))
    quiet = 0
    for frame in range(first, stop):
        quiet += quietest <= levels[frame] < quietest + ABOVE_NOISE / 2
    if quiet < MIN_NOISE:
        return max(loudest - RANGE, _DIGITAL_SILENCE)
    if loudest - quietest < MIN_RISE:
        return np.inf
    return max(loudest - RANGE, quietest + min(ABOVE_NOISE, (loudest - quietest) / 2))
