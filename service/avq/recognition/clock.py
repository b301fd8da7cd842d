"""A stream's samples at the encoder's rate, and its frames' times in the caller's audio."""

from avq.arrays import Floats, Hertz, Seconds
from avq.audio.resample import Resampler
from avq.features.encoder import Encoder


class Clock:
    def __init__(self, rate: Hertz, encoder: Encoder) -> None:
        self._resampler = Resampler(rate, encoder.front_end.rate)
        self.rate, self.frame_seconds = int(rate), encoder.frame_seconds
        self._frame_samples, self._lookahead = encoder.frame_samples, encoder.lookahead
        self._samples = 0

    @property
    def seconds(self) -> Seconds:
        return self._samples / self.rate

    def feed(self, samples: Floats) -> Floats:
        """Count the caller's samples, and return them at the encoder's rate."""
        self._samples += len(samples)
        return self._resampler.feed(samples)

    def finish(self) -> Floats:
        return self._resampler.finish()

    def start_of(self, frame: int) -> Seconds:
        return min(round(max(frame, 0) * self.frame_seconds, 6), self.seconds)

    def frames(self, seconds: Seconds) -> int:
        return max(round(seconds / self.frame_seconds), 1)

    def needed_for(self, frames: int) -> Seconds:
        """How much of the caller's audio brings out that many frames."""
        samples = self._resampler.needed((frames + self._lookahead) * self._frame_samples)
        return min(samples / self.rate, self.seconds)
