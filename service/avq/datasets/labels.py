"""Time-aligned labels: CTM, TIMIT .phn and Praat TextGrid files."""

import json
import math
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import webencodings

from avq.arrays import Hertz, Seconds
from avq.errors import AvqError, LimitError

MAX_LABEL_BYTES = 1 << 29  # About 400 hours of phones in one CTM file.

# Praat's long form is its short form plus comments, which is all that these tokens pass over.
_PRAAT_TOKEN = re.compile(r'"(?P<text>(?:[^"]|"")*+)"|!.*|\[[^\]\n]*\]|(?P<word>[^\s="\[]+)')
_PHONE_TIER = re.compile(r"phon|segment|^mau$", re.IGNORECASE)  # MAUS calls its phones "MAU".


class LabelError(AvqError):
    """A label file that cannot be read, or that does not fit its recording."""


class Segment(NamedTuple):
    """A labelled stretch of a recording."""

    start: Seconds
    end: Seconds
    label: str


def read_ctm(path: Path) -> dict[str, list[Segment]]:
    """Return each utterance's segments, in time order.

    A line is `utterance channel start duration label`, in seconds, and may add a confidence.
    """
    utterances: dict[str, list[Segment]] = {}
    channels: dict[str, str] = {}
    for where, fields in _rows(path):
        # NIST's own tools add a confidence, a type and a speaker.
        if not 5 <= len(fields) <= 8 or (len(fields) > 5 and not _is_confidence(fields[5])):
            raise LabelError(f"{where}: expected `utterance channel start duration label`")
        utterance, channel, start, duration, label = fields[:5]
        if channels.setdefault(utterance, channel) != channel:
            raise LabelError(f"{where}: {utterance} has two channels: give each its own recording")
        begin = _number(start, where)
        segment = _segment(begin, begin + _number(duration, where), label, where)
        utterances.setdefault(utterance, []).append(segment)
    return {utterance: sorted(segments) for utterance, segments in utterances.items()}


def read_transcripts(path: Path) -> dict[str, str]:
    """Read Kaldi's `text`: a line for each utterance, with its name and then its words."""
    return {name: _composed(" ".join(words)) for _, (name, *words) in _rows(path)}


def read_slots(path: Path) -> dict[str, dict[str, Any]]:
    """Read a JSON object that gives each utterance's slots, by its name."""
    try:
        slots = json.loads(_read_text(path))
    except (ValueError, RecursionError) as error:
        raise AvqError(f"{path} is not valid JSON: {error}") from error
    if not (isinstance(slots, dict) and all(isinstance(own, dict) for own in slots.values())):
        raise AvqError(f"{path} must map each recording's name to an object of its slots")
    return slots


def read_phn(path: Path, rate: Hertz) -> list[Segment]:
    """Return the segments of `start end label` lines that count samples at the recording's rate."""
    segments = []
    for where, fields in _rows(path):
        if len(fields) != 3 or not all(re.fullmatch("[0-9]+", field) for field in fields[:2]):
            raise LabelError(f"{where}: expected `start end label`, with times in whole samples")
        start, end = (_number(field, where) / rate for field in fields[:2])
        segments.append(_segment(start, end, fields[2], where))
    return sorted(segments)


def read_textgrid(path: Path, tier: str | None = None) -> list[Segment]:
    """Return the intervals of a tier, from Praat's long or short text form. Pauses have label "".

    Without `tier`, it is the only interval tier, or the only one whose name suggests phones.
    """
    tiers = _read_tiers(path)
    if tier is not None:
        chosen = [segments for name, segments in tiers if name == _composed(tier)]
    else:
        chosen = [found for name, found in tiers if len(tiers) == 1 or _PHONE_TIER.search(name)]
    if len(chosen) != 1:
        names = ", ".join(repr(name) for name, _ in tiers) or "none"
        raise LabelError(f"{path}: choose the phones with --tier; its interval tiers are: {names}")
    return sorted(chosen[0])


def _read_tiers(path: Path) -> list[tuple[str, list[Segment]]]:
    values = _PraatValues(path)
    if not (values.text().startswith("ooTextFile") and values.text() == "TextGrid"):
        raise LabelError(f'{path} is no plain TextGrid: in Praat, use "Save as text file"')
    values.skip_domain()
    tiers = []
    for _ in range(values.count()):
        kind, name = values.text(), values.text()
        values.skip_domain()
        if kind == "IntervalTier":
            tiers.append((name, [values.interval() for _ in range(values.count())]))
        elif kind == "TextTier":
            for _ in range(values.count()):
                values.number(), values.text()
        else:
            raise LabelError(f"{path}: unknown kind of tier {kind[:40]!r}")
    if not values.exhausted():
        raise LabelError(f"{path} holds more intervals or tiers than its `size` lines say")
    return tiers


class _PraatValues:
    """The numbers and quoted texts of a Praat file, in order."""

    def __init__(self, path: Path) -> None:
        self._path, self._source = path, _read_text(path)
        self._tokens = (
            token
            for token in _PRAAT_TOKEN.finditer(self._source)
            if token["text"] is not None or (token["word"] or " ")[0] in "+-.0123456789"
        )

    def text(self) -> str:
        return self._next("text").replace('""', '"').strip()

    def number(self) -> float:
        return _number(self._next("word"), str(self._path))

    def count(self) -> int:
        if (count := self.number()) < 0 or not count.is_integer():
            raise LabelError(f"{self._path}: {count} is not a number of tiers or intervals")
        return int(count)

    def interval(self) -> Segment:
        return _segment(self.number(), self.number(), self.text(), str(self._path))

    def skip_domain(self) -> None:
        self.number(), self.number()

    def exhausted(self) -> bool:
        return next(self._tokens, None) is None

    def _next(self, kind: str) -> str:
        if (token := next(self._tokens, None)) is None:
            raise LabelError(f"{self._path} is cut short, or is not a TextGrid in text form")
        if token[kind] is None:
            line = self._source.count("\n", 0, token.start()) + 1
            expected = "a quoted text" if kind == "text" else "a number"
            raise LabelError(f"{self._path}, line {line}: a TextGrid needs {expected} here")
        return token[kind]


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_LABEL_BYTES:
            raise LimitError(f"{path} is over {MAX_LABEL_BYTES >> 20} MB: split it")
        # Praat writes UTF-16 as soon as a label is not ASCII.
        text, _ = webencodings.decode(path.read_bytes(), "utf-8", errors="strict")
    except OSError as error:
        raise LabelError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise LabelError(f"{path} is not UTF-8 or UTF-16 text: save it as UTF-8") from error
    return _composed(text)


def _rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield where each line is, and its fields. Blank lines and comments are left out."""
    for number, line in enumerate(_read_text(path).splitlines(), 1):
        if (fields := line.split()) and not fields[0].startswith((";;", "#")):
            yield f"{path}, line {number}", fields


def _is_confidence(field: str) -> bool:
    return re.fullmatch(r"NA|<NA>|[-+]?[0-9.]+([eE][-+]?[0-9]+)?", field) is not None


def _number(field: str, where: str) -> float:
    try:
        value = float(field)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise LabelError(f"{where}: {field[:40]!r} is not a number such as 1.25")
    return value


def _segment(start: Seconds, end: Seconds, label: str, where: str) -> Segment:
    if not start <= end < math.inf:
        raise LabelError(f"{where}: {label[:40]!r} starts at {start:g} s but ends at {end:g} s")
    return Segment(start, end, label)


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)
