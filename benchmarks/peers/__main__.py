"""Count the errors of other recognisers and of avq on the same clips.

    python -m benchmarks.peers

The peers take about a quarter of an hour the first time; their answers are then cached.
docs/accuracy.md says how to install them.
"""

import argparse
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from avq.recognition.events import Word

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import soundfile

from avq.cli.terminal import note
from avq.datasets.corpora import find_corpora
from avq.datasets.folders import find_word_folders
from avq.enrollment.from_folders import read_takes
from avq.enrollment.words import fit_words
from avq.evaluation import measures as evaluation
from avq.evaluation.measures import ClipResult, Rate
from avq.recognition.recognizer import Recognizer
from benchmarks.accuracy import tasks
from benchmarks.accuracy.subject import Subject, hear_background, hear_clips, hear_stream
from benchmarks.accuracy.tasks import Trial
from benchmarks.datasets import DIGITS, Clip, background_clips, load_clips
from benchmarks.peers.answers import (
    GRAMMAR,
    KEYPHRASE,
    LOCAL_WAKE,
    MICRO_WAKE_WORD,
    RAVEN,
    RAVEN_AVERAGED,
    Peer,
)
from benchmarks.peers.thresholds import fewest_missed, missed_beside_other_words
from benchmarks.report import DOCS, markdown_table, replace_section

SPHINXES, RAVENS = (GRAMMAR, KEYPHRASE), (RAVEN, RAVEN_AVERAGED)
FEW_SHOT = (*RAVENS, LOCAL_WAKE)
RAVEN_TAKES = 10  # Where avq learns from a whole train folder. Raven's cost grows with each take.

Line = tuple[str, str, Rate, Mapping[str, Rate]]  # Case, measure, ours, theirs.


def commands(subject: Subject) -> Iterator[Line]:
    trial = Trial(_raven_takes("commands-en/train"), load_clips("commands-en/dev"))
    ours = hear_clips(subject.recognizer, trial.clips)
    theirs = _hear(SPHINXES + RAVENS, [trial])
    top1 = _each(evaluation.top1_error, theirs)
    yield "Shipped words", "`top1_error`", evaluation.top1_error(ours), top1
    del theirs[GRAMMAR]  # It has no threshold: it takes every sound for one of its words.
    yield _with_rejection("", ours, theirs, 0.04)

    background, quiet = background_clips()[::4], {}
    for name, results in theirs.items():
        alarms = Peer(name, trial).false_alarms(background)
        quiet[name] = fewest_missed(results, alarms, 0)
    minutes = sum(clip.seconds for clip in background) / 60
    least = fewest_missed(ours, _alarms(subject.recognizer, background, "isolated"), 0)
    yield "", f"missed, with no false alarm in {minutes:.0f} min", least, quiet

    for case, stream in (
        ("In noise at 10 dB", tasks.noisy_stream()),
        ("Through 8 kHz µ-law", tasks.telephone_stream()),
    ):
        theirs = _hear((GRAMMAR, *RAVENS), [replace(trial, clips=stream.cut())])
        ours = hear_stream(subject.recognizer, stream)
        yield case, "not `correct`", _not_correct(ours), _each(_not_correct, theirs)

    typed = hear_clips(subject.typed(tasks.COMMANDS), trial.clips)
    sphinxes = {name: top1[name] for name in SPHINXES}
    yield "The same words, typed", "`top1_error`", evaluation.top1_error(typed), sphinxes


def arabic(subject: Subject) -> Iterator[Line]:
    trials = list(tasks.own_takes("commands-ar/dev"))
    ours, theirs = subject.hear_trials(trials), _hear(FEW_SHOT, trials)
    yield _with_rejection("Arabic digits, 3 own takes", ours, theirs, 0.02)

    trials = list(tasks.others_takes("commands-ar/dev", draws=1))
    ours, theirs = subject.hear_trials(trials), _hear(FEW_SHOT, trials)
    yield _top1("Arabic digits, 5 takes by others", ours, theirs)
    yield _with_rejection("", ours, theirs, 0.04)

    trial = Trial(_raven_takes("commands-ar/train"), load_clips("commands-ar/dev")[::5])
    folders = find_word_folders(find_corpora() / "commands-ar/train", note)
    takes = read_takes(subject.model, folders, note)
    trained = Recognizer(fit_words(replace(subject.model, words=()), takes))
    ours, theirs = hear_clips(trained, trial.clips), _hear(RAVENS, [trial])
    yield _top1("40 Arabic commands, every fifth clip", ours, theirs)


def mandarin(subject: Subject) -> Iterator[Line]:
    for case, allowed, trials in (
        ("Mandarin, 3 own takes", 0.02, tasks.own_takes("commands-zh/dev", words=tasks.MANDARIN)),
        (
            "Mandarin, 5 takes by others",
            0.04,
            tasks.others_takes("commands-zh/dev", 5, 1, tasks.MANDARIN),
        ),
    ):
        trials = list(trials)
        yield _with_rejection(
            case, subject.hear_trials(trials), _hear([LOCAL_WAKE], trials), allowed
        )


