"""Words in an archive, which models and profiles store alike."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from avq.model.archive import Archive, names, number, typed
from avq.model.words import USUAL_SENSITIVITY, StoredTake, WordModel


def pack_words(words: Sequence[WordModel]) -> tuple[list[Any], dict[str, Any]]:
    """Return the manifest's entries for some words, and the arrays that go with them."""
    entries = [
        {
            "name": word.name,
            **_template_entry(word),
            "takes": [len(take.vectors) for take in word.takes],
            "levels": [0 if take.levels is None else len(take.levels) for take in word.takes],
            "take_count": word.take_count,
            "phonemes": word.phonemes,
            "sensitivity": float(word.sensitivity),
            "personal": word.personal,
            "second_look": word.second_look and _template_entry(word.second_look),
        }
        for word in words
    ]
    takes = [take for word in words for take in word.takes]
    seconds = [word.second_look for word in words if word.second_look]
    return entries, {
        "templates": joined([t for word in words for t in word.templates], np.float32),
        "second_templates": joined([t for word in seconds for t in word.templates], np.float32),
        "takes": joined([take.vectors for take in takes], np.float16),
        "levels": joined([take.levels for take in takes if take.levels is not None], np.uint8),
    }


def read_words(entries: Any, archive: Archive, version: int) -> tuple[WordModel, ...]:
    if version == 1:
        _complete_format_1(entries, archive)
    seconds = [entry["second_look"] for entry in entries if entry["second_look"] is not None]
    templates = split(archive.floats("templates"), _lengths(entries, "templates"))
    second_templates = split(archive.floats("second_templates"), _lengths(seconds, "templates"))
    takes = split(archive.floats("takes"), _lengths(entries, "takes"))
    levels = split(
        archive.integers("levels", np.uint8), [*filter(None, _lengths(entries, "levels"))]
    )

    def templates_of(entry: Any, source: Iterator[Any]) -> tuple[Any, Any]:
        return tuple(next(source) for _ in entry["templates"]), tuple(
            map(number, entry["thresholds"])
        )

    def word(entry: Any) -> WordModel:
        name, second, phonemes = (
            typed(entry["name"], str),
            entry["second_look"],
            names(entry["phonemes"]),
        )
        return WordModel(
            name,
            *templates_of(entry, templates),
            tuple(
                StoredTake(next(takes), next(levels) if windows else None)
                for _, windows in zip(entry["takes"], entry["levels"], strict=True)
            ),
            typed(entry["take_count"], int),
            phonemes,
            number(entry["sensitivity"]),
            None
            if second is None
            else WordModel(name, *templates_of(second, second_templates), phonemes=phonemes),
            tuple(typed(index, int) for index in entry["personal"]),
        )

    return tuple(map(word, entries))


def joined(sequences: Sequence[NDArray[Any]], dtype: DTypeLike) -> NDArray[Any]:
    return np.concatenate(sequences or [np.empty((0, 0), dtype)], dtype=dtype)


def split(rows: NDArray[Any], lengths: list[int]) -> Iterator[Any]:
    """The reverse of `joined`."""
    if not all(typed(length, int) > 0 for length in lengths) or sum(lengths) != len(rows):
        raise ValueError("the lengths do not add up")
    return iter(np.split(rows, np.cumsum(lengths, dtype=np.int64))[:-1])


def _template_entry(word: WordModel) -> dict[str, Any]:
    return {"templates": [*map(len, word.templates)], "thresholds": [*map(float, word.thresholds)]}


def _lengths(entries: Any, key: str) -> list[int]:
    return [length for entry in entries for length in entry[key]]


def _complete_format_1(entries: Any, archive: Archive) -> None:
    for entry in entries:
        entry |= {"thresholds": entry["bars"], "levels": [0] * len(entry["takes"])}
        entry |= {"sensitivity": USUAL_SENSITIVITY, "personal": [], "second_look": None}
    archive.supply("second_templates", joined([], np.float32))
    archive.supply("levels", joined([], np.uint8))
