"""The telephone examples, against callers that speak each platform's protocol."""

import asyncio
import base64
import contextlib
import hmac
import io
import json
import os
import socket
import struct
import sys
import uuid

import aiohttp
import numpy as np
import pytest
import soundfile

from avq.audio.files import read_audio
from avq.audio.resample import resample
from processes import free_port, running
from servers import PATIENCE_SECONDS
from speech import RATE, clear_take, pcm

URL, AUTH_TOKEN = "wss://menu.example.com/", "twilio-secret"
ACCOUNT, DIGITS = "4091", ["four", "zero", "nine", "one"]


@pytest.fixture(scope="module")
def speech(corpora):
    """What a caller may say, at 8 kHz, with the quiet that follows it."""
    clips = corpora / "digits-8k/dev"
    gap = np.zeros(800, np.float32)
    digits = [read_audio(clips / digit / "jackson_nohash_0.flac", 8000) for digit in DIGITS]
    said = {word: resample(clear_take(corpora, word), RATE, 8000) for word in ("yes", "no")}
    said["number"] = np.concatenate([part for digit in digits for part in (digit, gap)])
    said["nothing"] = np.zeros(5 * 8000, np.float32)
    return {name: np.pad(samples, (4000, 20000)) for name, samples in said.items()}


@contextlib.contextmanager
def example(repository, server, name, *arguments):
    port, script = free_port(), repository / "examples/telephony" / name
    command = sys.executable, script, f"--server={server.address}", f"--port={port}", *arguments
    with running(*command, env=os.environ | {"TWILIO_AUTH_TOKEN": AUTH_TOKEN}) as process:
        process.wait_for_stderr("Listening")
        yield process, port
        assert len(process.stderr.splitlines()) == 1


def frames(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def mulaw(samples):
    file = io.BytesIO()
    soundfile.write(file, samples, 8000, "ULAW", format="RAW")
    return file.getvalue()


async def twilio_call(port, answers, auth_token=AUTH_TOKEN):
    signature = base64.b64encode(hmac.digest(auth_token.encode(), URL.encode(), "sha1")).decode()
    headers = {"X-Twilio-Signature": signature}
    async with (
        asyncio.timeout(PATIENCE_SECONDS),
        aiohttp.ClientSession() as session,
        session.ws_connect(f"ws://127.0.0.1:{port}/", headers=headers) as call,
    ):
        await call.send_json({"event": "connected", "protocol": "Call", "version": "1.0.0"})
        start = {"streamSid": "MZ1", "accountSid": "AC1", "callSid": "CA1", "tracks": ["inbound"]}
        await call.send_json({"event": "start", "sequenceNumber": "1", "start": start})
        for answer in answers:
            beep = await call.receive_json()
            assert (beep["event"], beep["streamSid"]) == ("media", "MZ1")
            assert base64.b64decode(beep["media"]["payload"], validate=True)
            await call.send_json({"event": "dtmf", "dtmf": {"digit": "1"}})
            for frame in frames(mulaw(answer), 160):
                media = {"track": "inbound", "payload": base64.b64encode(frame).decode()}
                await call.send_json({"event": "media", "streamSid": "MZ1", "media": media})
        assert (await call.receive()).type == aiohttp.WSMsgType.CLOSE


def asterisk_call(port, call_id, answers):
    def packet(kind, payload):
        return struct.pack(">BH", kind, len(payload)) + payload

    with socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS) as call:
        incoming = call.makefile("rb")
        call.sendall(packet(0x01, call_id.bytes))
        for answer in answers:
            for _ in range(10):  # The beep, in frames of 20 ms.
                assert incoming.read(323)[:3] == b"\x10\x01\x40"
            audio = [packet(0x10, frame) for frame in frames(pcm(answer), 320)]
            call.sendall(b"".join([packet(0x03, b"1"), *audio]))
        assert incoming.read(3) == b"\0\0\0"


def test_twilio(repository, shared_server, speech):
    arguments = "twilio_media_streams.py", f"--url={URL}"
    with example(repository, shared_server, *arguments) as (process, port):
        with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
            asyncio.run(twilio_call(port, [], auth_token="another"))
        asyncio.run(twilio_call(port, [speech["yes"], speech["number"]]))
        asyncio.run(twilio_call(port, [speech["no"]]))
        assert [*map(json.loads, process.stdout)] == [
            {"call": "CA1", "answer": "Yes", "account": ACCOUNT},
            {"call": "CA1", "answer": "No", "account": None},
        ]


def test_asterisk_asks_again_after_silence_and_outlives_a_hang_up(
    repository, shared_server, speech
):
    call_id = uuid.uuid4()
    with example(repository, shared_server, "asterisk_audiosocket.py") as (process, port):
        with socket.create_connection(("127.0.0.1", port)) as brief:
            brief.sendall(b"\x01\x00\x10" + bytes(16) + b"\0\0\0")
        asterisk_call(port, call_id, [speech[name] for name in ("nothing", "yes", "number")])
        assert [*map(json.loads, process.stdout)] == [
            {"call": str(call_id), "answer": "Yes", "account": ACCOUNT}
        ]
