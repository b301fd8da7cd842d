"""Limits of docs/limits.md, each just past its value.

The commands and the server run under a cap on memory, and each call under one on time.
"""

import contextlib
import socket
import subprocess
import threading
from dataclasses import replace

import numpy as np
import pytest
from grpc_calls import Code, config, connect, fails, file_bytes, recognize

from avq.adaptation.profile import MAX_OWN_WORDS, Profile
from avq.errors import LimitError
from avq.model.file import load_model
from avq.server.core.admission import MAX_REQUESTS
from avq_client import Client, ClientError
from processes import SCRIPTS
from servers import PATIENCE_SECONDS, running_server, wait_until

CAP = f"--data={2**30}"


@pytest.fixture(scope="module")
def server(program):
    with running_server(launcher=(program("prlimit"), CAP)) as server:
        yield server


def silence(seconds):
    """A small FLAC file whose header says that it lasts this long."""
    flac = bytearray(file_bytes(np.zeros(8_000), 8_000, "FLAC"))
    flac[22:26] = (seconds * 8_000).to_bytes(4)
    return bytes(flac)


def sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, seconds in {
        "take/go/1.flac": 601,
        "file/go/1.flac": 7201,
        "labelled/1.flac": 1,
    }.items():
        (folder / name).parent.mkdir(parents=True)
        (folder / name).write_bytes(silence(seconds))
    sparse(folder / "large.npz", 256 * 2**20 + 1)
    sparse(folder / "labelled" / "1.phn", 512 * 2**20 + 1)
    return folder


@pytest.mark.parametrize(
    ("command", "phrase"),
    [
        ("avq inspect --audio take/go/1.flac", "600 s"),
        ("avq train take -o m.npz", "600 s"),
        ("avq evaluate file", "7200 s"),
        ("avq inspect large.npz", "256 MiB"),
        ("avq codebook labelled -o m.npz", "512 M"),
        ("avq codebook labelled -o m.npz --size 4097", "4096"),
        ("avq cluster take --size 401x1", "400"),
        ("avq bench --server {address} --streams 20001", "20000"),
        ("avq bench --server {address} --seconds 601", "600"),
        (f"avq enroll {'x' * 201} --text --model m.npz", "200"),
        ("avq-serve --port 0 --metrics-port 0 --workers 257", "256"),
    ],
    ids=lambda value: value[:40],
)
def test_a_command_refuses(program, server, folder, command, phrase):
    name, *arguments = command.format(address=server.address).split()
    result = subprocess.run(
        [program("prlimit"), CAP, SCRIPTS / name, *arguments],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    assert result.returncode == 1 and phrase in result.stderr.replace(",", "")
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("first", "code"),
    [
        (config(7_999), Code.INVALID_ARGUMENT),
        (config(96_001), Code.INVALID_ARGUMENT),
        (config(channels=33), Code.INVALID_ARGUMENT),
        (config(words=["x" * 201]), Code.RESOURCE_EXHAUSTED),
        (config(profile="x" * 201), Code.RESOURCE_EXHAUSTED),
    ],
    ids=["low rate", "high rate", "channels", "word", "profile"],
)
def test_a_stream_is_refused(server, first, code):
    with connect(server) as channel, fails(code):
        recognize(channel, first)


@pytest.mark.parametrize(
    ("source", "phrase"),
    [
        ({"phonemes": ["AH"] * 41}, "40 phonemes"),
        ({"takes": [b""] * 51}, "50 takes"),
        ({"takes": [b""] * 2_000_000}, "50 takes"),
        ({"takes": [silence(61)]}, "60 s"),
    ],
    ids=["phonemes", "takes", "millions of takes", "seconds"],
)
def test_an_enrolment_is_refused(server, source, phrase):
    with Client(server.address) as client, pytest.raises(ClientError, match=phrase) as refusal:
        client.enroll_word("me", "open", **source)
    assert refusal.value.code == Code.RESOURCE_EXHAUSTED


def test_one_call_too_many(server):
    release = threading.Event()
    with connect(server) as channel:
        method = channel.stream_unary("/avq.v1.Recognizer/GetModel")
        calls = [method.future(iter(release.wait, True)) for _ in range(MAX_REQUESTS + 1)]
        try:
            (refused,) = wait_until(lambda: [call for call in calls if call.done()])
            assert f"{MAX_REQUESTS} calls" in refused.details()
            assert recognize(channel, config()) == []
        finally:
            release.set()


def test_one_scraper_too_many(server):
    address = "127.0.0.1", server.metrics_port
    with contextlib.ExitStack() as stack:
        for _ in range(32):
            stack.enter_context(socket.create_connection(address))
        with pytest.raises(OSError):
            server.exposition()


def test_one_word_too_many_for_a_profile():
    model = load_model()
    profile = Profile.blank(model)
    for number in range(MAX_OWN_WORDS):
        profile = profile.with_word(replace(model.words[0], name=str(number)))
    with pytest.raises(LimitError, match=str(MAX_OWN_WORDS)):
        profile.with_word(model.words[0])