def digits(subject: Subject) -> Iterator[Line]:
    trials = list(tasks.others_takes("digits-8k/dev", draws=1))
    theirs = _hear(SPHINXES + FEW_SHOT, trials)
    yield _top1("digits-8k, 5 takes by others", subject.hear_trials(trials), theirs)
    halves = [
        t for half in tasks.DIGIT_HALVES for t in tasks.others_takes("digits-8k/dev", 5, 1, half)
    ]
    yield _with_rejection("", subject.hear_trials(halves), _hear([LOCAL_WAKE], halves), 0.04)
    typed = hear_clips(subject.typed(DIGITS), load_clips("digits-8k/dev"))
    yield _top1("digits-8k, typed", typed, {name: theirs[name] for name in SPHINXES})


def phrases(subject: Subject) -> Iterator[Line]:
    trial, background = next(tasks.phrase_takes()), background_clips()
    allowed = int(sum(clip.seconds for clip in background) / 3600)
    measure = "missed, at ≤ 1 false alarm an hour"

    def theirs(trial: Trial, *names: str) -> dict[str, Rate]:
        peers = (Peer(name, trial) for name in names)
        return {
            p.name: fewest_missed(p.results(best_only=False), p.false_alarms(background), allowed)
            for p in peers
        }

    def ours(recognizer: Recognizer, trial: Trial) -> Rate:
        results = hear_clips(recognizer, trial.clips, "spot")
        return fewest_missed(results, _alarms(recognizer, background, "spot"), allowed)

    yield (
        "Phrases, 5 takes",
        measure,
        ours(subject.enrolled(trial), trial),
        theirs(trial, KEYPHRASE, *RAVENS),
    )
    yield (
        "Phrases, typed",
        measure,
        ours(subject.typed(tasks.PHRASES), trial),
        theirs(trial, KEYPHRASE),
    )
    alexa = Trial({"alexa": trial.takes["alexa"]}, [c for c in trial.clips if c.label == "alexa"])
    yield (
        '"alexa", 5 takes',
        measure,
        ours(subject.enrolled(alexa), alexa),
        theirs(alexa, MICRO_WAKE_WORD),
    )


def _alarms(recognizer: Recognizer, clips: Sequence[Clip], mode: str) -> list[Word]:
    """At almost no threshold."""
    return [word for _, word in hear_background(recognizer, clips, mode, sensitivity=0.999)]


def _raven_takes(folder: str) -> dict[str, list[Clip]]:
    random = np.random.default_rng(0)
    return {
        word: [
            Clip(paths[index], *soundfile.read(paths[index], dtype="float32"))
            for index in random.choice(len(paths), RAVEN_TAKES, replace=False)
        ]
        for word, paths in find_word_folders(find_corpora() / folder, note).words.items()
    }


def _hear(names: Iterable[str], trials: Sequence[Trial]) -> dict[str, list[ClipResult]]:
    return {
        name: [result for trial in trials for result in Peer(name, trial).results(best_only=True)]
        for name in names
    }


def _each(
    measure: Callable[[list[ClipResult]], Rate], theirs: Mapping[str, list[ClipResult]]
) -> dict[str, Rate]:
    return {name: measure(results) for name, results in theirs.items()}


def _not_correct(results: Iterable[ClipResult]) -> Rate:
    right = evaluation.correct(results)
    return Rate(right.total - right.count, right.total)


def _top1(case: str, ours: list[ClipResult], theirs: Mapping[str, list[ClipResult]]) -> Line:
    measure = evaluation.top1_error
    return case, "`top1_error`", measure(ours), _each(measure, theirs)


def _with_rejection(
    case: str, ours: list[ClipResult], theirs: Mapping[str, list[ClipResult]], allowed: float
) -> Line:
    def errors(results: list[ClipResult]) -> Rate:
        return missed_beside_other_words(results, allowed)

    measure = f"missed, with ≤ {allowed:.0%} of other words accepted"
    return case, measure, errors(ours), _each(errors, theirs)


def _cells(line: Line) -> list[object]:
    case, measure, ours, theirs = line

    def best(*names: str) -> object:
        rates = [theirs[name] for name in names if name in theirs]
        return min(rates, key=lambda rate: rate.count, default="")

    halved = "yes" if all(2 * ours.count <= rate.count for rate in theirs.values()) else "**no**"
    peers = best(*SPHINXES), best(*RAVENS), best(LOCAL_WAKE), best(MICRO_WAKE_WORD)
    return [case, measure, *peers, ours, halved]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--model", type=Path, help="default: the shipped model")
    choice.add_argument("--write-docs", action="store_true", help="update docs/accuracy.md")
    args = parser.parse_args()
    subject = Subject(args.model)
    lines = [
        line for group in (commands, arabic, mandarin, digits, phrases) for line in group(subject)
    ]
    header = [
        "Case",
        "Errors",
        "PocketSphinx",
        "Raven",
        LOCAL_WAKE,
        MICRO_WAKE_WORD,
        "avq",
        "At most half",
    ]
    table = markdown_table(header, map(_cells, lines))
    report = f"{table}\n\nMeasured on model `{subject.model.identity}`."
    print(report)
    if args.write_docs:
        replace_section(DOCS / "accuracy.md", "peers", report)


if __name__ == "__main__":
    main()
