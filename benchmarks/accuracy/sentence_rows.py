"""The rows for sentences of a grammar."""

from collections.abc import Iterator, Sequence

import numpy as np

from avq import Grammar
from avq.arrays import Floats
from avq.datasets.corpora import find_corpora
from avq.recognition.recognizer import Recognizer
from benchmarks.accuracy import grammars, scenes, tasks
from benchmarks.accuracy.figures import Figure, Table, alarms_an_hour, share
from benchmarks.accuracy.subject import Subject
from benchmarks.accuracy.tasks import RATE
from benchmarks.datasets import DIGITS, load_clips

KITCHENS = {None: 98, 12: 96, 6: 92}  # The target at each level of noise.
_STRINGS_A_SPEAKER = 20

SENTENCES = Table()
row = SENTENCES.row


def kitchen(decibels: float | None) -> str:
    return "clean" if decibels is None else f"the kitchen at {decibels} dB"


@row("orders", "Coffee orders, typed")
def _(subject: Subject) -> Iterator[Figure]:
    coffee, delays = grammars.coffee(), []
    for decibels, target in KITCHENS.items():
        outcomes = []
        for clip, slots in scenes.orders(decibels):
            heard = subject.recognizer.recognize(clip.samples, RATE, grammar=coffee)
            outcomes.append(
                (
                    [s.slots for s in heard] == [slots],
                    f"{clip.path.stem}: {[s.text for s in heard]}",
                )
            )
            delays += [1000 * (s.decided_at - s.end) for s in heard if decibels is None]
        yield share(f"sentences right, {kitchen(decibels)}", outcomes, at_least=target)
    delay = float(np.median(delays))
    yield Figure("latency, median", delay, f"{delay:.0f} ms ({len(delays)} sentences)", " ms", 500)
    yield alarms_an_hour("false alarms an hour", subject.recognizer, 0.1, grammar=coffee)


@row("off-menu", "The same, with five values taken off the menu")
def _(subject: Subject) -> Iterator[Figure]:
    menu, outcomes = grammars.shorter_menu(), []
    for clip, slots in scenes.orders():
        if any(gone in value for gone in grammars.OFF_THE_MENU for value in slots.values()):
            heard = subject.recognizer.recognize(clip.samples, RATE, grammar=menu)
            outcomes.append((bool(heard), f"{[*slots.values()]}: {[s.text for s in heard]}"))
    yield share("orders for them that give a sentence", outcomes, at_most=10)


@row("strings", "Digit strings, strings-en")
def _(subject: Subject) -> Iterator[Figure]:
    grammar, said = grammars.strings_of([*DIGITS, "oh"]), _real_strings()
    yield share("sentences right, typed", _heard(subject.typed([]), grammar, said), at_least=92)
    takes = next(tasks.others_takes("digits-8k/dev", draws=1)).takes
    recorded = _heard(subject.enrolled(tasks.Trial(takes, [])), grammar, said)
    yield share("from 5 takes of digits-8k", recorded, at_least=88)
    # Under names that the dictionary lacks, nothing typed can stand beside the takes.
    names = {word: f"{word}_" for word in DIGITS}
    renamed = subject.enrolled(tasks.Trial({names[w]: clips for w, clips in takes.items()}, []))
    said = [(x, [names[w] for w in words]) for x, words in said if "oh" not in words]
    yield share(
        "the same, as an unknown language",
        _heard(renamed, grammars.strings_of([*names.values()]), said),
    )


@row("spliced-strings", "4 to 7 lone words of one speaker, spliced; from 5 takes by others")
def _(subject: Subject) -> Iterator[Figure]:
    for language, folder, words in (
        ("Arabic", "commands-ar", DIGITS),
        ("Mandarin", "commands-zh", tasks.MANDARIN),
    ):
        outcomes, random = [], np.random.default_rng(0)
        for trial in tasks.others_takes(f"{folder}/dev", draws=1, words=words):
            own = [clip for clip in trial.clips if clip.label in words]
            said = [(s.samples, s.said) for s in scenes.strings(own, _STRINGS_A_SPEAKER, random)]
            outcomes += _heard(subject.enrolled(trial), grammars.strings_of(words), said)
        yield share(f"sentences right, {language}", outcomes)


def _real_strings() -> list[tuple[Floats, Sequence[str]]]:
    lines = map(str.split, (find_corpora() / "strings-en/dev/text").read_text().splitlines())
    texts = {name: words for name, *words in lines}
    return [(clip.samples, texts[clip.path.stem]) for clip in load_clips("strings-en/dev")]


def _heard(
    recognizer: Recognizer, grammar: Grammar, said: Sequence[tuple[Floats, Sequence[str]]]
) -> Iterator[tuple[bool, str]]:
    for samples, words in said:
        heard = [sentence.text for sentence in recognizer.recognize(samples, RATE, grammar=grammar)]
        yield heard == [" ".join(words)], f"{' '.join(words)}: {heard}"
