"""Settings as plain Python, and their translation to and from the wire."""

import json
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypeAlias

from google.protobuf import json_format

from avq_client.errors import AudioFormatWarning, ClientError
from avq_client.v1 import recognizer_pb2 as wire

Event: TypeAlias = (
    wire.Word
    | wire.Sentence
    | wire.Partial
    | wire.Rejection
    | wire.PhonemeFrames
    | wire.SpeechStarted
    | wire.SpeechEnded
    | wire.Timeout
)

SAMPLE_BYTES = {"s16le": 2, "f32le": 4, "mulaw": 1, "alaw": 1}
MAX_AUDIO_MESSAGE_BYTES = 1 << 16


@dataclass(frozen=True)
class AudioFormat:
    """How raw samples are laid out."""

    rate: int = 16000
    channels: int = 1
    encoding: Literal["s16le", "f32le", "mulaw", "alaw"] = "s16le"
    channel: int | None = None  # The one to hear, from 1. By default the server chooses.

    def __post_init__(self) -> None:
        if self.channels < 1:
            raise ClientError(f"audio has 1 channel or more, not {self.channels}")
        if self.channel is not None and not 1 <= self.channel <= self.channels:
            raise ClientError(f"the channel must be from 1 to {self.channels}, not {self.channel}")

    @property
    def frame_bytes(self) -> int:
        """The size of one sample of every channel."""
        return self.channels * SAMPLE_BYTES[self.encoding]

    def seconds(self, audio: bytes) -> float:
        return len(audio) / (self.frame_bytes * self.rate)


@dataclass(frozen=True)
class Options:
    """What to listen for. The fields are those of the message avq.v1.Options."""

    mode: Literal["isolated", "spot"] = "isolated"
    words: Sequence[str] = ()
    sensitivity: float | None = None
    phonemes: bool = False
    rejections: bool = False
    single_word: bool = False
    adapt: bool = False
    profile: str = ""
    exclusive: bool = False
    grammar: str | None = field(default=None, repr=False)  # Its YAML text.
    grammar_name: str | None = None
    partials: bool = False
    wake: str = ""
    wake_window: float | None = None
    wake_sensitivity: float | None = None
    speech_events: bool = False
    no_input_timeout: float | None = None
    end_of_speech_timeout: float | None = None

    def __post_init__(self) -> None:
        if isinstance(self.words, str):
            raise ClientError(f"words is a list of names, such as [{self.words!r}]")
        if self.grammar is not None and self.grammar_name is not None:
            raise ClientError("give a grammar or the name of one, not both")
        try:
            self.to_wire()
        except ValueError as error:
            raise ClientError(f"wrong options: {error}") from None

    def to_wire(self) -> wire.Options:
        fields: dict[str, Any] = asdict(self) | {"mode": f"MODE_{self.mode.upper()}"}
        return wire.Options(**fields)


Chunk: TypeAlias = bytes | wire.Correction | Options


def slots_of(sentence: wire.Sentence | wire.Alternative) -> dict[str, Any]:
    """A sentence's slots as plain Python, in which a whole number is an int."""
    text = json_format.MessageToJson(sentence.slots, sort_keys=True)
    slots: dict[str, Any] = json.loads(text, parse_float=_number)
    return slots


def _number(text: str) -> float:
    return int(number) if (number := float(text)).is_integer() else number


def config_request(audio_format: AudioFormat, options: Options) -> wire.RecognizeRequest:
    try:
        config = wire.StreamConfig(
            encoding=wire.Encoding.Value(f"ENCODING_{audio_format.encoding.upper()}"),
            sample_rate=audio_format.rate,
            channels=audio_format.channels,
            channel=audio_format.channel or 0,
            options=options.to_wire(),
        )
    except ValueError as error:
        raise ClientError(f"wrong audio format: {error}") from None
    return wire.RecognizeRequest(config=config)


def file_request(audio: bytes, options: Options, channel: int | None) -> wire.RecognizeFileRequest:
    if channel is not None and not 1 <= channel < 2**32:
        raise ClientError(f"channels count from 1, so there is no channel {channel}")
    return wire.RecognizeFileRequest(audio=audio, options=options.to_wire(), channel=channel or 0)


def chunk_requests(chunk: Chunk) -> Iterator[wire.RecognizeRequest]:
    """The messages for one chunk, which may be of any size."""
    if isinstance(chunk, wire.Correction):
        yield wire.RecognizeRequest(correction=chunk)
        return
    if isinstance(chunk, Options):
        yield wire.RecognizeRequest(options=chunk.to_wire())
        return
    audio = memoryview(chunk).tobytes()
    for start in range(0, len(audio), MAX_AUDIO_MESSAGE_BYTES):
        yield wire.RecognizeRequest(audio=audio[start : start + MAX_AUDIO_MESSAGE_BYTES])


def unwrap(*events: wire.Event) -> list[Event]:
    """What the events hold, less any of a kind that only a later release knows.

    A warning is issued as Python's, so that a loop over words meets nothing else.
    """
    found = []
    for event in events:
        if (kind := event.WhichOneof("kind")) == "format_warning":
            warnings.warn(event.format_warning.message, AudioFormatWarning, stacklevel=3)
        elif kind:
            found.append(getattr(event, kind))
    return found
