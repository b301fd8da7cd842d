"""Runs a peer over clips, with no threshold, and keeps its answers."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass

from avq.evaluation import measures as evaluation
from avq.evaluation.measures import ClipResult
from avq.recognition.events import Word
from benchmarks.accuracy.tasks import Trial, clip_result, transcript
from benchmarks.datasets import CACHE, Clip
from benchmarks.peers.pocketsphinx import Detector, grammar_detector, keyphrase_detector, to_pcm

GRAMMAR, KEYPHRASE = "PocketSphinx, grammar", "PocketSphinx, keyphrase"
RAVEN, RAVEN_AVERAGED = "Raven, each take", "Raven, takes averaged"
LOCAL_WAKE, MICRO_WAKE_WORD = "local-wake", "microWakeWord"


@dataclass(frozen=True)
class Peer:
    name: str
    trial: Trial

    def hear(self, clips: Sequence[Clip]) -> list[list[Word]]:
        """Each clip's detections. They take minutes and never change, so they are cached."""
        setup = repr(
            self.trial.takes if self.name in (RAVEN, RAVEN_AVERAGED, LOCAL_WAKE) else self._words
        )
        path = CACHE / f"peer-{_digest((self.name + setup).encode())}.json"
        known = json.loads(path.read_text()) if path.exists() else {}
        keys = [_digest(clip.samples.tobytes()) for clip in clips]
        if new := {key: clip for key, clip in zip(keys, clips, strict=True) if key not in known}:
            detect = self._detector()
            known |= {key: detect(to_pcm(clip.samples, clip.rate)) for key, clip in new.items()}
            path.write_text(json.dumps(known))
        return [[Word(*found, (), found[2]) for found in known[key]] for key in keys]

    def results(self, *, best_only: bool) -> list[ClipResult]:
        """With `best_only`, a clip's weaker detections are not held against the peer."""
        results = []
        for clip, words in zip(self.trial.clips, self.hear(self.trial.clips), strict=True):
            words.sort(key=lambda word: -word.confidence)
            results.append(clip_result(clip, self._words, words[:1] if best_only else words))
        return results

    def false_alarms(self, clips: Sequence[Clip]) -> list[Word]:
        """At no threshold. A word really spoken is forgiven, even with no pause around it."""
        return [
            alarm
            for clip, words in zip(clips, self.hear(clips), strict=True)
            for word in words
            for alarm in evaluation.false_alarms([word], transcript(clip), isolated=False)
        ]

    @property
    def _words(self) -> list[str]:
        return list(self.trial.takes)

    def _detector(self) -> Detector:
        if self.name == GRAMMAR:
            return grammar_detector(self._words)
        if self.name == KEYPHRASE:
            return keyphrase_detector(self._words)
        # Each is imported only if its answers are not yet cached.
        if self.name == MICRO_WAKE_WORD:
            from benchmarks.peers.micro_wake_word import alexa_detector

            return alexa_detector()
        takes = {
            word: [to_pcm(clip.samples, clip.rate) for clip in clips]
            for word, clips in self.trial.takes.items()
        }
        if self.name == LOCAL_WAKE:
            from benchmarks.peers.local_wake import local_wake_detector

            return local_wake_detector(takes)
        from benchmarks.peers.raven import raven_detector

        return raven_detector(takes, averaged=self.name == RAVEN_AVERAGED)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:20]
