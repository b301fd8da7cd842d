"""Words over the papers' own features, fitted as in Somervuo and Kohonen's Table I."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from avq.arrays import Floats
from avq.dtw import DTWLVQ, all_pairs, average
from avq.errors import OptionError
from avq.model.calibration import FORMAT_1_CALIBRATION
from avq.model.model import Model, PhonemeCodebook
from avq.model.words import StoredTake, WordModel, word_name
from avq.papers.front_ends import paper_encoder, paper_vectors, unit_vectors

METHODS = ("random", "median", "lvq")
KEPT_TAKES = 16  # For each word, to extend it later.
ACCEPTED_SHARE = 0.98  # Of the takes, which sets the threshold.
# In decibels. A few takes lie closer to their own average than the speaker's next take will.
MIN_THRESHOLD_DISTANCE = {"bands": 22.0, "cepstrum": 33.0}


def empty_paper_model(features: str) -> Model:
    """Return a model of "bands" or "cepstrum" with no words, and a codebook that tells nothing."""
    encoder = paper_encoder(features)
    codebook = PhonemeCodebook(np.zeros((1, encoder.dimensions), np.float32), ("?",))
    return Model(encoder, FORMAT_1_CALIBRATION, codebook)


def paper_classifier(method: str, seed: int) -> DTWLVQ:
    """Return the unfitted classifier of a method."""
    if method not in METHODS:
        raise OptionError(f"the method must be one of {', '.join(METHODS)}, not {method!r}")
    if method == "lvq":
        return DTWLVQ("median", tuning="border", seed=seed)
    return DTWLVQ("random" if method == "random" else "median", epochs=0, seed=seed)


def fit_paper_words(
    base: Model,
    takes: Mapping[str, Sequence[Floats]],
    method: str = "lvq",
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
) -> Model:
    """Add words to a model of bands or cepstra, or extend them. A take is a word's unit vectors.

    The model's other words keep their templates, and take part through the takes that they kept.
    """
    new = {word_name(name): list(vectors) for name, vectors in takes.items()}
    if not new or not all(new.values()):
        raise OptionError("every word needs at least one take")
    old = {word.name: word for word in base.words}
    pools = {name: [take.vectors for take in word.takes] for name, word in old.items()}
    for name, vectors in new.items():
        pools[name] = pools.get(name, []) + vectors
    sequences = {name: [paper_vectors(take) for take in pool] for name, pool in pools.items()}
    labels = [index for index, name in enumerate(pools) for _ in pools[name]]
    classifier = paper_classifier(method, seed)
    classifier.fit([take for pool in sequences.values() for take in pool], labels)
    assert classifier.labels_ is not None
    fitted = dict(zip(classifier.labels_.tolist(), classifier.templates_, strict=True))

    random = np.random.default_rng(seed)
    model, own_distances = base, []
    for index, name in enumerate(pools):
        if name in new:
            sample = random.permutation(len(pools[name]))[:KEPT_TAKES]
            kept = tuple(StoredTake(pools[name][k]) for k in sample)
            count = len(new[name]) + (old[name].take_count if name in old else 0)
            template = fitted[index]
            if count > len(pools[name]):  # The old template stands for the takes not kept.
                earlier = paper_vectors(old[name].templates[0])
                template = average(template, earlier, len(pools[name]) / count)
            model = model.with_word(WordModel(name, (unit_vectors(template),), (0.0,), kept, count))
        if sequences[name]:
            template = paper_vectors(model.word(name).templates[0])
            own_distances.append(all_pairs([template], sequences[name])[0])
        if progress:
            progress(index + 1, len(pools))
    # One threshold for all words, so that the nearest template is always the best candidate.
    distance = float(np.quantile(np.concatenate(own_distances), ACCEPTED_SHARE))
    thresholds = (-max(distance, MIN_THRESHOLD_DISTANCE[base.encoder.name]),)
    return replace(model, words=tuple(replace(word, thresholds=thresholds) for word in model.words))
