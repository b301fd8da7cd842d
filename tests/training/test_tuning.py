"""DTW-LVQ on words, and sensitivities for a budget of false alarms."""

from dataclasses import replace

import numpy as np
import pytest

from avq.audio.files import read_audio
from avq.decoding.vocabulary import Vocabulary
from avq.enrollment import fitting
from avq.enrollment.takes import TakeFinder, as_utterance
from avq.enrollment.tuning import tune
from avq.enrollment.words import fit_words
from avq.evaluation.measures import ClipResult
from avq.evaluation.tuning import MAX_SENSITIVITY, tuned_sensitivities
from avq.features.encoder import unit_length
from avq.model.file import load_model
from avq.model.words import WordModel
from avq.recognition.events import Candidate

WORDLESS = replace(load_model(), words=(), second_look=None)
SPACE = WORDLESS.space


def near(centre, seed, spread=0.06):
    return unit_length(centre + np.random.default_rng(seed).normal(0, spread, centre.shape))


CENTRE = near(np.zeros((20, SPACE.dimensions)), 0)
WORDS = [WordModel(name, (near(CENTRE, n),), (0.7,)) for n, name in enumerate("ab", 1)]


def log_odds_before_and_after(movable, label):
    example = as_utterance(near(CENTRE, 3), SPACE)
    tuned = tune(WORDS, movable, [(label, example)] * 20, SPACE, np.random.default_rng(0))
    return (Vocabulary(words, SPACE).log_odds(example) for words in (WORDS, tuned))


def test_a_contested_take_draws_its_own_template_and_pushes_the_rival():
    before, after = log_odds_before_and_after({"a", "b"}, "a")
    assert after[0] > before[0] + 0.3
    assert after[1] < before[1] - 0.3


def test_a_counter_example_pushes_only_the_words_being_taught():
    before, after = log_odds_before_and_after({"a"}, None)
    assert after[0] < before[0] - 0.3
    assert after[1] == pytest.approx(before[1], abs=0.01)


def test_training_settles_contests_that_the_averages_lose(corpora, monkeypatch):
    finder, takes = TakeFinder(WORDLESS), {}
    for word in ("no", "go", "down", "on", "off", "up"):
        paths = sorted((corpora / "commands-en" / "train" / word).iterdir())[:60]
        takes[word] = [take for path in paths for take in finder.utterances(read_audio(path))]

    def lost():
        vocabulary = Vocabulary(fit_words(WORDLESS, takes).words, SPACE)
        return sum(
            vocabulary.names[vocabulary.word_of[vocabulary.log_odds(take.frames).argmax()]] != word
            for word, said in takes.items()
            for take in said
        )

    tuned = lost()
    monkeypatch.setattr(fitting, "tune", lambda words, *_: words)
    assert tuned < 0.75 * lost()


def clip(said, heard, confidence):
    return ClipResult("", said, (), (Candidate(heard, confidence),))


def test_the_budget_goes_to_the_word_that_gains_most_by_it():
    alarms = [clip(None, "a", 0.8), clip(None, "b", 0.9)]
    own = [clip("a", "a", 0.7), clip("a", "a", 0.6), clip("b", "b", 0.85), clip("c", "c", 0.99)]
    chosen = tuned_sensitivities("abc", alarms + own, allowed=1)
    assert chosen["a"] == chosen["c"] == 0.5
    assert 0.05 < chosen["b"] < 0.1
    assert tuned_sensitivities("abc", alarms + own, allowed=0)["a"] < 0.2


def test_a_word_becomes_more_sensitive_only_to_win_its_own_clips_within_a_budget():
    results = [clip("a", "a", 0.3), clip("b", "b", 0.01), clip(None, "a", 0.02)]
    chosen = tuned_sensitivities("ab", results, allowed=1)
    assert 0.7 < chosen["a"] < MAX_SENSITIVITY
    assert chosen["b"] == 0.5
    assert tuned_sensitivities("ab", results, allowed=0) == {"a": 0.5, "b": 0.5}
