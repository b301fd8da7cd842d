"""Print the phonemes heard in audio files: one line for each run of like frames."""

import argparse
from collections.abc import Iterator

from avq.cli.arguments import add_audio_files, add_json, add_model
from avq.cli.listening import listen_to_files
from avq.cli.terminal import show, show_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_audio_files(parser)
    add_model(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    import avq
    from avq.recognition.events import Event
    from avq.recognition.phoneme_runs import phoneme_runs

    recognizer = avq.load(args.model, second_look=False)

    def report(name: str, events: Iterator[Event]) -> None:
        where = f"{name}  " if len(args.audio) > 1 else ""
        for phoneme, start, end in phoneme_runs(events):
            if args.json:
                times = {"start": round(start, 3), "end": round(end, 3)}
                show_json({"file": name, "phoneme": phoneme, **times})
            else:
                show(f"{where}{start:7.2f} {end:7.2f}  {phoneme}")

    return listen_to_files(
        args.audio,
        args.channel,
        recognizer.model,
        lambda rate: recognizer.stream(rate, phonemes=True),
        report,
    )
