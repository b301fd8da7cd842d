"""Print the words heard in audio files, with their start, end and confidence."""

import argparse
from collections.abc import Iterator

from avq.cli.arguments import add_audio_files, add_json, add_listening, add_model
from avq.cli.listening import listen_to_files, open_recognizer
from avq.cli.terminal import note, show, show_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_audio_files(parser)
    add_model(parser)
    add_listening(parser)
    parser.add_argument(
        "--word",
        action="append",
        dest="words",
        metavar="W",
        help="listen for this word only; may be repeated",
    )
    parser.add_argument(
        "--adapt",
        action="store_true",
        help="learn the voice along the way: the files are one speaker's, in order",
    )
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from avq.recognition.events import Event, Word
    from avq.recognition.stream import Stream

    recognizer = open_recognizer(args.model, args.second_look)

    latest: Stream | None = None

    def open_stream(rate: int) -> Stream:
        nonlocal latest
        latest = recognizer.stream(
            rate,
            profile=latest.profile if latest and args.adapt else None,
            mode=args.mode,
            words=args.words and tuple(args.words),
            sensitivity=args.sensitivity,
            adapt=args.adapt,
        )
        return latest

    def report(name: str, events: Iterator[Event]) -> None:
        word = None
        for word in (event for event in events if isinstance(event, Word)):
            if args.json:
                times = {"start": round(word.start, 3), "end": round(word.end, 3)}
                confidence = round(word.confidence, 4)
                show_json({"file": name, "word": word.word, **times, "confidence": confidence})
            else:
                where = f"{name}  " if len(args.audio) > 1 else ""
                show(
                    f"{where}{word.start:7.2f} {word.end:7.2f}  {word.confidence:.2f}  {word.word}"
                )
        if word is None and not args.json:
            note(f"{name}: no word heard")

    return listen_to_files(args.audio, args.channel, recognizer.model, open_stream, report)
