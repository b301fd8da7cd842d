"""Find how many live streams a server can take. Streams send audio at real-time pace; a trial
holds if every stream gets the words that an idle server gives, and 99% of them in time. This
loads the server fully, so do not aim it at one that is in service."""

from __future__ import annotations

import argparse
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from avq.cli.arguments import add_json
from avq.cli.terminal import FAILED, note, show, show_json, warn
from avq.errors import AvqError, OptionError
from avq_client.arguments import add_connection_arguments, connection_settings
from avq_client.errors import ClientError
from avq_client.messages import SAMPLE_BYTES

if TYPE_CHECKING:
    from avq.bench.load import Load, Result

_FIRST_STREAMS = 300
_BUSY_GENERATOR = 0.9


def add_arguments(parser: argparse.ArgumentParser) -> None:
    default = "(default: %(default)s)"
    add = parser.add_argument
    add("--streams", type=int, metavar="N", help="run one trial of N streams, and do not search")
    add("--seconds", type=float, default=10, metavar="S", help=f"of each trial {default}")
    add("--max-lag-ms", type=float, default=50, metavar="MS", help=f"for 99%% of words {default}")
    add_json(parser)

    add = parser.add_argument_group("streams").add_argument
    add("--audio", type=Path, help="a recording of the server's words (default: the example)")
    add("--chunk-ms", type=float, default=100, metavar="MS", help=f"audio a message {default}")
    add("--rate", type=int, default=16000, help=f"in Hz {default}")
    add("--channels", type=int, default=1, help=default)
    add("--encoding", choices=SAMPLE_BYTES, default="s16le", help=default)
    add("--mode", choices=("isolated", "spot"), default="isolated", help=default)
    add("--phonemes", action="store_true", help="ask for phoneme events too")
    add("--sharing", type=int, default=1, metavar="N", help=f"streams a connection {default}")
    add_connection_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if not args.max_lag_ms > 0:
        raise OptionError(f"--max-lag-ms must be above 0, not {args.max_lag_ms:g}")
    try:
        load, max_lag = _load(args), args.max_lag_ms / 1000
    except ClientError as error:
        raise AvqError(error) from None
    search = args.streams is None
    capacity = 0
    for result in load.search(_FIRST_STREAMS, max_lag) if search else [load.trial(args.streams)]:
        holds = result.holds(max_lag)
        capacity = max(capacity, holds * result.streams)
        (_show_json if args.json else _show)(result, holds)
        if not holds:
            _explain(result)
    if search and not args.json:
        show(f"capacity: {capacity} streams")
    return 0 if capacity else FAILED


def _load(args: argparse.Namespace) -> Load:
    from avq.audio.files import read_audio
    from avq.audio.samples import check_channels
    from avq.bench.load import Load
    from avq.bench.traffic import Traffic
    from avq_client.connection import Connection
    from avq_client.example import example_path
    from avq_client.messages import AudioFormat, Options

    check_channels(args.channels)
    traffic = Traffic(
        read_audio(args.audio or example_path(), args.rate),
        AudioFormat(args.rate, args.channels, args.encoding),
        args.chunk_ms / 1000,
        Options(mode=args.mode, phonemes=args.phonemes),
    )
    return Load(Connection(**connection_settings(args)), traffic, args.seconds, args.sharing)


def _show(result: Result, holds: bool) -> None:
    show(
        f"{result.streams:5} streams: {'holds' if holds else 'fails'}, "
        f"lag p50 {result.lag(0.5) * 1000:.1f} ms, p99 {result.lag(0.99) * 1000:.1f} ms, "
        f"over {len(result.lags)} words"
    )


def _show_json(result: Result, holds: bool) -> None:
    show_json(
        {
            "streams": result.streams,
            "holds": holds,
            "words": len(result.lags),
            "lag_p50": round(result.lag(0.5), 6) if result.lags else None,
            "lag_p99": round(result.lag(0.99), 6) if result.lags else None,
            "wrong_streams": result.wrong_streams,
            "failed_streams": len(result.failures),
            "generator_load": round(result.generator_load, 3),
        }
    )


def _explain(result: Result) -> None:
    for cause, count in Counter(result.failures).most_common(3):
        note(f"{count} failed: {cause}")
    if result.wrong_streams:
        note(f"{result.wrong_streams} heard other words than on the idle server")
    if not result.lags and not result.failures:
        note("no word was decided under the full load: raise --seconds")
    if result.generator_load > _BUSY_GENERATOR or result.lateness > result.lag(0.99) / 2:
        warn("this generator was itself short of time; run several, each on a core of its own")
