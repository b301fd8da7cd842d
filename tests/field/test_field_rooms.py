"""Rooms and voices: what people do that a lone word in silence does not."""

import io
import subprocess
from itertools import islice

import numpy as np
import pytest
import soundfile

import avq
from avq.audio.resample import resample
from benchmarks.accuracy import scenes, tasks
from benchmarks.accuracy.subject import Subject
from benchmarks.datasets import load_clips
from commands import avq_command, heard
from speech import RATE, write_wav


@pytest.fixture(scope="module")
def subject(corpora, second_look):
    return Subject(None)


def share_right(recognizer, said):
    return np.mean(
        [tuple(w.word for w in recognizer.recognize(s.samples, RATE)) == s.said for s in said]
    )


def arabic(word):
    """One speaker's takes, each cut to the word."""
    clips = tasks.by_speaker("commands-ar/dev")["00000008"]
    return [scenes.word_of(clip) for clip in tasks.of_word(clips, word)]


@pytest.mark.parametrize(("decibels", "least"), [(40, 0.85), (30, 0.85), (20, 0.8), (10, 0.5)])
def test_a_command_over_talk(subject, decibels, least):
    assert share_right(subject.recognizer, islice(scenes.over_talk(decibels), 0, None, 8)) >= least


@pytest.mark.parametrize("pause", [0.15, 0.3, 0.5])
def test_a_phrase_that_was_taught_fluently_may_hold_a_pause(subject, pause):
    takes = [*zip(arabic("rotate"), arabic("left"), strict=True)]
    recognizer = subject.taught({"turn": [scenes.spliced(parts, 0.02) for parts in takes[:3]]})
    said = [scenes.Scene("", scenes.spliced(parts, pause), ("turn",)) for parts in takes[3:]]
    assert share_right(recognizer, said) == 1


def test_takes_with_a_pause_inside_teach_the_whole_phrase(subject, tmp_path):
    later = []
    for way in "left", "right":
        takes = zip(arabic("rotate"), arabic(way), (0.3, 0.45, 0.6, 0.05, 0.3, 0.5), strict=False)
        paths = [
            write_wav(tmp_path / f"{way}{n}.wav", scenes.spliced(parts, gap))
            for n, (*parts, gap) in enumerate(takes)
        ]
        assert avq_command("enroll", way, *paths[:3], "--model", tmp_path / "m.npz").err == ""
        later += paths[3:]
    parts = [
        write_wav(tmp_path / f"{w}.wav", scenes.spliced(arabic(w)[9:], 0))
        for w in ("rotate", "left")
    ]
    assert heard(tmp_path / "m.npz", *later, *parts) == ["left"] * 3 + ["right"] * 3


@pytest.mark.parametrize(("inner", "outer"), [(None, 0.5), (None, 1.5), (0.4, 1.0)])
def test_a_file_with_three_takes_gives_three(subject, tmp_path, inner, outer):
    takes = arabic("rotate")[:4]
    if inner:
        pairs = zip(takes, arabic("left"), strict=False)
        takes = [
            np.concatenate([a, np.zeros(round(inner * RATE), np.float32), b]) for a, b in pairs
        ]
    three, fresh = (
        write_wav(tmp_path / f"{len(part)}.wav", scenes.spliced(part, outer))
        for part in (takes[:3], takes[3:])
    )
    outcome = avq_command("enroll", "turn", three, "--model", tmp_path / "m.npz")
    assert ("from 3 takes" in outcome.out, outcome.err) == (True, "")
    assert heard(tmp_path / "m.npz", fresh) == ["turn"]


def synthetic(program, text, voice, speed):
    command = [program("espeak-ng"), "-v", voice, "-s", str(speed), "--stdout", text]
    sound = subprocess.run(command, capture_output=True, check=True).stdout
    samples, rate = soundfile.read(io.BytesIO(sound), dtype="float32")
    return scenes.spliced([resample(samples, rate, RATE) * 0.3], 0)


@pytest.mark.parametrize("typed", [True, False], ids=["typed", "recorded"])
@pytest.mark.parametrize(
    "pair",
    [
        ("turn on the kitchen light", "turn off the kitchen light"),
        ("lock the front door", "unlock the front door"),
    ],
)
def test_the_opposite_of_a_sentence_gives_nothing(subject, program, pair, typed):
    for own, opposite in pair, pair[::-1]:
        for voice in "en-us", "en-us+f3":
            takes = {own: [synthetic(program, own, voice, speed) for speed in (145, 160, 180)]}
            recognizer = subject.typed([own]) if typed else subject.taught(takes)
            right, wrong = (synthetic(program, text, voice, 155) for text in (own, opposite))
            assert [word.word for word in recognizer.recognize(right, RATE)] == [own]
            assert recognizer.recognize(wrong, RATE) == []


def test_each_pronunciation_of_a_typed_word_is_heard(subject, program):
    recognizer = subject.typed(["read", "wind"])
    for sound, word in ("reed", "read"), ("red", "read"), ("winned", "wind"), ("wined", "wind"):
        assert [
            w.word for w in recognizer.recognize(synthetic(program, sound, "en-us", 150), RATE)
        ] == [word]


def test_typed_text_is_said_as_written_with_a_guess_printed_or_refused(tmp_path):
    def enroll(text, status=0):
        return avq_command("enroll", text, "--text", "--model", tmp_path / "m.npz", status=status)

    assert "V AA L Y UW M P L AH S" in enroll("volume +").out
    assert "from S EH V AH N;" in enroll("7").out
    assert "guessed that 'Zorvia' sounds like Z AO R V IY AH" in enroll("Zorvia").err
    assert "belongs in a grammar" in enroll("turn (on|off) the light", status=1).err
    assert avq.load(tmp_path / "m.npz").vocabulary == ("volume +", "7", "Zorvia")


def test_words_enrolled_close_are_heard_across_a_room(subject):
    trial, rooms = next(tasks.own_takes("commands-ar/dev")), load_clips("rooms/dev")
    said = [
        scenes.Scene("", tasks.in_room(clip.samples, rooms[n % len(rooms)]), (clip.label,))
        for n, clip in enumerate(clip for clip in trial.clips if clip.label in trial.takes)
    ]
    assert share_right(subject.enrolled(trial), said) >= 0.7
