"""What all calls have in common, whichever protocol brings them: admission, and statuses."""

import asyncio
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from avq.errors import AvqError, OptionError
from avq.server.api.exchange import Exchange, Handler, parse_message
from avq.server.api.profile_service import ProfileService
from avq.server.api.recognizer_service import RecognizerService
from avq.server.core.call import Call
from avq.server.core.engine import Engine
from avq.server.errors import IdleError, status_name

_LARGE_REQUEST_BYTES = 2**20
_PAUSE_SECONDS_PER_BYTE = 2e-9
_MAX_DETAILS = 500  # Characters. gRPC sends a status in a header, which clients limit to 8 KB.


@dataclass(frozen=True)
class Method:
    descriptor: MethodDescriptor
    handler: Handler

    @property
    def request_type(self) -> type[Message]:
        return GetMessageClass(self.descriptor.input_type)

    @property
    def streaming(self) -> bool:
        return bool(self.descriptor.client_streaming)

    @property
    def is_upload(self) -> bool:
        fields = self.descriptor.input_type.fields
        return not self.streaming and any(field.type == field.TYPE_BYTES for field in fields)


class Failure(NamedTuple):
    """How a call failed. It is no exception, whose traceback would keep the request alive."""

    status: str  # As gRPC names it.
    message: str

    @classmethod
    def of(cls, error: Exception) -> Self:
        text = str(error) if isinstance(error, AvqError) else "a fault in the server; see its log"
        if len(text) > _MAX_DETAILS:  # The cause comes first and the fix last.
            text = f"{text[: _MAX_DETAILS // 2]} ... {text[-_MAX_DETAILS // 2 :]}"
        return cls(status_name(error), text)


class Gate:
    """Stands between the protocols and the handlers.

    It does the reading, so a caller is refused before its message, of up to 64 MiB, is taken in.
    """

    def __init__(self, engine: Engine) -> None:
        self.admission = engine.admission
        self._idle_seconds = engine.idle_seconds
        self.methods = {
            method.name: Method(method, service.handlers[method.name])
            for service in (RecognizerService(engine), ProfileService(engine))
            for method in service.descriptor.methods
        }

    async def serve(self, method: Method, exchange: Exchange) -> Message | Failure | None:
        """Run one call. A stream that ends well gives None."""
        try:
            with self.admission.call(method.descriptor.name) as call:
                self.admission.identify(call, *exchange.begin(call))
                with self.admission.place(call, streaming=method.streaming):
                    response: Message | None = await self._answer(method, call, exchange)
                    return response
        except Exception as error:
            return Failure.of(error)

    async def _answer(self, method: Method, call: Call, exchange: Exchange) -> Any:
        if not method.is_upload:
            request = parse_message(exchange, method.request_type, await self._first(exchange))
            return await method.handler(request, call, exchange)
        async with self.admission.upload(call, lambda: self._first(exchange)) as received:
            await _pause_after_copying(size := len(received[0]))
            request = exchange.parse(method.request_type, received.pop())
            await _pause_after_copying(size)
            return await method.handler(request, call, exchange)

    async def _first(self, exchange: Exchange) -> Any:
        try:
            async with asyncio.timeout(self._idle_seconds):
                request = await exchange.read()
        except TimeoutError:
            raise IdleError(f"no message came for {self._idle_seconds:g} s") from None
        if request is None:
            raise OptionError("the call ended before its first message")
        return request


async def _pause_after_copying(size: int) -> None:
    """Receiving, parsing and reading a request each copy it. Let live streams catch up between."""
    if size > _LARGE_REQUEST_BYTES:
        await asyncio.sleep(size * _PAUSE_SECONDS_PER_BYTE)
