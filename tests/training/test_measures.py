from hypothesis import given
from hypothesis import strategies as st

from avq.evaluation import measures as evaluation
from avq.evaluation.folders import Evaluation
from avq.evaluation.measures import ClipResult, Rate, false_alarms
from avq.recognition.events import Candidate, PhonemeFrames, Rejection, Word
from avq.recognition.phoneme_runs import phoneme_runs


def accepted(word, confidence=0.9, start=0.0, end=1.0):
    return Word(word, start, end, confidence, (), end)


def rejected(word, confidence):
    return Rejection(0, 1, (Candidate(word, confidence), Candidate("runner-up", 0.01)))


CLIPS = [
    ClipResult.from_events(name, word, events)
    for name, word, events in [
        ("right", "yes", [accepted("yes")]),
        ("right, after a cough", "yes", [rejected("no", 0.2), accepted("yes")]),
        ("twice", "yes", [accepted("yes"), accepted("yes")]),
        ("under the threshold", "yes", [rejected("yes", 0.3)]),
        ("no candidate", "yes", [Rejection(0, 9, ())]),
        ("wrong", "no", [accepted("yes", 0.8)]),
        ("other, rejected", None, [rejected("no", 0.4)]),
        ("other, silent", None, []),
        ("other, accepted", None, [accepted("no", 0.6)]),
    ]
]


def test_the_measures_on_a_case_worked_by_hand():
    assert evaluation.top1_error(CLIPS) == Rate(2, 6)
    assert evaluation.correct(CLIPS) == Rate(2, 6)
    assert evaluation.missed(CLIPS) == Rate(3, 6)
    assert evaluation.unknown_accepted(CLIPS) == Rate(1, 3)
    assert evaluation.confusions(CLIPS) == {
        ("yes", "yes"): 3,
        ("yes", None): 2,
        ("no", "yes"): 1,
        (None, None): 2,
        (None, "no"): 1,
    }


def test_a_lower_threshold_trades_misses_for_accepts():
    lenient = [clip.at_threshold(0.25) for clip in CLIPS]
    assert evaluation.correct(lenient) == Rate(3, 6)
    assert evaluation.unknown_accepted(lenient) == Rate(2, 3)


def test_sure_mistakes_are_the_worst():
    worst = [clip.name for clip in Evaluation(CLIPS, [], 0, 0, 0).worst()]
    assert worst == ["wrong", "other, accepted", "no candidate", "under the threshold", "twice"]


def test_a_rate_of_nothing_is_not_zero():
    assert (Rate(0, 0).fraction, str(Rate(0, 0)), str(Rate(1, 8))) == (None, "-", "12.5% (1/8)")


SPOKEN = [(0.1, 0.4, "go"), (0.55, 0.9, "lights"), (0.9, 1.2, "on"), (2.0, 2.3, "stop")]


def test_a_word_really_spoken_is_no_false_alarm():
    events = [accepted("go", 1, 0.1, 0.4), accepted("lights on", 1, 0.5, 1.2)]
    assert false_alarms([*events, accepted("stop", 1, 2, 2.3)], SPOKEN, isolated=True) == []


def test_a_word_inside_speech_is_a_false_alarm_only_in_isolated_mode():
    events = [accepted("on", 1, 0.9, 1.2)]
    assert false_alarms(events, SPOKEN, isolated=True) == events
    assert false_alarms(events, SPOKEN, isolated=False) == []


def test_a_word_at_another_time_or_reported_again_is_a_false_alarm():
    early, right, again = (accepted("stop", 1, start, start + 0.3) for start in (1.0, 2.0, 2.1))
    assert false_alarms([early, right, again], SPOKEN, isolated=False) == [early, again]


@given(st.lists(st.lists(st.sampled_from("AB"), max_size=5), max_size=6))
def test_phoneme_runs_do_not_depend_on_how_frames_were_grouped(groups):
    frames, events = [], []
    for group in groups:
        events += [PhonemeFrames(len(frames), 1, tuple(group)), accepted("yes")]
        frames += group
    runs = list(phoneme_runs(events))
    assert runs == list(phoneme_runs([PhonemeFrames(0, 1, tuple(frames))]))
    assert [run.phoneme for run in runs for _ in range(run.start, run.end)] == frames
    assert all(runs[i].phoneme != runs[i + 1].phoneme for i in range(len(runs) - 1))
