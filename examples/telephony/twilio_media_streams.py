"""Run the telephone menu for Twilio's Media Streams. Set TWILIO_AUTH_TOKEN first."""

import argparse
import asyncio
import base64
import contextlib
import hmac
import os
import sys
from functools import partial

from aiohttp import WSMsgType, web
from dialogue import Line, take_call

from avq_client import AsyncClient, AudioFormat, ClientError
from avq_client.arguments import add_connection_arguments, connection_settings

FORMAT = AudioFormat(rate=8000, encoding="mulaw")  # Twilio has no other.
BEEP = bytes([0xFF, 0xB0, 0xA8, 0xB0, 0xFF, 0x30, 0x28, 0x30]) * 200  # 0.2 s at 1 kHz.


async def answer(
    client: AsyncClient, signature: bytes, request: web.Request
) -> web.WebSocketResponse:
    given = request.headers.get("X-Twilio-Signature", "").encode(errors="replace")
    if not hmac.compare_digest(given, signature):
        raise web.HTTPForbidden(text="The signature does not fit --url and TWILIO_AUTH_TOKEN.")
    socket = web.WebSocketResponse(heartbeat=30)
    await socket.prepare(request)
    messages = (frame.json() async for frame in socket if frame.type == WSMsgType.TEXT)

    async def beep() -> None:
        media = {"payload": base64.b64encode(BEEP).decode()}
        await socket.send_json({"event": "media", "streamSid": start["streamSid"], "media": media})

    async def receive(line: Line) -> None:
        async for message in messages:
            if message["event"] == "stop":
                return
            if message["event"] == "media":
                line.audio.put_nowait(base64.b64decode(message["media"]["payload"]))

    start = await anext((m["start"] async for m in messages if m["event"] == "start"), None)
    if start:
        line = Line(start["callSid"], FORMAT, beep)
        try:
            await take_call(client, line, receive(line))
        except (ClientError, ConnectionError) as error:
            print(f"error: {error}", file=sys.stderr)
    await socket.close()  # Twilio then goes on with the TwiML after <Connect>.
    return socket


async def serve(args: argparse.Namespace, auth_token: str) -> None:
    signature = base64.b64encode(hmac.digest(auth_token.encode(), args.url.encode(), "sha1"))
    async with AsyncClient(**connection_settings(args)) as client:
        runner = web.ServerRunner(web.Server(partial(answer, client, signature)))
        await runner.setup()
        await web.TCPSite(runner, args.host, args.port).start()
        print(f"Listening on {args.host}:{args.port}.", file=sys.stderr)
        await asyncio.Event().wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", required=True, help="the wss:// address in the TwiML's <Stream>")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8765)
    add_connection_arguments(parser)
    arguments = parser.parse_args()
    if not (token := os.environ.get("TWILIO_AUTH_TOKEN")):
        parser.error("set TWILIO_AUTH_TOKEN, with which Twilio signs its requests")
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(serve(arguments, token))
