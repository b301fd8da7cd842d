"""Between the wire's messages and the recogniser's own types."""

from collections.abc import Mapping
from typing import Any, TypeVar

from avq.audio.wire import Encoding
from avq.errors import OptionError
from avq.recognition.events import Candidate, Rejection, Word
from avq.recognition.misdeclared import FormatWarning
from avq.recognition.options import Options, check_word_count
from avq.server.core.session import Report
from avq_client.v1 import recognizer_pb2 as wire

_ENCODINGS: dict[int, Encoding] = {
    wire.ENCODING_UNSPECIFIED: Encoding.S16LE,
    wire.ENCODING_S16LE: Encoding.S16LE,
    wire.ENCODING_F32LE: Encoding.F32LE,
    wire.ENCODING_MULAW: Encoding.MULAW,
    wire.ENCODING_ALAW: Encoding.ALAW,
}
_MODES: dict[int, Any] = {
    wire.MODE_UNSPECIFIED: "isolated",
    wire.MODE_ISOLATED: "isolated",
    wire.MODE_SPOT: "spot",
}

Value = TypeVar("Value")


def read_encoding(config: wire.StreamConfig) -> Encoding:
    return _read_enum("encoding", config.encoding, _ENCODINGS, wire.Encoding.keys())


def read_options(message: wire.Options) -> Options:
    check_word_count(len(message.words))  # Before they are copied.
    given = {"sensitivity": message.sensitivity} if message.HasField("sensitivity") else {}
    return Options(
        mode=_read_enum("mode", message.mode, _MODES, wire.Mode.keys()),
        words=tuple(message.words) or None,
        phonemes=message.phonemes,
        rejections=message.rejections,
        single_word=message.single_word,
        adapt=message.adapt,
        **given,
    )


def _read_enum(field: str, number: int, values: Mapping[int, Value], names: list[str]) -> Value:
    if number not in values:
        raise OptionError(f"{field} {number} is unknown: use one of {', '.join(names[1:])}")
    return values[number]


def write_event(event: Report, message: wire.Event) -> None:
    """Fill a message in place, which saves copying it into its parent."""
    if isinstance(event, Word):
        word = message.word
        word.word, word.start, word.end = event.word, event.start, event.end
        word.confidence, word.decided_at = event.confidence, event.decided_at
        word.alternatives.extend(map(_candidate, event.alternatives))
    elif isinstance(event, Rejection):
        rejection = message.rejection
        rejection.start, rejection.end = event.start, event.end
        rejection.candidates.extend(map(_candidate, event.candidates))
    elif isinstance(event, FormatWarning):
        message.format_warning.message = event.message
    else:
        frames = message.phonemes
        frames.start, frames.frame_seconds = event.start, event.frame_seconds
        frames.phonemes.extend(event.phonemes)


def _candidate(candidate: Candidate) -> wire.Candidate:
    return wire.Candidate(word=candidate.word, confidence=candidate.confidence)
