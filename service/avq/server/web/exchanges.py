"""One call over HTTP, or over a WebSocket."""

import asyncio
import contextlib
import ipaddress
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

import grpc
from aiohttp import WSCloseCode, WSMsgType, web
from google.protobuf.message import Message

from avq.errors import LimitError, OptionError
from avq.server.api.exchange import MAX_MESSAGE_BYTES, message_too_large
from avq.server.api.gate import Failure
from avq.server.core.admission import MAX_UPLOAD_BYTES
from avq.server.core.call import Call
from avq.server.web import forms
from avq_client.v1 import recognizer_pb2 as wire

# Up to this size a frame gets the API's own error. Past it, aiohttp closes with code 1009.
MAX_FRAME_BYTES = 2 * MAX_MESSAGE_BYTES
SUBPROTOCOL = "avq.v1"
# A page cannot give a WebSocket headers, and a token in the address would reach proxies' logs.
TOKEN_SUBPROTOCOL = "bearer."
_FIRST_ERROR_CODE = 4000
_PING_SECONDS = 50.0  # A peer then has half as long again to answer.
_CLOSE_SECONDS = 10.0


class _WebExchange:
    def __init__(self, request: web.Request) -> None:
        self._request = request
        self._headers: dict[str, str] = {}

    def begin(self, call: Call) -> tuple[str, Sequence[bytes]]:
        self._headers["X-Request-Id"] = call.id
        certificate = self._request.get_extra_info("peercert") or {}
        return self._authorization(), [name.encode() for name in _names_in(certificate)]

    def _authorization(self) -> str:
        return self._request.headers.get("Authorization", "")


class JsonExchange(_WebExchange):
    """The body is the request, in JSON."""

    def __init__(self, request: web.Request, *, is_upload: bool) -> None:
        super().__init__(request)
        self._is_upload = is_upload

    async def read(self) -> bytes:
        self._check_size(self._request.content_length or 0)
        body = bytearray()
        try:
            async for piece in self._request.content.iter_any():
                body += piece
                self._check_size(len(body))
        except ConnectionError:
            raise asyncio.CancelledError from None
        except web.RequestPayloadError:
            raise OptionError("the request's body is malformed") from None
        return bytes(body)

    def parse(self, kind: type[Message], data: bytes) -> Message:
        return forms.from_json(kind, data)

    def response(self, outcome: Message | Failure | None) -> web.Response:
        if isinstance(outcome, Failure):
            return failure_response(outcome, self._headers)
        assert outcome is not None
        return web.json_response(text=forms.to_json(outcome), headers=self._headers)

    def _check_size(self, size: int) -> None:
        if not self._is_upload and size > MAX_MESSAGE_BYTES:
            raise message_too_large(size)
        if size > MAX_UPLOAD_BYTES:
            raise LimitError(
                f"the request is larger than the limit of {MAX_UPLOAD_BYTES >> 20} MiB:"
                " compress the audio, or stream it"
            )


class FileExchange(JsonExchange):
    """The body is an audio file, and the options are in the query."""

    def parse(self, kind: type[Message], data: bytes) -> Message:
        return forms.file_request(data, self._request.query.items())


class SocketExchange(_WebExchange):
    """It completes the handshake at its first read, so a refused caller gets an HTTP status."""

    def __init__(self, request: web.Request) -> None:
        super().__init__(request)
        offered = request.headers.get("Sec-WebSocket-Protocol", "")
        self._offered = [name.strip() for name in offered.split(",")]
        self._socket = web.WebSocketResponse(
            protocols=[SUBPROTOCOL],
            heartbeat=_PING_SECONDS,
            compress=False,
            max_msg_size=MAX_FRAME_BYTES,
        )

    async def read(self) -> Any:
        if not self._socket.prepared:
            await self._shake_hands()
        frame = await self._socket.receive()
        if frame.type in (WSMsgType.TEXT, WSMsgType.BINARY):
            return frame.data
        raise asyncio.CancelledError

    def parse(self, kind: type[Message], data: str | bytes) -> Message:
        if isinstance(data, str):
            return forms.from_json(kind, data)
        return wire.RecognizeRequest(audio=data)

    async def accept(self, call: Call) -> None:
        """Every frame is an event or an error, so there is nothing to send."""

    async def write(self, response: Message) -> None:
        try:
            await self._socket.send_str(forms.to_json(response))
        except ConnectionError:
            raise asyncio.CancelledError from None

    async def end(self, failure: Failure | None) -> web.StreamResponse:
        if failure and not self._socket.prepared:
            return failure_response(failure, self._headers)
        try:
            with contextlib.suppress(ConnectionError):
                async with asyncio.timeout(_CLOSE_SECONDS):
                    await self._close(failure)
        except TimeoutError:  # The caller does not read.
            if transport := self._request.transport:
                transport.abort()
        return self._socket

    async def _shake_hands(self) -> None:
        # Without ours among them, aiohttp would log the subprotocols, and so perhaps a token.
        if any(self._offered) and SUBPROTOCOL not in self._offered:
            raise OptionError(f"offer the subprotocol {SUBPROTOCOL}, or none")
        if not self._socket.can_prepare(self._request).ok:
            raise OptionError("open a WebSocket on this path, or POST an audio file to it")
        self._socket.headers.update(self._headers)
        try:
            await self._socket.prepare(self._request)
        except ConnectionError:
            raise asyncio.CancelledError from None

    async def _close(self, failure: Failure | None) -> None:
        code: int = WSCloseCode.OK
        if failure:
            await self._socket.send_str(forms.failure_json(failure))
            code = _FIRST_ERROR_CODE + grpc.StatusCode[failure.status].value[0]
        await self._socket.close(code=code, message=failure.status.encode() if failure else b"")

    def _authorization(self) -> str:
        for name in self._offered:
            if name.startswith(TOKEN_SUBPROTOCOL):
                return f"Bearer {unquote(name.removeprefix(TOKEN_SUBPROTOCOL))}"
        return super()._authorization()


def failure_response(failure: Failure, headers: dict[str, str]) -> web.Response:
    if failure.status == "UNAUTHENTICATED":
        headers = headers | {"WWW-Authenticate": "Bearer"}
    status = forms.HTTP_STATUSES[failure.status]
    return web.json_response(text=forms.failure_json(failure), status=status, headers=headers)


def _names_in(certificate: dict[str, Any]) -> list[str]:
    """The names as gRPC gives them, so that a certificate has the same profiles on both ports."""
    names = [
        str(ipaddress.ip_address(name.strip())) if kind == "IP Address" else name
        for kind, name in certificate.get("subjectAltName", ())
        if kind in ("DNS", "URI", "email", "IP Address")
    ]
    subject = [pair for part in certificate.get("subject", ()) for pair in part]
    return names or [name for kind, name in subject if kind == "commonName"][:1]
