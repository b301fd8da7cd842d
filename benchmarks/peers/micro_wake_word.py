"""microWakeWord's "alexa": a network that was trained for that one word."""

import numpy as np
from pymicro_wakeword import MicroWakeWord, MicroWakeWordFeatures, Model

from benchmarks.accuracy.tasks import QUIET
from benchmarks.peers.pocketsphinx import FRAME_SECONDS, RATE, Detector, to_pcm

_REFRACTORY_FRAMES = 150
# Its front end needs some sound to settle on, and it answers a little after the word.
_HISS = to_pcm(np.random.default_rng(0).normal(0, QUIET, RATE).astype(np.float32))


def alexa_detector() -> Detector:
    network = MicroWakeWord.from_builtin(Model.ALEXA)

    def detect(pcm: bytes) -> list[tuple[str, float, float, float]]:
        network.reset()
        features = MicroWakeWordFeatures().process_streaming(_HISS + pcm + _HISS[:RATE])
        scores, peaks = np.array([*map(network.process_streaming_prob, features)], float), []
        while scores.max() > 0:
            best = int(scores.argmax())
            end = best * FRAME_SECONDS - 1
            peaks.append(("alexa", end - 1, end, float(scores[best])))
            scores[max(best - _REFRACTORY_FRAMES, 0) : best + _REFRACTORY_FRAMES] = 0
        return peaks

    return detect
