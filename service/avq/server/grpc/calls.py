"""What all gRPC calls have in common: their admission, and errors as statuses."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeAlias

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from avq.errors import AvqError, LimitError, OptionError
from avq.server.core.call import Call
from avq.server.core.engine import Engine
from avq.server.core.session import MAX_CHUNK_BYTES
from avq.server.errors import IdleError, status_name

MAX_MESSAGE_BYTES = MAX_CHUNK_BYTES + 16  # Of any but an upload. A chunk has a few bytes of frame.
_LARGE_REQUEST_BYTES = 2**20
_PAUSE_SECONDS_PER_BYTE = 2e-9
_MAX_DETAILS = 500  # Characters. A status travels in a header, which clients limit to 8 KB.

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"
# Takes the first request, which for most methods is the only one, and reads the bytes of any later
# one from the context. Gives the response, if there is just one.
Handler: TypeAlias = Callable[[Any, Call, Context], Awaitable[Any]]


def parse_message(parse: Callable[[bytes], Any], data: bytes) -> Any:
    if len(data) > MAX_MESSAGE_BYTES:
        raise LimitError(
            f"a message holds {len(data)} bytes, and the limit is {MAX_CHUNK_BYTES}: "
            "send audio in smaller chunks"
        )
    return _parse(parse, data)


def _parse(parse: Callable[[bytes], Any], data: bytes) -> Any:
    try:
        return parse(data)
    except DecodeError:
        raise OptionError("a message is no valid request of this method") from None


async def _pause_after_copying(size: int) -> None:
    """Receiving, parsing and reading a request each copy it. Let live streams catch up between."""
    if size > _LARGE_REQUEST_BYTES:
        await asyncio.sleep(size * _PAUSE_SECONDS_PER_BYTE)


class Gate:
    """Stands between gRPC and the handlers.

    To gRPC every method takes a stream of requests, which is the same on the wire. That leaves the
    reading to us, so a caller is refused before its message, of up to 64 MiB, is taken in.
    """

    def __init__(self, engine: Engine) -> None:
        self._admission = engine.admission
        self._idle_seconds = engine.idle_seconds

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
        admission, streaming = self._admission, method.client_streaming
        parse = GetMessageClass(method.input_type).FromString
        has_bytes = any(field.type == field.TYPE_BYTES for field in method.input_type.fields)

        async def answer(call: Call, context: Context) -> Any:
            if streaming or not has_bytes:
                request = parse_message(parse, await self._first_request(context))
                return await handler(request, call, context)
            async with admission.upload(call, lambda: self._first_request(context)) as received:
                await _pause_after_copying(size := len(received[0]))
                request = _parse(parse, received.pop())
                await _pause_after_copying(size)
                return await handler(request, call, context)

        async def admit(call: Call, context: Context) -> Any:
            try:
                context.set_trailing_metadata((("x-request-id", call.id),))
                metadata = dict(context.invocation_metadata() or ())
                names = list(context.peer_identities() or ())
                admission.identify(call, str(metadata.get("authorization", "")), names)
                with admission.place(call, streaming=streaming):
                    return await answer(call, context)
            except grpc.aio.BaseError:
                raise asyncio.CancelledError from None  # The caller has gone.

        async def serve(_: object, context: Context) -> Any:
            try:
                with admission.call(method.name) as call:
                    return await admit(call, context)
            except Exception as error:
                status, details = status_name(error), _details(error)
            # Out here, since the error's traceback would keep the request alive.
            await context.abort(grpc.StatusCode[status], details)

        make = (
            grpc.stream_stream_rpc_method_handler
            if method.server_streaming
            else grpc.stream_unary_rpc_method_handler
        )
        return make(serve, None, GetMessageClass(method.output_type).SerializeToString)

    async def _first_request(self, context: Context) -> Any:
        try:
            async with asyncio.timeout(self._idle_seconds):
                request = await context.read()
        except TimeoutError:
            raise IdleError(f"no message came for {self._idle_seconds:g} s") from None
        if request is grpc.aio.EOF:
            raise OptionError("the call ended before its first message")
        return request


def _details(error: Exception) -> str:
    details = str(error) if isinstance(error, AvqError) else "a fault in the server; see its log"
    if len(details) > _MAX_DETAILS:  # The cause comes first and the fix last.
        return f"{details[: _MAX_DETAILS // 2]} ... {details[-_MAX_DETAILS // 2 :]}"
    return details
