"""Keep one feed recognised for as long as it lasts, through stalls and lost servers."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from grpc import StatusCode

from avq_client.client import Client
from avq_client.errors import ClientError
from avq_client.feed import Feed
from avq_client.messages import Event, Options
from avq_client.printer import Printer
from avq_client.v1.recognizer_pb2 import PhonemeFrames, Sentence, Word

STALE_SECONDS = 3.0  # A live word that ended longer ago than this is not printed.
RETRY_SECONDS = 0.3
REMEMBERED_BLOCKS = 4096

# What a stopped, restarted or full server gives, directly or through a proxy.
PASSING_FAULTS = {
    StatusCode.UNAVAILABLE,
    StatusCode.RESOURCE_EXHAUSTED,
    StatusCode.DEADLINE_EXCEEDED,
    StatusCode.CANCELLED,
    StatusCode.INTERNAL,
    StatusCode.UNKNOWN,
}


class _Sent(NamedTuple):
    """When one block was read, by three clocks."""

    stream_seconds: float  # Its start, as the server counts.
    feed_seconds: float  # Its start since listening began, gaps included.
    read_at: float


class Listener:
    def __init__(self, client: Client, feed: Feed, options: Options, printer: Printer) -> None:
        self._client = client
        self._feed = feed
        self._options = options
        self._printer = printer
        self._feed_seconds = 0.0
        self._feed_ended = False
        self._reading = threading.Lock()  # A lost stream's thread may still be in a read.

    def run(self) -> None:
        """Print events until the feed ends. A recording is never resumed, as it has a hole."""
        while True:
            try:
                self._stream()
                if self._feed_ended or self._options.single_word:
                    return
                reason = "it ended the stream"
            except ClientError as error:
                if error.code not in PASSING_FAULTS or self._feed_ended or not self._feed.live:
                    raise
                reason = str(error)
            self._printer.warn(f"lost the server ({reason}); reconnecting")
            self._reconnect()

    def _stream(self) -> None:
        sent: deque[_Sent] = deque(maxlen=REMEMBERED_BLOCKS)
        for event in self._client.recognize(self._audio(sent), self._feed.format, self._options):
            self._report(event, sent)

    def _audio(self, sent: deque[_Sent]) -> Iterator[bytes]:
        stream_seconds = 0.0
        while True:
            with self._reading:
                block = self._feed.read()
            if block is None:
                self._feed_ended = True
                return
            self._skip(block.lost_seconds)
            if block.data:
                self._printer.hear(block.data)
                sent.append(_Sent(stream_seconds, self._feed_seconds, time.monotonic()))
                seconds = self._feed.format.seconds(block.data)
                stream_seconds += seconds
                self._feed_seconds += seconds
            yield block.data

    def _report(self, event: Event, sent: deque[_Sent]) -> None:
        """Print an event on the feed's clock, unless it was held up on its way."""
        if not isinstance(event, Word | Sentence | PhonemeFrames):
            return
        moment = event.start if isinstance(event, PhonemeFrames) else event.end
        blocks = sent.copy()  # In one step, since the sending thread appends.
        block = next((b for b in reversed(blocks) if b.stream_seconds <= moment), blocks[0])
        age = time.monotonic() - block.read_at
        if not isinstance(event, PhonemeFrames) and self._feed.live and age > STALE_SECONDS:
            self._printer.warn(f"dropped a command that was said {age:.1f} s ago")
        else:
            self._printer.show(event, offset=block.feed_seconds - block.stream_seconds)

    def _reconnect(self) -> None:
        """Wait until a server admits a stream. What is said meanwhile is lost."""
        lost_seconds = 0.0
        admitted = False
        while not admitted:
            time.sleep(RETRY_SECONDS)
            try:
                list(self._client.recognize([], self._feed.format, self._options))
                admitted = True
            except ClientError as error:
                if error.code not in PASSING_FAULTS:
                    raise
                fault = error
            with self._reading:
                lost_seconds += self._feed.discard()
                if not admitted and self._feed.read() is None:
                    raise fault
        self._printer.note("Reconnected.")
        self._skip(lost_seconds)

    def _skip(self, seconds: float) -> None:
        if seconds:
            self._feed_seconds += seconds
            self._printer.warn(f"a gap: {seconds:.2f} s of audio was not heard")
