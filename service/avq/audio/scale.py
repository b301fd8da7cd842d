"""Brings floats of any scale into the range in which the front end ignores gain.

That range is a full scale of about 1e-4 to 1e12: under it sound passes for silence, and over it
samples are clipped. A change of gain in mid-stream would be heard, so the gain is settled once.
"""

import numpy as np

from avq.arrays import Floats

_EVIDENCE_SAMPLES = 256  # From the first that is not zero.
_FAINT, _VAST = 2.0**-17, 2.0**30  # No 16-bit sample is as faint.
_ORDINARY = 2.0**17  # Floats may be scaled as 16-bit samples are.
_STEP = 2.0**20  # Ordinary audio that only starts faintly is still in range after it.


class Scaler:
    """Takes one stream's mono chunks. The result does not depend on where they are cut."""

    def __init__(self) -> None:
        self._wanted = _EVIDENCE_SAMPLES
        self._peak = 0.0
        self._gain = 1.0

    def scale(self, samples: Floats) -> Floats:
        if self._wanted:
            return self._settle(samples)
        if self._gain == 1:
            return samples
        return np.asarray(samples.clip(-1e30, 1e30) * self._gain, np.float32)

    def _settle(self, samples: Floats) -> Floats:
        if not (self._peak or samples.any()):
            return samples
        start = 0 if self._peak else int((samples != 0).argmax())
        head, rest = np.split(samples, [start + self._wanted])
        self._wanted -= len(head) - start
        peaks = np.maximum(np.maximum.accumulate(np.abs(head)), self._peak)
        self._peak = float(peaks.max(initial=self._peak))
        if not self._wanted:
            self._gain = _STEP if self._peak < _FAINT else 1 / _STEP if self._peak > _VAST else 1
            rest = self.scale(rest)
        # A huge start is muted while it is judged, or what followed it might seem far away.
        return np.concatenate([np.where(peaks > _ORDINARY, np.float32(0), head), rest])
