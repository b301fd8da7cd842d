"""Runs, phrases, wake words, turns and sentences, in the library."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import avq
from avq.audio.files import read_audio
from avq.enrollment.typed import typed_word
from avq.recognition.events import (
    Partial,
    Rejection,
    Sentence,
    SpeechEnded,
    SpeechStarted,
    Timeout,
    Word,
)
from avq.recognition.recognizer import Recognizer
from benchmarks.accuracy import grammars, scenes
from speech import RATE, first_order, in_one_breath, say


@pytest.fixture(scope="module")
def shipped():
    return avq.load()


@pytest.fixture(scope="module")
def with_phrase(shipped):
    return Recognizer(shipped.model.with_word(typed_word(shipped.model, "go left")))


@pytest.fixture(scope="module")
def talk(corpora):
    return read_audio(min((corpora / "speech-en/dev/librispeech").glob("*.opus")))


def quiet(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def words(recognizer, samples, **options):
    return [event.word for event in recognizer.recognize(samples, RATE, **options)]


def in_chunks(recognizer, samples, size, **options):
    with recognizer.stream(**options) as stream:
        chunks = (samples[start : start + size] for start in range(0, len(samples), size))
        return [event for chunk in chunks for event in stream.feed(chunk)] + stream.finish()


@pytest.mark.parametrize("mode", ["isolated", "spot"])
def test_a_long_run_gives_each_word_in_order(shipped, corpora, mode):
    said = ["left", "left", "right", "yes", "stop", "down", "yes", "right", "stop", "left", "down"]
    assert words(shipped, in_one_breath(corpora, *said), mode=mode) == said


@pytest.mark.parametrize("gap", [0.05, 0.3, 0.5])
def test_the_longest_reading_wins(with_phrase, corpora, gap):
    heard = words(with_phrase, in_one_breath(corpora, "stop", "go", "left", "go", "right", gap=gap))
    assert heard == ["stop", "go left", "go", "right"]


def test_a_word_waits_only_if_a_longer_command_could_continue_it(shipped, with_phrase, corpora):
    def decided(recognizer, word):
        (heard,) = recognizer.recognize(np.concatenate([say(corpora, word), quiet(1)]), RATE)
        return heard.decided_at

    assert decided(with_phrase, "stop") == decided(shipped, "stop")
    assert 0.3 < decided(with_phrase, "go") - decided(shipped, "go") < 0.6
    assert words(with_phrase, in_one_breath(corpora, "go", "left", gap=1.0)) == ["go", "left"]


@pytest.mark.parametrize("mode", ["isolated", "spot"])
def test_commands_count_only_in_the_window_after_the_wake_word(shipped, corpora, mode):
    parts = (
        say(corpora, "left"),
        in_one_breath(corpora, "stop", "right"),
        quiet(1),
        say(corpora, "yes"),
    )
    samples = np.concatenate(parts)
    heard = shipped.recognize(samples, RATE, wake="stop", mode=mode)
    assert [(word.word, word.wake) for word in heard] == [
        ("stop", True),
        ("right", False),
        ("yes", False),
    ]
    assert words(shipped, samples, wake="stop", wake_window=1.0, mode=mode) == ["stop", "right"]
    assert words(shipped, samples, wake="stop", single_word=True, mode=mode) == ["stop", "right"]
    assert words(shipped, samples, wake="stop", wake_sensitivity=0.0, mode=mode) == []


def test_a_sentence_after_the_wake_word(shipped, corpora):
    samples = in_one_breath(corpora, "stop", "left", "right")
    grammar = grammars.strings_of(["left", "right"])
    wake, sentence = shipped.recognize(samples, RATE, wake="stop", grammar=grammar)
    assert (wake.word, sentence.text) == ("stop", "left right")
    assert (
        shipped.recognize(
            in_one_breath(corpora, "left", "right"), RATE, wake="stop", grammar=grammar
        )
        == []
    )


def test_exclusive_leaves_the_other_words_out_of_the_contest(shipped, corpora):
    both = Recognizer(shipped.model.with_word(replace(shipped.model.word("no"), name="know")))
    samples = say(corpora, "no", "yes")
    assert words(both, samples, words=("know",)) == []
    assert words(both, samples, words=("know",), exclusive=True) == ["know"]
    with pytest.raises(avq.OptionError, match="exclusive needs words"):
        both.stream(exclusive=True)


@pytest.mark.parametrize(
    "options", [{}, {"mode": "spot"}, {"wake": "stop"}, {"grammar": "coffee"}], ids=str
)
def test_each_utterance_that_matched_nothing_gives_one_rejection(shipped, corpora, talk, options):
    options = options | ({"grammar": grammars.coffee()} if "grammar" in options else {})
    samples = np.concatenate([talk[: 8 * RATE], quiet(2), talk[2 * RATE : 3 * RATE]])
    expected = [
        (e.start, e.end) for e in shipped.recognize(samples, RATE, rejections=True, wake="yes")
    ]
    events = shipped.recognize(samples, RATE, rejections=True, **options)
    assert {type(event) for event in events} == {Rejection}
    assert 2 <= len(events) <= len(expected) and events[-1].start > 9.5


def test_speech_events_and_timeouts(shipped, corpora):
    samples = np.concatenate([quiet(1), say(corpora, "yes"), quiet(2)])
    options = {"speech_events": True, "end_of_speech_timeout": 1.0, "no_input_timeout": 3.0}
    started, word, ended, timeout = shipped.recognize(samples, RATE, **options)
    assert (type(started), type(word), type(ended)) == (SpeechStarted, Word, SpeechEnded)
    assert (started.time, ended.time) == pytest.approx((word.start, word.end), abs=0.2)
    assert (timeout.reason, timeout.time) == ("end_of_speech", pytest.approx(ended.time + 1))
    with shipped.stream(no_input_timeout=0.5, single_word=True) as stream:
        assert (stream.feed(samples), stream.done) == ([Timeout(0.5, "no_input")], True)
        stream.configure(no_input_timeout=None)
        assert [event.word for event in stream.feed(say(corpora, "go"))] == ["go"]


def test_a_new_turn_forgets_the_prompt_and_keeps_speech_that_has_begun(shipped, corpora, talk):
    answer = in_one_breath(corpora, "yes")[round(0.7 * RATE) :]
    prompt = talk[: 3 * RATE] * (0.1 / talk.std())
    with shipped.stream(words=("left",)) as stream:
        events = stream.feed(np.concatenate([prompt, answer[: RATE // 2]]))
        stream.configure(words=None, grammar=grammars.strings_of(["'yes'", "'no'"], 1))
        events += stream.feed(answer[RATE // 2 :])
    assert [event.text for event in events] == ["yes"]


def test_a_sentence_has_its_words_in_time_and_partials_before_it(shipped, corpora):
    path, slots = first_order(corpora)
    *partials, sentence = shipped.recognize(
        read_audio(path), RATE, grammar=grammars.coffee(), partials=True
    )
    assert (sentence.intent, sentence.slots) == ("OrderDrink", slots)
    assert " ".join(word.word for word in sentence.words) == sentence.text
    times = [time for word in sentence.words for time in (word.start, word.end)]
    assert times == sorted(times) and (times[0], times[-1]) == (sentence.start, sentence.end)
    assert all(0.5 < word.confidence <= 1 for word in sentence.words)
    assert {type(event) for event in partials} == {Partial} and len(partials) >= 3
    assert sentence.text.startswith(" ".join(partials[-1].text.split()[:5]))


def test_a_sentence_that_sounds_the_same_is_an_alternative_and_halves_the_confidence(
    shipped, corpora
):
    grammar = avq.Grammar(
        "intents: {A: {data: [{sentences: [write]}]}, B: {data: [{sentences: [rite]}]}}"
    )
    (sentence,) = shipped.recognize(say(corpora, "right"), RATE, grammar=grammar, sensitivity=0.6)
    (other,) = sentence.alternatives
    assert {sentence.intent, other.intent} == {"A", "B"}
    assert sentence.confidence == pytest.approx(other.confidence) == pytest.approx(0.5, abs=0.05)


OPTIONS = {
    "isolated": {},
    "spot": {"mode": "spot"},
    "wake": {"wake": "stop", "wake_window": 3.0},
    "grammar": {"grammar": grammars.strings_of(["go", "left", "stop", "right"]), "partials": True},
}


@pytest.mark.parametrize("name", OPTIONS)
def test_events_do_not_depend_on_the_cuts(with_phrase, corpora, talk, name):
    run = in_one_breath(corpora, *["stop", "go", "left", "right"] * 3)
    paused = in_one_breath(corpora, "stop", "go", "left", "go", gap=0.35)
    over_talk = scenes.with_talk(paused, 15, np.random.default_rng(0))
    samples = np.concatenate([run, talk[: 5 * RATE], over_talk, quiet(1), paused[:-RATE]])
    options = OPTIONS[name] | {
        "rejections": True,
        "speech_events": True,
        "end_of_speech_timeout": 0.7,
    }
    whole = with_phrase.recognize(samples, RATE, **options)
    assert sum(isinstance(event, Word | Sentence) for event in whole) >= 2
    for size in 113, 320, 5000, 50_001:
        assert in_chunks(with_phrase, samples, size, **options) == whole


@pytest.mark.parametrize("name", OPTIONS)
def test_a_streams_memory_is_bounded(with_phrase, corpora, talk, name):
    lesson = np.concatenate([talk, in_one_breath(corpora, *["stop", "go", "left"] * 14)])
    chunks = np.array_split(lesson, len(lesson) // 1600)
    with with_phrase.stream(**OPTIONS[name]) as stream:
        sizes = []
        tracemalloc.start()
        for _ in range(3):
            for chunk in chunks:
                stream.feed(chunk)
            sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert sizes[2] - sizes[1] < 20_000
