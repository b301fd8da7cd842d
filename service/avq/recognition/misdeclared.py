"""Notices audio that is not in the format that it was declared in, and names the likely one.

Such audio gives no error, only no words. So the first seconds of loud sound are kept. If the
encoder hears no clear speech in them, they are read again in the usual other ways. The result is
a warning, and never a conversion.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from avq.arrays import Floats, Hertz
from avq.audio.resample import resample
from avq.audio.wire import Encoding, g711_samples
from avq.families import family_of
from avq.features.encoder import SPEECH
from avq.features.stream import FrameEncoder
from avq.model.model import Model
from avq.recognition.events import Event, Sentence, Word

_EXCERPT_SAMPLES = 96_000  # 6 s at 16 kHz, and 2 s if they are really at 48 kHz.
_PATIENCE_SECONDS = 120  # A stream that is mostly quiet is judged on what it has had by then.
_PIECE_SAMPLES = 4096  # Quiet pieces are left out, whole, so that wider samples stay aligned.
_QUIET = 0.005  # From peak to peak.
_SURE = 0.9  # A word of this confidence shows that the format is right.
_GARBLED = 0.1  # The RMS that bytes of another encoding exceed, when read as 16-bit samples.
# 44.1 and 48 kHz sound too much alike to be told apart.
_RATES = {8_000: "8000", 16_000: "16000", 48_000: "44100 or 48000"}

# Clarity is the mean log-odds of speech, where there is some. Clean speech has 3 to 7, speech at
# twice or half its speed about 2, and music and noise at any speed less than 2.7.
_CLEAR = 3.0
_CLEARER = 1.2
_MIN_SPEECH_SECONDS = 0.3


@dataclass(frozen=True, slots=True)
class FormatWarning:
    message: str


class Excerpt:
    """Collects a stream's first loud sound, unless a word shows that there is no need."""

    def __init__(self, rate: Hertz) -> None:
        self.rate = rate
        self.collecting = True
        self._pieces: list[Floats] = []
        self._pending: list[Floats] = []
        self._pending_samples = 0
        self._seconds = 0.0

    def add(self, samples: Floats, events: Iterable[Event]) -> None:
        if any(
            isinstance(event, Word | Sentence) and event.confidence >= _SURE for event in events
        ):
            self.take()
        if not self.collecting:
            return
        self._seconds += len(samples) / self.rate
        self._pending.append(samples)
        self._pending_samples += len(samples)
        if self._pending_samples >= _PIECE_SAMPLES:
            joined = np.concatenate(self._pending)
            self._pending_samples %= _PIECE_SAMPLES
            whole, rest = np.split(joined, [len(joined) - self._pending_samples])
            self._pending = [rest.copy()]
            pieces = whole.reshape(-1, _PIECE_SAMPLES)
            self._pieces += list(pieces[np.ptp(pieces, axis=1) > _QUIET])

    @property
    def full(self) -> bool:
        enough = len(self._pieces) * _PIECE_SAMPLES >= _EXCERPT_SAMPLES
        return enough or self._seconds > _PATIENCE_SECONDS

    def take(self) -> Floats | None:
        """Stop collecting, and return the sound if there was any."""
        pieces, self._pieces, self._pending, self.collecting = self._pieces, [], [], False
        return np.concatenate(pieces)[:_EXCERPT_SAMPLES] if pieces else None


class FormatCheck:
    """One thread may use it at a time."""

    def __init__(self, model: Model) -> None:
        # The papers' front ends give no odds of speech.
        self._encoder = FrameEncoder(model.encoder) if family_of(model).learned else None

    def warning(self, samples: Floats, rate: Hertz) -> FormatWarning | None:
        """Judge an excerpt whose declared rate is `rate`."""
        if self._encoder is None:
            return None
        declared = _clarity(self._encoder, samples, rate)
        if declared >= _CLEAR:
            return None
        rates = _RATES | {rate: str(rate)}
        clarity, layout, likely = max(
            (_clarity(self._encoder, reading, other), layout, other)
            for layout, reading in _readings(samples)
            for other in rates
        )
        if clarity < max(_CLEAR, declared + _CLEARER):
            return None
        return FormatWarning(
            f"the audio holds no clear speech as it was declared, but does as {layout} at"
            f" {rates[likely]} Hz: check its rate, channels and encoding"
        )


def _clarity(encoder: FrameEncoder, samples: Floats, rate: Hertz) -> float:
    log_odds = encoder.encode(resample(samples, rate, encoder.encoder.front_end.rate))[:, SPEECH]
    speech = log_odds[log_odds > 0]
    enough = len(speech) * encoder.encoder.frame_seconds >= _MIN_SPEECH_SECONDS
    return float(speech.mean()) if enough else 0.0


def _readings(samples: Floats) -> Iterator[tuple[str, Floats]]:
    """The layouts that are worth a try, each with the mono samples that it gives."""
    yield _with_channels("samples", samples)
    if np.abs(samples).max() > 1 or samples.std() < _GARBLED:
        return
    data = (samples * 32768).clip(max=32767).astype("<i2").tobytes()
    yield _with_channels("big-endian samples", np.frombuffer(data, ">i2") / np.float32(32768))
    yield "mu-law (mulaw)", g711_samples(data, Encoding.MULAW)
    yield "A-law (alaw)", g711_samples(data, Encoding.ALAW)
    floats = np.frombuffer(data, "<f4")
    if np.isfinite(floats).all() and np.abs(floats).max() <= 32768:
        yield _with_channels("32-bit floats (f32le)", floats)


def _with_channels(layout: str, samples: Floats) -> tuple[str, Floats]:
    """In one channel, every step from a sample to the next is alike. In two, they alternate."""
    left, right = samples.astype(np.float64).reshape(-1, 2).T
    within, across = np.var(right - left), np.var(left[1:] - right[:-1])
    along = (np.diff(left).var() + np.diff(right).var()) / 2
    if within < across / 2 or along < within / 2:
        return f"2 channels of {layout}", (left if left.var() > right.var() else right).astype("f4")
    return layout, samples
