"""What a protocol must do to carry one call."""

from collections.abc import Awaitable, Callable, Sequence, Sized
from typing import Any, Protocol, TypeAlias

from google.protobuf.message import Message

from avq.errors import LimitError
from avq.server.core.call import Call
from avq.server.core.session import MAX_CHUNK_BYTES

MAX_MESSAGE_BYTES = MAX_CHUNK_BYTES + 16  # Of any but an upload. A chunk has a few bytes of frame.


class Exchange(Protocol):
    """Any of these raises `CancelledError` if the caller has gone."""

    def begin(self, call: Call) -> tuple[str, Sequence[bytes]]:
        """Note the call's id for the caller. Give its authorization and certificate's names."""

    async def read(self) -> Any:
        """The next request as it came, or None after the last."""

    def parse(self, kind: type[Message], data: Any) -> Any:
        """Make a message of what `read` gave."""


class StreamExchange(Exchange, Protocol):
    async def accept(self, call: Call) -> None:
        """Tell the caller that its stream is admitted, if the protocol has a way to."""

    async def write(self, response: Message) -> None: ...


# Takes the first request, which for most methods is the only one. A stream reads the later ones
# from its exchange. Gives the response, if there is just one.
Handler: TypeAlias = Callable[[Any, Call, Any], Awaitable[Any]]


def parse_message(exchange: Exchange, kind: type[Message], data: Sized) -> Any:
    """Parse a request that is no upload."""
    if len(data) > MAX_MESSAGE_BYTES:
        raise message_too_large(len(data))
    return exchange.parse(kind, data)


def message_too_large(size: int) -> LimitError:
    return LimitError(
        f"a message holds {size} bytes, and the limit is {MAX_CHUNK_BYTES}: "
        "send audio in smaller chunks"
    )
