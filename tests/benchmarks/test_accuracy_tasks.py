"""A benchmark that leaks its answers, or short-changes a peer, would flatter avq."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from avq.evaluation.measures import ClipResult, missed
from avq.recognition.events import Candidate, Word
from benchmarks.accuracy import tasks
from benchmarks.datasets import DIGITS, Clip
from benchmarks.peers.thresholds import fewest_missed


def use_clips(monkeypatch, folders):
    monkeypatch.setattr(tasks, "load_clips", folders.__getitem__)


def tone(name, amplitude, seconds=1):
    samples = amplitude * np.sin(np.arange(seconds * 16000, dtype=np.float32))
    return Clip(Path(name), samples, 16000)


def test_no_take_is_among_the_clips_that_test_it(monkeypatch):
    names = product((*DIGITS, "other"), ("ann", "bob", "eve"), range(6))
    silence = np.zeros(1, np.float32)
    use_clips(
        monkeypatch, {"set": [Clip(Path(f"{w}/{s}_{n}"), silence, 8000) for w, s, n in names]}
    )
    for trial in tasks.own_takes("set"):
        takes = {clip for clips in trial.takes.values() for clip in clips}
        assert (len(takes), len(trial.clips)) == (30, 36)
        assert not takes & set(trial.clips)
    trials = list(tasks.others_takes("set"))
    assert len(trials) == 3 * tasks.DRAWS
    for trial in trials:
        (speaker,) = {clip.speaker for clip in trial.clips}
        for word, takes in trial.takes.items():
            assert [clip.label for clip in set(takes)] == [word] * 5
            assert {clip.speaker for clip in takes} == {"ann", "bob", "eve"} - {speaker}


def test_noise_lies_10_db_under_loud_and_quiet_words_alike(monkeypatch):
    hiss = Clip(Path("hiss/1"), np.random.default_rng(1).normal(0, 3, 16000), 16000)
    words = [tone("yes/loud", 0.9), tone("no/quiet", 0.001)]
    use_clips(monkeypatch, {"commands-en/dev": words, "noise/dev": [hiss]})
    stream = tasks.noisy_stream()
    noise = stream.samples[16000:24000].var()
    for clip in stream.cut():
        assert clip.samples.var() / noise - 1 == pytest.approx(10, rel=0.05)


def test_an_event_in_a_stream_belongs_to_the_nearest_clip(monkeypatch):
    use_clips(monkeypatch, {"commands-en/dev": [tone("yes/1", 1), tone("yes/2", 1)]})
    heard = [
        Word(word, time - 0.1, time + 0.1, 1, (), 9) for word, time in [("yes", 1.2), ("no", 1.3)]
    ]
    assert [clip.accepted for clip in tasks.quiet_stream().results(heard)] == [("yes",), ("no",)]


detections = st.builds(Candidate, st.sampled_from("ab"), st.integers(1, 6))


@given(st.lists(detections, max_size=12), st.lists(detections, max_size=8), st.integers(0, 3))
def test_a_peer_gets_the_best_thresholds_that_there_are(right, alarms, allowed):
    right = [Candidate("a", 3), Candidate("b", 3), *right]
    results = [ClipResult("", found.word, (), (found,)) for found in right]

    def is_allowed(thresholds):
        return sum(alarm.confidence >= thresholds[alarm.word] for alarm in alarms) <= allowed

    every = [{"a": a, "b": b} for a, b in product(range(8), repeat=2)]
    fewest = min(
        missed(clip.at_threshold(each[clip.word]) for clip in results).count
        for each in every
        if is_allowed(each)
    )
    assert fewest_missed(results, alarms, allowed).count == fewest
