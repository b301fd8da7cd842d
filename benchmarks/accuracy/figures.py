"""A row of an accuracy table, and the figures that several rows share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from avq.evaluation import measures as evaluation
from avq.evaluation.measures import ClipResult, Rate
from avq.recognition.recognizer import Recognizer
from benchmarks.accuracy import tasks
from benchmarks.accuracy.subject import Subject, hear_background
from benchmarks.datasets import background_clips, long_background


@dataclass(frozen=True)
class Figure:
    measure: str
    value: float
    text: str
    unit: str
    at_most: float | None = None
    at_least: float | None = None
    errors: Sequence[str] = ()
    hint: str = ""

    @property
    def target(self) -> str:
        if self.at_most is not None:
            return f"≤ {self.at_most:g}{self.unit}"
        return "" if self.at_least is None else f"≥ {self.at_least:g}{self.unit}"

    @property
    def verdict(self) -> str:
        if self.at_most is not None:
            return "yes" if self.value <= self.at_most else "**no**"
        if self.at_least is not None:
            return "yes" if self.value >= self.at_least else "**no**"
        return ""


Measure = Callable[[Subject], Iterator[Figure]]


@dataclass(frozen=True)
class Row:
    title: str
    measure: Measure


class Table(dict[str, Row]):
    def row(self, name: str, title: str) -> Callable[[Measure], None]:
        return lambda measure: self.update({name: Row(title, measure)})


def share(measure: str, outcomes: Iterable[tuple[bool, str]], **target: float) -> Figure:
    """Each outcome is whether it counts, and how to list it among the errors if it is bad."""
    listed = [*outcomes]
    rate = Rate.of(counts for counts, _ in listed)
    errors = [name for counts, name in listed if counts is ("at_most" in target)]
    return Figure(measure, 100 * rate.count / rate.total, str(rate), "%", errors=errors, **target)


def alarms_an_hour(
    measure: str, recognizer: Recognizer, at_most: float | None, **options: Any
) -> Figure:
    """Count every event in the talk, music and noise."""
    clips = long_background()
    errors = [
        f"{clip.label}/{clip.path.stem}: {event}"
        for clip in clips
        for event in recognizer.recognize(clip.samples, clip.rate, **options)
    ]
    hours = sum(clip.seconds for clip in clips) / 3600
    text = f"{len(errors) / hours:.2f} ({len(errors)} in {hours:.1f} h)"
    return Figure(measure, len(errors) / hours, text, "", at_most, errors=errors)


def rate_of(
    measure: Callable[[Iterable[ClipResult]], Rate],
    results: list[ClipResult],
    at_most: float | None = None,
    at_least: float | None = None,
) -> Figure:
    rate = measure(results)
    failure = Rate(0, 1) if measure is evaluation.correct else Rate(1, 1)
    errors = [
        f"{clip.name}: {', '.join(f'{c.word} {c.confidence:.2f}' for c in clip.candidates) or '-'}"
        for clip in results
        if measure([clip]) == failure
    ]
    value = 100 * rate.count / rate.total
    return Figure(f"`{measure.__name__}`", value, str(rate), "%", at_most, at_least, errors)


def others_accepted(results: list[ClipResult], at_most: float) -> Figure:
    others = [clip.best.confidence if clip.best else 0 for clip in results if clip.word is None]
    figure = rate_of(evaluation.unknown_accepted, results, at_most)
    return replace(figure, hint=_trade_off(others, len(others) * at_most / 100, results))


def _trade_off(false_accepts: list[float], allowed: float, results: list[ClipResult]) -> str:
    """Tells a badly placed threshold from words that no threshold would separate."""
    if len(false_accepts) <= allowed:
        return ""
    threshold = float(np.nextafter(sorted(false_accepts, reverse=True)[int(allowed)], 2))
    missed = evaluation.missed(clip.at_threshold(threshold) for clip in results)
    return f"a confidence over {threshold:.6g} would meet the target, and miss {missed}"


def false_alarms(
    recognizers: Sequence[Recognizer], mode: str, results: list[ClipResult], at_most: float
) -> Iterator[Figure]:
    clips = long_background()
    alarms = [alarm for each in recognizers for alarm in hear_background(each, clips, mode)]
    hours = len(recognizers) * sum(clip.seconds for clip in clips) / 3600
    errors = [
        f"{clip.label}/{clip.path.stem} at {word.start:.2f}: {word.word} {word.confidence:.2f} for "
        + repr(" ".join(w for a, b, w in tasks.transcript(clip) if a < word.end and word.start < b))
        for clip, word in sorted(alarms, key=lambda alarm: -alarm[1].confidence)
    ]
    text = f"{len(alarms) / hours:.2f} ({len(alarms)} in {hours:.1f} h)"
    hint = _trade_off([word.confidence for _, word in alarms], at_most * hours, results)
    yield Figure("false alarms an hour", len(alarms) / hours, text, "", at_most, None, errors, hint)
    english = set(background_clips())
    count = sum(clip in english for clip, _ in alarms)
    hours = len(recognizers) * sum(clip.seconds for clip in english) / 3600
    yield Figure("of those, in `speech-en` and `noise`", count, f"{count} in {hours:.1f} h", "")
