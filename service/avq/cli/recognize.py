"""Print the words or sentences heard in audio files, with their start, end and confidence."""

import argparse
import json
from collections.abc import Iterator

from avq.cli.arguments import add_audio_files, add_grammar, add_json, add_listening, add_model
from avq.cli.listening import listen_to_files, open_grammar, open_recognizer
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
        "--exclusive", action="store_true", help="leave all but those out of the contest"
    )
    add_grammar(parser)
    parser.add_argument("--wake", metavar="WORD", help="count commands only after this word")
    parser.add_argument(
        "--wake-window", type=float, default=5.0, metavar="SECONDS", help="default: %(default)g"
    )
    parser.add_argument(
        "--wake-sensitivity", type=float, default=0.5, metavar="S", help="default: %(default)s"
    )
    parser.add_argument(
        "--adapt",
        action="store_true",
        help="learn the voice along the way: the files are one speaker's, in order",
    )
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from avq.recognition.events import Event, Sentence, Word
    from avq.recognition.stream import Stream

    recognizer = open_recognizer(args.model, args.second_look)
    grammar = args.grammar and open_grammar(args.grammar, recognizer)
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
            exclusive=args.exclusive,
            grammar=grammar,
            wake=args.wake,
            wake_window=args.wake_window,
            wake_sensitivity=args.wake_sensitivity,
        )
        return latest

    def report(name: str, events: Iterator[Event]) -> None:
        heard = None
        for heard in (event for event in events if isinstance(event, Word | Sentence)):
            if isinstance(heard, Word):
                what: dict[str, object] = {"word": heard.word}
                said = heard.word
            else:
                what = {"intent": heard.intent, "slots": heard.slots, "text": heard.text}
                said = f"{heard.text}  {heard.intent} {json.dumps(heard.slots, ensure_ascii=False)}"
            if args.json:
                times = {"start": round(heard.start, 3), "end": round(heard.end, 3)}
                show_json({"file": name, **what, **times, "confidence": round(heard.confidence, 4)})
            else:
                where = f"{name}  " if len(args.audio) > 1 else ""
                show(f"{where}{heard.start:7.2f} {heard.end:7.2f}  {heard.confidence:.2f}  {said}")
        if heard is None and not args.json:
            note(f"{name}: no {'sentence' if grammar else 'word'} heard")

    return listen_to_files(args.audio, args.channel, recognizer.model, open_stream, report)
