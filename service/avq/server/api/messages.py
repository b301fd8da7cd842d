"""Between the wire's messages and the recogniser's own types."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Final, TypeVar

from avq.audio.wire import Encoding
from avq.errors import OptionError
from avq.grammar.source import Grammar
from avq.model.words import MAX_NAME_CHARACTERS
from avq.recognition.events import (
    Candidate,
    Partial,
    PhonemeFrames,
    Rejection,
    Sentence,
    SpeechEnded,
    SpeechStarted,
    Timeout,
    Word,
)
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
_FLAGS = "phonemes", "rejections", "single_word", "adapt", "exclusive", "partials", "speech_events"
_OPTIONAL: Final = (
    "sensitivity",
    "wake_sensitivity",
    "wake_window",
    "no_input_timeout",
    "end_of_speech_timeout",
)
_KINDS = {
    Sentence: "sentence",
    Partial: "partial",
    SpeechStarted: "speech_started",
    SpeechEnded: "speech_ended",
    Timeout: "timeout",
    FormatWarning: "format_warning",
}

Value = TypeVar("Value")


def read_encoding(config: wire.StreamConfig) -> Encoding:
    return _read_enum("encoding", config.encoding, _ENCODINGS, wire.Encoding.keys())


def read_options(message: wire.Options, grammars: Mapping[str, Grammar]) -> Options:
    """`grammars` are the server's, by name."""
    check_word_count(len(message.words))  # Before they are copied.
    given = {name: getattr(message, name) for name in _OPTIONAL if message.HasField(name)}
    return Options(
        mode=_read_enum("mode", message.mode, _MODES, wire.Mode.keys()),
        words=tuple(message.words) or None,
        grammar=_read_grammar(message, grammars),
        wake=message.wake or None,
        **{name: getattr(message, name) for name in _FLAGS},
        **given,
    )


def _read_grammar(message: wire.Options, grammars: Mapping[str, Grammar]) -> Grammar | None:
    if message.HasField("grammar"):
        return Grammar(message.grammar)
    if not message.HasField("grammar_name"):
        wants_words = message.words or message.exclusive or message.mode == wire.MODE_SPOT
        return None if wants_words else next(iter(grammars.values()), None)
    if message.grammar_name and message.grammar_name not in grammars:
        raise OptionError(
            f"the server has no grammar {message.grammar_name[:MAX_NAME_CHARACTERS]!r};"
            f" it has {', '.join(grammars) or 'none'}"
        )
    return grammars.get(message.grammar_name)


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
        word.wake = event.wake
        word.alternatives.extend(map(_candidate, event.alternatives))
    elif isinstance(event, Rejection):
        rejection = message.rejection
        rejection.start, rejection.end = event.start, event.end
        rejection.candidates.extend(map(_candidate, event.candidates))
    elif isinstance(event, PhonemeFrames):
        frames = message.phonemes
        frames.start, frames.frame_seconds = event.start, event.frame_seconds
        frames.phonemes.extend(event.phonemes)
    else:  # These are rare, and their fields have the same names on the wire.
        part = getattr(message, _KINDS[type(event)])
        part.CopyFrom(type(part)(**asdict(event)))


def _candidate(candidate: Candidate) -> wire.Candidate:
    return wire.Candidate(word=candidate.word, confidence=candidate.confidence)
