"""What all gRPC calls have in common: authentication, limits, and errors as statuses."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from avq.errors import AvqError, LimitError, OptionError
from avq.server.core.access import Tokens
from avq.server.core.engine import Engine
from avq.server.errors import IdleError, status_name

MAX_REQUEST_BYTES = 64 * 2**20
MAX_REQUESTS = 256  # Calls in progress on a worker, besides its admitted live streams.
MAX_HELD_BYTES = 512 * 2**20  # The requests of those calls, together.
_LARGE_REQUEST_BYTES = 2**20
_PAUSE_SECONDS_PER_BYTE = 2e-9
_MAX_DETAILS = 500  # Characters. A status travels in a header, which clients limit to 8 KB.

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"
# Takes the first request, which for most methods is the only one. Gives the response, if just one.
Handler: TypeAlias = Callable[[Any, "Call"], Awaitable[Any]]


@dataclass(frozen=True)
class Call:
    context: Context  # Its `read` gives the bytes of any later request.
    owner: str  # Whose profiles the caller reaches.


@dataclass
class _Budget:
    limit: int
    refusal: str
    used: int = 0

    @contextmanager
    def spend(self, amount: int) -> Iterator[None]:
        if self.used + amount > self.limit:
            raise LimitError(f"{self.refusal}: try again later")
        self.used += amount
        try:
            yield
        finally:
            self.used -= amount


async def _pause_after_copying(size: int) -> None:
    """Receiving, parsing and reading a request each copy it. Let live streams catch up between."""
    if size > _LARGE_REQUEST_BYTES:
        await asyncio.sleep(size * _PAUSE_SECONDS_PER_BYTE)


class Gate:
    """Stands between gRPC and the handlers.

    To gRPC every method takes a stream of requests, which is the same on the wire. That leaves the
    reading to us, so a caller is refused before its message, of up to 64 MiB, is taken in.
    """

    def __init__(self, engine: Engine, max_streams: int, tokens: Tokens | None) -> None:
        self.tokens = tokens
        self._engine = engine
        self._streams = _Budget(max_streams + MAX_REQUESTS, "too many streams are open")
        self._requests = _Budget(MAX_REQUESTS, f"{MAX_REQUESTS} calls are in progress")
        self._bytes = _Budget(MAX_HELD_BYTES, "the server holds too many large requests")

    def route(
        self, service: ServiceDescriptor, handlers: Mapping[str, Handler]
    ) -> grpc.GenericRpcHandler:
        methods = {
            method.name: self._method(method, handlers[method.name]) for method in service.methods
        }
        return grpc.method_handlers_generic_handler(service.full_name, methods)

    def _method(
        self, method: MethodDescriptor, handler: Handler
    ) -> "grpc.RpcMethodHandler[Any, Any]":
        calls = self._streams if method.client_streaming else self._requests
        parse = GetMessageClass(method.input_type).FromString

        async def serve(_: object, context: Context) -> Any:
            try:
                call = Call(context, self._owner(context))
                with calls.spend(1):
                    request = await self._first_request(context)
                    with self._bytes.spend(size := len(request)):
                        await _pause_after_copying(size)
                        request = parse(request)
                        await _pause_after_copying(size)
                        return await handler(request, call)
            except grpc.aio.BaseError:
                raise asyncio.CancelledError from None  # The caller has gone.
            except DecodeError:
                expected = method.input_type.full_name
                await self._fail(context, OptionError(f"a message is no valid {expected}"))
            except Exception as error:
                await self._fail(context, error)

        make = (
            grpc.stream_stream_rpc_method_handler
            if method.server_streaming
            else grpc.stream_unary_rpc_method_handler
        )
        return make(serve, None, GetMessageClass(method.output_type).SerializeToString)

    def _owner(self, context: Context) -> str:
        if self.tokens:
            metadata = dict(context.invocation_metadata() or ())
            return self.tokens.owner(str(metadata.get("authorization", "")))
        # The colon, which no token's owner has, keeps the two kinds of name apart.
        names = context.peer_identities()
        return "certificate:" + b",".join(sorted(names)).decode(errors="replace") if names else ""

    async def _first_request(self, context: Context) -> Any:
        try:
            async with asyncio.timeout(self._engine.idle_seconds):
                request = await context.read()
        except TimeoutError:
            raise IdleError(f"no message came for {self._engine.idle_seconds:g} s") from None
        if request is grpc.aio.EOF:
            raise OptionError("the call ended before its first message")
        return request

    async def _fail(self, context: Context, error: Exception) -> None:
        self._engine.count_error(error)
        details = (
            str(error) if isinstance(error, AvqError) else "a fault in the server; see its log"
        )
        if len(details) > _MAX_DETAILS:  # The cause comes first and the fix last.
            details = f"{details[: _MAX_DETAILS // 2]} ... {details[-_MAX_DETAILS // 2 :]}"
        await context.abort(grpc.StatusCode[status_name(error)], details)
