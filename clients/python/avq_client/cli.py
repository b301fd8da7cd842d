"""Listen to a microphone, and print each command that an avq server hears."""

import argparse
import io
import os
import shutil
import signal
import sys
import warnings
from pathlib import Path

import webencodings
from grpc import StatusCode

from avq_client.actions import ActingPrinter
from avq_client.arguments import add_connection_arguments, connection_settings
from avq_client.client import Client
from avq_client.errors import ClientError
from avq_client.listening import Listener
from avq_client.messages import SAMPLE_BYTES, AudioFormat, Options
from avq_client.microphone import Microphone, list_devices
from avq_client.pipe import Pipe
from avq_client.printer import Printer

STDIN = "-"
FAILED = 1
INTERRUPTED = 128 + signal.SIGINT  # The statuses that a shell gives for these signals.
PIPE_CLOSED = 128 + 13
MAX_WORDS_SHOWN = 20


def main() -> int:
    args = _parse_arguments()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # Its log would repeat our errors, obscurely.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    printer = (
        ActingPrinter(args.json, args.file, args.exec)
        if args.exec
        else Printer(args.json, args.file)
    )
    warnings.showwarning = lambda message, *_, **__: printer.warn(str(message))
    try:
        try:
            _run(args, printer)
        finally:
            printer.finish()
        return 0
    except KeyboardInterrupt:
        return INTERRUPTED if args.file else 0  # It is how listening normally ends.
    except BrokenPipeError:
        # Python flushes stdout once more on its way out, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except ClientError as error:
        printer.note(f"error: {error}")
    except OSError as error:
        printer.note(f"error: {error.filename or args.file}: {error.strerror}")
    return FAILED


def _run(args: argparse.Namespace, printer: Printer) -> None:
    if args.list_devices:
        for device in list_devices():
            printer.line(device)
        return
    options = Options(
        mode=args.mode,
        words=args.word,
        sensitivity=args.sensitivity,
        phonemes=args.phonemes,
        single_word=args.single_word,
        adapt=args.adapt,
        profile=args.profile,
        exclusive=args.exclusive,
        grammar=args.grammar and _read_grammar(args.grammar),
        grammar_name=args.grammar_name,
        wake=args.wake,
        wake_window=args.wake_window,
        wake_sensitivity=args.wake_sensitivity,
    )
    with Client(**connection_settings(args)) as client:
        if args.file == STDIN:
            audio_format = AudioFormat(args.rate, args.channels, args.encoding, args.channel)
            # An empty stream has the server check the address and the format before any audio.
            list(client.recognize([], audio_format, options))
            Listener(client, Pipe(sys.stdin.fileno(), audio_format), options, printer).run()
        elif args.file:
            from avq_client.files import file_events  # Only a file needs NumPy, slow to import.

            for event in file_events(client, Path(args.file), options, args.channel):
                printer.show(event)
        else:
            _listen(client, args.device, args.channel, options, printer)


def _read_grammar(path: Path) -> str:
    try:
        return str(webencodings.decode(path.read_bytes(), "utf-8", errors="strict")[0])
    except UnicodeError:
        raise ClientError(f"{path} is not UTF-8 text: save it as that") from None


def _listen(
    client: Client, device: str | None, channel: int | None, options: Options, printer: Printer
) -> None:
    shown = _listened_for(client, options)
    with Microphone(device, channel) as microphone:
        list(client.recognize([], microphone.format, options))
        printer.note(f'Listening on "{microphone.name}" for: {shown}. Ctrl-C stops.')
        printer.watch(microphone.name)
        Listener(client, microphone, options, printer).run()


def _listened_for(client: Client, options: Options) -> str:
    try:
        model = client.get_model(options.profile)
    except ClientError as error:
        if error.code != StatusCode.NOT_FOUND or not options.adapt:
            raise
        model = client.get_model()  # The stream will start the profile.
    wants_words = options.words or options.exclusive or options.mode == "spot"
    by_default = options.grammar_name is None and model.grammars and not wants_words
    words = list(options.words or model.vocabulary)
    shown = ", ".join(words[:MAX_WORDS_SHOWN]) + (", ..." if words[MAX_WORDS_SHOWN:] else "")
    if options.grammar or options.grammar_name or by_default:
        shown = "the grammar's sentences"
    return f"{options.wake}, and then {shown}" if options.wake else shown


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="avq-mic", description=__doc__)
    add = parser.add_argument
    add("--json", action="store_true", help="print one JSON object a line")
    add("--phonemes", action="store_true", help="print phonemes too")
    add("--exec", metavar="PROGRAM", help="run it for each command, which is in AVQ_* variables")

    add = parser.add_argument_group("audio").add_argument
    add("--device", metavar="D", help="the microphone: its number, or part of its name")
    add("--list-devices", action="store_true", help="list the microphones and exit")
    add("--file", metavar="AUDIO", help="stream this file instead; - is raw samples on stdin")
    add("--channel", type=int, metavar="N", help="hear only this channel; the first is 1")
    add("--rate", type=int, default=16000, help="of stdin, in Hz (default: %(default)s)")
    add("--channels", type=int, default=1, help="of stdin (default: %(default)s)")
    add("--encoding", choices=SAMPLE_BYTES, default="s16le", help="of stdin (default: %(default)s)")

    add = parser.add_argument_group("recognition").add_argument
    add(
        "--mode",
        choices=["isolated", "spot"],
        default="isolated",
        help="words between pauses (the default), or also inside running speech",
    )
    add("--word", action="append", default=[], help="report only this word; may be repeated")
    add("--exclusive", action="store_true", help="hear only those, or the profile's own words")
    add("--grammar", type=Path, metavar="G", help="hear this file's sentences, in place of words")
    add("--grammar-name", metavar="NAME", help="the same with one of the server's; '' for none")
    add("--wake", metavar="WORD", default="", help="count commands only after this word")
    add("--wake-window", type=float, metavar="SECONDS", help="for so long (default: 5)")
    add("--wake-sensitivity", type=float, metavar="S", help="of the wake word (default: 0.5)")
    add("--sensitivity", type=float, metavar="S", help="0 to 1; higher accepts more (default: 0.5)")
    add("--single-word", action="store_true", help="exit after the first command")
    add("--adapt", action="store_true", help="learn this voice and room while listening")
    add("--profile", metavar="NAME", default="", help="use this profile; --adapt also saves to it")

    add_connection_arguments(parser)

    args = parser.parse_args()
    if args.file and args.device:
        parser.error("give --file or --device, not both")
    if args.exec is not None and not shutil.which(args.exec):
        parser.error(
            f"--exec takes one program, with no arguments, and cannot run {args.exec!r}:"
            " give an executable script's path, such as ./act.sh"
        )
    if args.file == "":
        parser.error("--file needs a path")
    if args.file == STDIN and sys.stdin.isatty():
        parser.error("--file - reads raw samples from a pipe, as in: arecord -t raw ... | avq-mic")
    return args
