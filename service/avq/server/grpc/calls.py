"""The API's methods as gRPC handlers."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Sequence
from typing import Any, TypeAlias

import grpc
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from avq.errors import OptionError
from avq.server.api.gate import Failure, Gate, Method
from avq.server.core.call import Call

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"


def grpc_services(gate: Gate) -> dict[str, grpc.GenericRpcHandler]:
    """Each service, by its full name."""
    services: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, method in gate.methods.items():
        services[method.descriptor.containing_service.full_name][name] = _handler(gate, method)
    return {name: grpc.method_handlers_generic_handler(name, s) for name, s in services.items()}


def _handler(gate: Gate, method: Method) -> "grpc.RpcMethodHandler[Any, Any]":
    """To gRPC every method takes a stream of requests, which is the same on the wire.

    That leaves the reading to the gate.
    """

    async def serve(_: object, context: Context) -> Any:
        outcome = await gate.serve(method, _Exchange(context))
        if isinstance(outcome, Failure):
            await context.abort(grpc.StatusCode[outcome.status], outcome.message)
        return outcome

    make = (
        grpc.stream_stream_rpc_method_handler
        if method.streaming
        else grpc.stream_unary_rpc_method_handler
    )
    return make(serve, None, GetMessageClass(method.descriptor.output_type).SerializeToString)


class _Exchange:
    def __init__(self, context: Context) -> None:
        self._context = context

    def begin(self, call: Call) -> tuple[str, Sequence[bytes]]:
        context = self._context
        context.set_trailing_metadata((("x-request-id", call.id),))
        metadata = dict(context.invocation_metadata() or ())
        return str(metadata.get("authorization", "")), list(context.peer_identities() or ())

    async def read(self) -> Any:
        data = await _unless_gone(self._context.read())
        return None if data is grpc.aio.EOF else data

    def parse(self, kind: type[Message], data: bytes) -> Message:
        try:
            return kind.FromString(data)
        except DecodeError:
            raise OptionError("a message is no valid request of this method") from None

    async def accept(self, call: Call) -> None:
        await _unless_gone(self._context.send_initial_metadata((("x-request-id", call.id),)))

    async def write(self, response: Message) -> None:
        await _unless_gone(self._context.write(response))


async def _unless_gone(operation: Awaitable[Any]) -> Any:
    try:
        return await operation
    except grpc.aio.BaseError:
        raise asyncio.CancelledError from None
