"""The queues of a microphone and of a pipe."""

import os
import time
from types import SimpleNamespace

import pytest

from avq_client import AudioFormat, microphone
from avq_client.level import peak
from avq_client.pipe import Pipe


@pytest.fixture
def quiet_microphone(monkeypatch):
    """One that captures only what the test gives it."""
    monkeypatch.setattr(microphone, "_find", lambda device: {"name": "test"})
    monkeypatch.setattr(microphone.Microphone, "_open", lambda self, description, channel: None)
    return microphone.Microphone()


def capture(device, overflow=False):
    device._captured(bytes(640), 320, None, SimpleNamespace(input_overflow=overflow))


def test_an_overflow_in_the_driver_is_a_gap(quiet_microphone):
    capture(quiet_microphone)
    capture(quiet_microphone, overflow=True)
    capture(quiet_microphone)
    assert [quiet_microphone.read().lost_seconds > 0 for _ in range(3)] == [False, True, False]


def test_blocks_that_a_full_queue_refuses_are_a_gap(quiet_microphone):
    room = round(microphone.QUEUE_SECONDS / microphone.BLOCK_SECONDS)
    for _ in range(room + 10):
        capture(quiet_microphone)
    assert not any(quiet_microphone.read().lost_seconds for _ in range(room))
    capture(quiet_microphone)
    assert quiet_microphone.read().lost_seconds == pytest.approx(10 * microphone.BLOCK_SECONDS)


def test_a_pipe_is_still_live_after_its_backlog_is_dropped():
    reading, writing = os.pipe()
    pipe = Pipe(reading, AudioFormat(8000, encoding="mulaw"))
    assert not pipe.live
    while not pipe.live:
        os.write(writing, bytes(160))
        time.sleep(0.2)
    while not pipe._queue.full():  # Nothing reads it, as in a stall.
        os.write(writing, bytes(1))
        time.sleep(0.01)
    os.write(writing, bytes(1))
    time.sleep(0.1)
    os.write(writing, bytes(60_000))
    os.close(writing)
    pipe.discard()
    assert pipe.live and pipe.read() is None
    os.close(reading)


def test_a_constant_offset_is_silence():
    assert peak(b"\x00\x20" * 100) == peak(b"") == 0
    assert peak(b"\x00\x40\x00\xc0") == 0.5
