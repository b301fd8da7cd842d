"""Run the telephone menu for Asterisk's AudioSocket."""

import argparse
import asyncio
import contextlib
import struct
import sys
import uuid
from functools import partial

from dialogue import Line, take_call

from avq_client import AsyncClient, AudioFormat, ClientError
from avq_client.arguments import add_connection_arguments, connection_settings

HEADER = struct.Struct(">BH")  # A packet's type, and the length of its payload.
TERMINATE, UUID, AUDIO, ERROR = 0x00, 0x01, 0x10, 0xFF
FORMAT = AudioFormat(rate=8000, encoding="s16le")
FRAME_SECONDS = 0.02
BEEP_FRAME = struct.pack("<8h", 0, 4000, 5600, 4000, 0, -4000, -5600, -4000) * 20  # 1 kHz.
BEEP_FRAMES = 10


async def answer(
    client: AsyncClient, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    async def read_packet() -> tuple[int, bytes]:
        try:
            kind, length = HEADER.unpack(await reader.readexactly(HEADER.size))
            return kind, await reader.readexactly(length)
        except (asyncio.IncompleteReadError, ConnectionError):
            return TERMINATE, b""  # Closing the socket means the same.

    async def beep() -> None:
        for _ in range(BEEP_FRAMES):  # Asterisk plays each frame as it comes, so we keep the pace.
            writer.write(HEADER.pack(AUDIO, len(BEEP_FRAME)) + BEEP_FRAME)
            await asyncio.sleep(FRAME_SECONDS)

    async def receive(line: Line) -> None:
        while (packet := await read_packet())[0] not in (TERMINATE, ERROR):
            if packet[0] == AUDIO:
                line.audio.put_nowait(packet[1])

    with contextlib.closing(writer):
        kind, payload = await read_packet()
        if kind != UUID or len(payload) != 16:
            return
        line = Line(str(uuid.UUID(bytes=payload)), FORMAT, beep)
        try:
            await take_call(client, line, receive(line))
        except ClientError as error:
            print(f"error: {error}", file=sys.stderr)
        writer.write(HEADER.pack(TERMINATE, 0))


async def serve(args: argparse.Namespace) -> None:
    async with AsyncClient(**connection_settings(args)) as client:
        server = await asyncio.start_server(partial(answer, client), args.host, args.port)
        print(f"Listening on {args.host}:{args.port}.", file=sys.stderr)
        await server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=9092)
    add_connection_arguments(parser)
    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(serve(parser.parse_args()))
