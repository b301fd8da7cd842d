"""Measuring a grammar on a folder of labelled sentences."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from avq.arrays import Floats
from avq.datasets.folders import OTHER_WORDS_FOLDER, Progress, audio_files, decode_each
from avq.datasets.labels import read_slots, read_transcripts
from avq.errors import AudioError, OptionError
from avq.evaluation.measures import Rate
from avq.recognition.events import Sentence
from avq.recognition.options import Options
from avq.recognition.recognizer import Recognizer

Label: TypeAlias = dict[str, Any] | str  # The slots, or the words.


@dataclass(frozen=True)
class SentenceResult:
    name: str
    label: Label | None  # None if it should give no sentence.
    heard: tuple[Sentence, ...]

    @property
    def texts(self) -> list[str]:
        return [sentence.text for sentence in self.heard]

    @property
    def is_right(self) -> bool:
        """Exactly one sentence, with exactly the labelled slots or words."""
        if isinstance(self.label, str):
            return self.texts == [self.label.lower()]
        return [sentence.slots for sentence in self.heard] == [self.label] * (
            self.label is not None
        )


@dataclass(frozen=True)
class SentenceEvaluation:
    clips: list[SentenceResult]
    unread: int

    def measures(self) -> dict[str, Rate]:
        labelled = [clip for clip in self.clips if clip.label is not None]
        return {
            "correct": Rate.of(clip.is_right for clip in labelled),
            "rejected": Rate.of(not clip.heard for clip in labelled),
            "unknown_accepted": Rate.of(bool(c.heard) for c in self.clips if c.label is None),
        }


def evaluate_sentences(
    recognizer: Recognizer,
    folder: Path,
    options: Mapping[str, Any],
    warn: Callable[[str], None],
    progress: Progress | None = None,
) -> SentenceEvaluation:
    """Hear each file as a stream of its own, with these options."""

    def hear(samples: Floats) -> tuple[Sentence, ...]:
        events = recognizer.recognize(samples, rate, **options)
        return tuple(event for event in events if isinstance(event, Sentence))

    Options(**options)  # A bad option is no fault of the first file.
    rate, files, labels = (
        recognizer.model.encoder.front_end.rate,
        audio_files(folder),
        _labels(folder),
    )
    others = {path for path in files if OTHER_WORDS_FOLDER in path.relative_to(folder).parts}
    paths = [path for path in files if path.stem in labels or path in others]
    if len(paths) < len(files):
        warn(f"leaving out the {len(files) - len(paths)} recordings that have no label")
    clips = [
        SentenceResult(str(path), None if path in others else labels[path.stem], heard)
        for path, heard in decode_each(paths, rate, hear, warn, progress)
    ]
    if not clips:
        raise AudioError(f"{folder} holds no labelled recording that can be read")
    return SentenceEvaluation(clips, len(paths) - len(clips))


def _labels(folder: Path) -> Mapping[str, Label]:
    slots, text = Path(f"{folder.resolve()}.json"), folder / "text"
    if slots.is_file():
        return read_slots(slots)
    if text.is_file():
        return read_transcripts(text)
    raise OptionError(f"{folder} has no labels: give its slots in {slots}, or its words in {text}")
