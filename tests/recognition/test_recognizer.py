"""The streaming recogniser, on the synthetic example, so that no corpus is needed."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import avq
from avq.audio.files import read_audio
from avq.audio.resample import resample
from avq.recognition.events import PhonemeFrames, Rejection, Word
from avq.recognition.recognizer import Recognizer
from avq_client.example import EXAMPLE_WORDS, example_path

RATE = 16000
EXAMPLE = read_audio(example_path())
MODES = st.sampled_from(["isolated", "spot"])


@pytest.fixture(scope="module")
def recognizer():
    return avq.load()


def said(events):
    return tuple(event.word for event in events if isinstance(event, Word))


def phonemes(events):
    return [label for e in events if isinstance(e, PhonemeFrames) for label in e.phonemes]


def assert_same(events, expected):
    assert phonemes(events) == phonemes(expected)
    decisions = [
        [e for e in each if not isinstance(e, PhonemeFrames)] for each in (events, expected)
    ]
    assert decisions[0] == decisions[1]
    assert decisions[0]


def test_words_carry_times_confidence_and_alternatives(recognizer):
    words = recognizer.recognize(EXAMPLE, RATE)
    assert said(words) == EXAMPLE_WORDS
    for word in words:
        inside = EXAMPLE[round(word.start * RATE) : round(word.end * RATE)]
        assert inside.std() > EXAMPLE.std()
        assert word.end <= word.decided_at < word.end + 0.5
        confidences = [word.confidence, *(other.confidence for other in word.alternatives)]
        assert confidences == sorted(confidences, reverse=True)
        assert 0.5 <= word.confidence <= sum(confidences) <= 1
        assert word.word not in {other.word for other in word.alternatives}


@given(MODES, st.sampled_from([8000, 16000, 44100]), st.lists(st.integers(0, 5000), max_size=6))
def test_events_do_not_depend_on_the_cuts(recognizer, mode, rate, sizes):
    audio, options = resample(EXAMPLE, RATE, rate), {"phonemes": True, "rejections": True}
    stream, events, start = recognizer.stream(rate, mode=mode, **options), [], 0
    for size in itertools.cycle([*sizes, 701]):
        events += stream.feed(audio[start : start + size])
        if (start := start + size) >= len(audio):
            break
    assert_same(events + stream.finish(), recognizer.recognize(audio, rate, mode=mode, **options))


@given(st.lists(MODES, min_size=2, max_size=5), st.integers(0, 99))
def test_events_do_not_depend_on_the_other_streams(recognizer, modes, seed):
    rng = np.random.default_rng(seed)
    audio = [np.roll(EXAMPLE, rng.integers(len(EXAMPLE))) for _ in modes]
    streams = [recognizer.stream(RATE, mode=mode, phonemes=True) for mode in modes]
    events, fed = [[] for _ in modes], np.zeros(len(modes), int)
    while fed.min() < len(EXAMPLE):
        chosen = rng.permutation(len(modes))[: rng.integers(1, len(modes) + 1)]
        sizes = rng.integers(0, 9000, len(chosen))
        chunks = [audio[i][fed[i] : fed[i] + size] for i, size in zip(chosen, sizes, strict=True)]
        for i, new in zip(
            chosen, recognizer.step([streams[i] for i in chosen], chunks), strict=True
        ):
            events[i] += new
        fed[chosen] += sizes
    for i, mode in enumerate(modes):
        alone = recognizer.recognize(audio[i], RATE, mode=mode, phonemes=True)
        assert_same(events[i] + streams[i].finish(), alone)


def test_phoneme_frames_cover_the_audio(recognizer):
    labels = phonemes(recognizer.recognize(EXAMPLE, RATE, phonemes=True))
    assert len(labels) == -(-len(EXAMPLE) // 320)
    assert {"SIL", "S", "EH"} <= set(labels)


def test_a_word_outside_the_subset_is_rejected_not_taken_for_one_inside(recognizer):
    events = recognizer.recognize(EXAMPLE, RATE, words=("no", "stop"), rejections=True)
    assert said(events) == ("stop",)
    rejected = [event for event in events if isinstance(event, Rejection)]
    assert len(rejected) == 3
    assert {c.word for event in rejected for c in event.candidates} <= {"no", "stop"}


def test_sensitivity_is_one_less_the_confidence_needed(recognizer):
    words = recognizer.recognize(EXAMPLE, RATE)
    weakest, second = sorted(word.confidence for word in words)[:2]
    strict = recognizer.recognize(EXAMPLE, RATE, sensitivity=1 - (weakest + second) / 2)
    assert strict == [word for word in words if word.confidence > weakest]


def test_a_single_word_ends_the_stream(recognizer):
    with recognizer.stream(RATE, single_word=True) as stream:
        assert said(stream.feed(EXAMPLE)) == EXAMPLE_WORDS[:1]
        assert stream.done
        assert stream.finish() == []


def test_words_with_no_pause_are_a_run_unless_other_talk_is_among_them(recognizer):
    words = recognizer.recognize(EXAMPLE, RATE)
    run_on = np.concatenate([EXAMPLE[round(w.start * RATE) : round(w.end * RATE)] for w in words])
    assert said(recognizer.recognize(run_on, RATE)) == EXAMPLE_WORDS
    in_talk = np.concatenate([run_on[::-1], run_on])
    assert recognizer.recognize(in_talk, RATE) == []
    assert (
        said(recognizer.recognize(in_talk, RATE, mode="spot", sensitivity=0.9))[-4:]
        == EXAMPLE_WORDS
    )


def test_a_word_right_after_talk_is_doubted_and_a_later_one_is_not(recognizer):
    word = recognizer.recognize(EXAMPLE, RATE)[0]
    spoken = EXAMPLE[round(word.start * RATE) : round(word.end * RATE)]
    talk = np.tile(spoken[::-1], 6)

    def confidence(gap, recognizer=recognizer):
        audio = np.concatenate([talk, np.zeros(round(gap * RATE)), spoken])
        return recognizer.recognize(audio, RATE, sensitivity=1)[-1].confidence

    lenient = recognizer.model.calibration.changed(penalties={"after_talk": 0})
    unpenalised = confidence(1.2, Recognizer(replace(recognizer.model, calibration=lenient)))
    assert confidence(0.3) < confidence(0.7) < confidence(1.2) == pytest.approx(unpenalised)


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"mode": "wake"}, "isolated or spot"),
        ({"sensitivity": float("nan")}, "from 0 to 1"),
        ({"words": ("yes", "maybe")}, "no word 'maybe'"),
        ({"words": "yes"}, "list at least one"),
        ({"rate": 4000}, "8000"),
    ],
)
def test_a_bad_option_says_the_fix(recognizer, options, fix):
    with pytest.raises(avq.OptionError, match=fix):
        recognizer.stream(**options)


def test_a_finished_stream_takes_no_more_audio(recognizer):
    stream = recognizer.stream(RATE)
    stream.finish()
    with pytest.raises(avq.OptionError, match="ended"):
        stream.feed(EXAMPLE)
