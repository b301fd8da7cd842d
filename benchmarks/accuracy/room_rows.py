"""The rows for commands as people say them in a room."""

from collections.abc import Iterable, Iterator
from typing import Any

from avq.recognition.recognizer import Recognizer
from benchmarks.accuracy import pairs, scenes, tasks
from benchmarks.accuracy.figures import Figure, Table, alarms_an_hour, share
from benchmarks.accuracy.scenes import Scene
from benchmarks.accuracy.subject import Subject
from benchmarks.accuracy.tasks import RATE

WAKE = "alexa"

ROOMS = Table()
row = ROOMS.row


@row("talk", "Shipped words over other talk")
def _(subject: Subject) -> Iterator[Figure]:
    for decibels, target in (30, 93), (20, 88), (10, 60):
        yield _right(
            f"`correct`, {decibels} dB under",
            subject.recognizer,
            scenes.over_talk(decibels),
            at_least=target,
        )


@row("prompt", "Shipped words after a prompt")
def _(subject: Subject) -> Iterator[Figure]:
    echo, prompt = scenes.after_prompt(0.3, 30), scenes.after_prompt(0.5, 0)
    yield _right(
        "`correct`, 0.3 s after an echo 30 dB under", subject.recognizer, echo, at_least=90
    )
    yield _right("`correct`, 0.5 s after one as loud as the word", subject.recognizer, prompt)


@row("pauses", "Two-word commands with a 0.3 s pause, beside their parts")
def _(subject: Subject) -> Iterator[Figure]:
    said = [*scenes.two_word_commands(0.3)]
    recorded = subject.taught(scenes.two_word_takes(), beside_own=True)
    yield _right("`correct`, from 5 takes by others", recorded, said, at_least=85)
    yield _right(
        "`correct`, typed", subject.typed(scenes.TWO_WORDS, beside_own=True), said, at_least=85
    )


@row("runs", "Three shipped words, 0.1 s apart")
def _(subject: Subject) -> Iterator[Figure]:
    yield _right("wholly right", subject.recognizer, scenes.runs(0.1), at_least=80)


@row("typed-twins", "A typed sentence, and one that differs by a word or a prefix")
def _(subject: Subject) -> Iterator[Figure]:
    return _twins(subject, pairs.typed_sentences(), 5)


@row("recorded-twins", "The same, from the speaker's 3 takes")
def _(subject: Subject) -> Iterator[Figure]:
    return _twins(subject, pairs.recorded_sentences(), 5)


@row("mandarin-twins", "One of a Mandarin close pair, from the speaker's 3 takes")
def _(subject: Subject) -> Iterator[Figure]:
    return _twins(subject, pairs.mandarin_words(), 20)


@row("wake", f'"{WAKE}" from 5 takes, then a shipped word; in `rooms/dev`, over talk 20 dB under')
def _(subject: Subject) -> Iterator[Figure]:
    trial = next(tasks.phrase_takes())
    recognizer = subject.enrolled(tasks.Trial({WAKE: trial.takes[WAKE]}, []), beside_own=True)
    both = scenes.wake_and_command(tasks.of_word(trial.clips, WAKE), 0.1, 20)
    yield _right("both right, 0.1 s apart", recognizer, both, {"wake": WAKE}, at_least=80)
    alone = scenes.wake_and_command([], 0.1, 20)
    heard = (
        (not all(word.wake for word in recognizer.recognize(s.samples, RATE, wake=WAKE)), s.name)
        for s in alone
    )
    yield share("a command without the wake word", heard, at_most=0)
    yield alarms_an_hour("false wakes an hour", recognizer, 0.3, wake=WAKE, single_word=True)


def _right(
    measure: str,
    recognizer: Recognizer,
    said: Iterable[Scene],
    options: dict[str, Any] | None = None,
    **target: float,
) -> Figure:
    def outcome(scene: Scene) -> tuple[bool, str]:
        heard = tuple(
            word.word for word in recognizer.recognize(scene.samples, RATE, **options or {})
        )
        return heard == scene.said, f"{scene.name}: {', '.join(heard) or '-'}"

    return share(measure, map(outcome, said), **target)


def _twins(subject: Subject, trials: Iterable[pairs.Trial], at_most: float) -> Iterator[Figure]:
    right, wrong = [], []
    for trial in trials:
        name = trial.name
        recognizer = (
            subject.typed([name], trial.phonemes)
            if trial.phonemes
            else subject.taught({name: trial.takes})
        )
        right += [(bool(recognizer.recognize(samples, RATE)), name) for samples in trial.right]
        wrong += [(bool(recognizer.recognize(samples, RATE)), name) for samples in trial.wrong]
    yield share("the right one heard", right, at_least=85)
    yield share("the other one fires", wrong, at_most=at_most)
