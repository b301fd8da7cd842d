"""Call an avq server: `Client` from threads, `AsyncClient` from asyncio.

Events and replies are the messages of protos/avq/v1, whose comments describe their fields.
"""

from avq_client.async_client import AsyncClient
from avq_client.client import Client
from avq_client.connection import Tls
from avq_client.errors import AudioFormatWarning, ClientError
from avq_client.messages import AudioFormat, Event, Options, slots_of
from avq_client.v1.recognizer_pb2 import (
    Correction,
    Partial,
    PhonemeFrames,
    Rejection,
    Sentence,
    SpeechEnded,
    SpeechStarted,
    Timeout,
    Word,
)

__all__ = [
    "AsyncClient",
    "AudioFormat",
    "AudioFormatWarning",
    "Client",
    "ClientError",
    "Correction",
    "Event",
    "Options",
    "Partial",
    "PhonemeFrames",
    "Rejection",
    "Sentence",
    "SpeechEnded",
    "SpeechStarted",
    "Timeout",
    "Tls",
    "Word",
    "slots_of",
]
