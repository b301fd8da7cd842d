"""What the commands that listen to audio files share."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import avq
from avq.cli.terminal import FAILED, fail, note, progress_bar, warn
from avq.errors import AudioError

if TYPE_CHECKING:
    from avq.audio.files import AudioFile
    from avq.grammar.source import Grammar
    from avq.model.model import Model
    from avq.recognition.events import Event
    from avq.recognition.recognizer import Recognizer
    from avq.recognition.stream import Stream

_STEPS_PER_FILE = 1000


def open_recognizer(model: Path | None, second_look: bool) -> Recognizer:
    """Load a model, and say so if its second look is wanted but cannot run."""
    from avq.model.whisper_file import MISSING, is_missing

    recognizer = avq.load(model, second_look=second_look)
    if second_look and is_missing(recognizer.model):
        note(MISSING)
    return recognizer


def open_grammar(path: Path, recognizer: Recognizer) -> Grammar:
    """Compile a grammar now, so that its faults come before any audio, and give its warnings."""
    grammar = avq.load_grammar(path)
    for warning in recognizer.grammars.get(grammar).compiled.warnings:
        warn(f"{path}, {warning}")
    return grammar


def listen_to_files(
    names: Sequence[str],
    channel: int | None,
    model: Model,
    open_stream: Callable[[int], Stream],
    report: Callable[[str, Iterator[Event]], None],
) -> int:
    """Give `report` each file's events as they come. Return a failing status if a file was bad."""
    from avq.audio.files import AudioFile
    from avq.recognition.misdeclared import Excerpt, FormatCheck

    format_check = functools.cache(lambda: FormatCheck(model))

    def check_format(name: str, excerpt: Excerpt) -> None:
        samples = excerpt.take()
        if samples is not None and (warning := format_check().warning(samples, excerpt.rate)):
            warn(f"{name}: {warning.message}")

    def events(index: int, file: AudioFile, stream: Stream) -> Iterator[Event]:
        excerpt = Excerpt(file.rate)
        for block in file.blocks():
            yield from (heard := stream.feed(block))
            excerpt.add(block, heard)
            if excerpt.full:
                check_format(names[index], excerpt)
            part = min(stream.seconds / file.seconds, 1) if file.seconds else 0
            progress(int((index + part) * _STEPS_PER_FILE), len(names) * _STEPS_PER_FILE)
        yield from stream.finish()
        check_format(names[index], excerpt)

    status = 0
    with progress_bar("Listening") as progress:
        for index, name in enumerate(names):
            try:
                with (
                    AudioFile(Path(name), channel=channel) as file,
                    open_stream(file.rate) as stream,
                ):
                    report(name, events(index, file, stream))
            except AudioError as error:
                fail(str(error))
                status = FAILED
    return status
