"""Recognition as Somervuo and Kohonen did it, for models of bands or cepstra.

A whole utterance goes to the template that is nearest by their equation 1. A template's score is
minus that distance, and its threshold is the score below which "none of the words" is likelier.
"""

from collections.abc import Iterator

import numpy as np

from avq.decoding.confidence import rank
from avq.decoding.decoder import Task
from avq.decoding.detections import Detection, Match
from avq.dtw.distances import Prototypes, as_sequences
from avq.dtw.match import Alignment
from avq.dtw.paths import best_path
from avq.features.encoder import VECTOR
from avq.features.stream import Block
from avq.model.model import Model
from avq.papers.endpoints import LoudnessEndpointer
from avq.papers.front_ends import paper_vectors

LOG_ODDS_PER_DECIBEL = 2.0


class PaperDecoder:
    def __init__(self, model: Model, task: Task) -> None:
        self._endpointer = LoudnessEndpointer(model)
        self.change(task)

    def change(self, task: Task) -> None:
        self._vocabulary = task.matcher.vocabulary
        words = self._vocabulary.words
        rises = np.array([word.rise for word in words]) / LOG_ODDS_PER_DECIBEL
        if (contest := task.matcher.contest) is not None:
            rises[[word.name not in contest for word in words]] = np.inf
        self._thresholds = np.float32([word.thresholds[0] for word in words] + rises)

    def decode(self, block: Block) -> Iterator[Detection]:
        return map(self._judge, self._endpointer.decode(block))

    def finish(self) -> Iterator[Detection]:
        return map(self._judge, self._endpointer.finish())

    def _judge(self, utterance: Detection) -> Detection:
        words = self._vocabulary.words
        if utterance.frames is None or not words:
            return utterance
        # Packed afresh for each utterance, so that an idle stream holds no copy of them.
        unit_vectors = [utterance.frames[:, VECTOR], *(word.templates[0] for word in words)]
        vectors, *stored = as_sequences(map(paper_vectors, unit_vectors))
        scores = -Prototypes(stored).distances(vectors, constrained=False)
        log_odds = np.float32(LOG_ODDS_PER_DECIBEL) * (scores - self._thresholds)
        candidates, best = rank(log_odds, np.arange(len(words)), self._vocabulary.names)
        if not candidates:
            return utterance
        winner = best.item(0)
        path = best_path(vectors, stored[winner], constrained=False)
        first_frames = path[np.unique(path[:, 1], return_index=True)[1], 0]
        alignment = Alignment(float(scores[winner]), first_frames, len(vectors))
        return utterance._replace(match=Match(candidates, winner, alignment, log_odds))
