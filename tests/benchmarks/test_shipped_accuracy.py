"""The shipped model on the dev sets, with and without the second look.

Each limit lies just short of what docs/accuracy.md reports. Tighten it when the model improves.
"""

import pytest

from avq.evaluation.measures import correct, missed, top1_error, unknown_accepted
from benchmarks.accuracy import tasks
from benchmarks.accuracy.subject import Subject, hear_background, hear_clips, hear_stream
from benchmarks.datasets import DIGITS, background_clips, load_clips


@pytest.fixture(scope="module", params=["with", "without"])
def subject(request, corpora):
    if request.param == "with":
        request.getfixturevalue("second_look")
    return Subject(None, second_look=request.param == "with")


def limit(subject, with_second_look, without):
    return with_second_look if subject.second_look else without


def test_shipped_words(subject):
    results = hear_clips(subject.recognizer, load_clips("commands-en/dev"))
    assert top1_error(results).fraction <= limit(subject, 0.02, 0.03)
    assert correct(results).fraction >= limit(subject, 0.93, 0.915)
    assert unknown_accepted(results).fraction <= 0.025


def test_shipped_words_in_noise(subject):
    assert correct(hear_stream(subject.recognizer, tasks.noisy_stream())).fraction >= 0.78


def test_false_alarms_in_talk_and_noise(subject):
    assert len(hear_background(subject.recognizer, background_clips())) <= 7


def test_own_takes_in_another_language(subject):
    results = subject.hear_trials(tasks.own_takes("commands-ar/dev"))
    assert correct(results).fraction >= limit(subject, 0.955, 0.945)
    assert unknown_accepted(results).fraction <= limit(subject, 0.03, 0.05)


def test_phrases_in_spot_mode(subject):
    trial = next(tasks.phrase_takes())
    results = hear_clips(subject.enrolled(trial), trial.clips, mode="spot")
    assert missed(results).fraction <= limit(subject, 0.035, 0.1)


def test_typed_words(subject):
    results = hear_clips(subject.typed(DIGITS), load_clips("digits-8k/dev"))
    assert top1_error(results).fraction <= 0.085
