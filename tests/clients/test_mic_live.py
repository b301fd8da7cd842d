"""A real avq-mic, listening in real time through PortAudio or a pipe."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import numpy as np
import pytest

from avq_client.feed import STALL_SECONDS
from avq_client.listening import STALE_SECONDS
from processes import SCRIPTS, running
from servers import running_server, wait_until
from speech import LivePipe, say, write_wav

# No software device refuses a format, so this puts a choosy driver in front of the real one.
CHOOSY_DEVICE = """
import sys, sounddevice
from avq_client.cli import main
real = sounddevice.RawInputStream
def choosy(**settings):
    if (settings["samplerate"], settings["channels"]) != (48000, 2):
        raise sounddevice.PortAudioError("Invalid sample rate")
    return real(**settings)
sounddevice.RawInputStream = choosy
sys.exit(main())
"""


@contextmanager
def listening(address, microphone, command=(SCRIPTS / "avq-mic",)):
    with running(*command, "--server", address, "--json", env=microphone.env) as mic:
        mic.wait_for_stderr("Listening")
        yield mic


@pytest.fixture
def speak(virtual_microphone, corpora, tmp_path):
    def spoken(*commands):
        virtual_microphone.play(write_wav(tmp_path / "said.wav", say(corpora, *commands)))

    return spoken


def words(mic):
    return [json.loads(line)["word"] for line in mic.stdout]


def hears(mic, *expected):
    mic.wait_until(lambda: len(mic.stdout) >= len(expected), f"the words {expected}")
    assert tuple(words(mic)) == expected


@contextmanager
def suspended(process, at_least_seconds):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
        time.sleep(at_least_seconds)  # The stall itself.
    finally:
        process.send_signal(signal.SIGCONT)


def test_spoken_commands_are_printed_and_counted(virtual_microphone, speak):
    with running_server() as server, listening(server.address, virtual_microphone) as mic:
        speak("yes", "left", "stop")
        hears(mic, "yes", "left", "stop")
        assert server.metric("avq_words_total") == 3
        assert server.metric("avq_word_latency_seconds_count") == 3
        assert server.metric("avq_active_streams") == 1

        mic.process.send_signal(signal.SIGINT)
        assert mic.wait() == 0
        assert "Traceback" not in mic.stderr and "\x1b" not in mic.stderr
        server.wait_for_metric("avq_active_streams", 0)


def test_a_device_that_refuses_16_khz_and_mono(shared_server, virtual_microphone, speak):
    command = (sys.executable, "-c", CHOOSY_DEVICE)
    with listening(shared_server.address, virtual_microphone, command) as mic:
        speak("right")
        hears(mic, "right")


def test_a_stalled_client_reports_the_gap_and_replays_nothing(
    shared_server, virtual_microphone, speak
):
    with listening(shared_server.address, virtual_microphone) as mic:
        with suspended(mic.process, STALL_SECONDS):
            speak("go")
        mic.wait_for_stderr("a gap")
        speak("stop")
        hears(mic, "stop")
        gap = float(re.search(r"a gap: ([\d.]+)", mic.stderr)[1])
        # The gap is printed rounded, and a word's start has a margin before it.
        assert json.loads(mic.stdout[0])["start"] + 0.3 > gap > STALL_SECONDS


def test_a_muted_and_then_an_unplugged_microphone_is_named(shared_server, virtual_microphone):
    with listening(shared_server.address, virtual_microphone) as mic:
        mic.wait_for_stderr('hearing nothing from the microphone "default"')
        virtual_microphone.sound_server.kill()
        assert mic.wait() == 1
        assert 'the microphone "default" stopped' in mic.stderr.splitlines()[-1]
        assert mic.stderr.count("hearing nothing") == 1


def test_the_meter_moves_on_a_terminal(shared_server, virtual_microphone, speak):
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    shown = bytearray()

    def shows(text):
        with suppress(BlockingIOError):
            shown.extend(os.read(screen, 65536))
        return text in shown

    command = [SCRIPTS / "avq-mic", "--server", shared_server.address]
    with running(*command, env=virtual_microphone.env, stdout=terminal, stderr=terminal):
        wait_until(lambda: shows(b"-60 dB"), "an empty meter")
        speak("yes")
        wait_until(lambda: shows(b"\r\x1b[Kyes "), "the word, on a line cleared of the meter")
    os.close(screen)
    os.close(terminal)
    assert b"[#####" in shown


def test_devices_are_listed_and_a_wrong_one_is_one_line(
    shared_server, virtual_microphone, tmp_path
):
    def run(*arguments, **variables):
        command = [SCRIPTS / "avq-mic", "--server", shared_server.address, *arguments]
        env = virtual_microphone.env | variables
        return subprocess.run(command, env=env, capture_output=True, text=True)

    assert re.search(r"\* +\d+ +default", run("--list-devices").stdout)
    (wrong,) = run("--device", "studio").stderr.splitlines()
    assert '"studio"' in wrong and '"default"' in wrong
    (none,) = run(PULSE_SERVER=f"unix:{tmp_path}/none").stderr.splitlines()
    assert "no microphone" in none


def test_a_live_pipe_outlasts_a_frozen_and_then_a_restarted_server(corpora):
    with (
        running_server() as first,
        running(
            *[SCRIPTS / "avq-mic", "--server", first.address, "--file", "-", "--json"],
            stdin=subprocess.PIPE,
        ) as mic,
    ):
        first.wait_for_metric("avq_streams_total", 2)  # Its check of the format, then the audio.
        with LivePipe(mic.process.stdin).speaking() as voice:

            def speak(word):
                said_by = voice.say(say(corpora, word))
                wait_until(lambda: voice.seconds > said_by)

            speak("yes")
            hears(mic, "yes")

            with suspended(first.process, STALE_SECONDS):
                speak("go")
            mic.wait_for_stderr("dropped a command")

            first.process.kill()
            mic.wait_for_stderr("reconnecting")
            speak("left")
            with running_server(f"--port={first.port}"):
                mic.wait_for_stderr("Reconnected")
                began = voice.seconds
                speak("stop")
                hears(mic, "yes", "stop")
                assert json.loads(mic.stdout[1])["start"] > began - 1


@pytest.mark.parametrize("virtual_microphone", [2], indirect=True)
def test_one_channel_of_a_microphone(shared_server, virtual_microphone, corpora, tmp_path):
    left, right = say(corpora, "stop"), say(corpora, "yes")
    pair = np.c_[np.r_[left, 0 * right], np.r_[0 * left, right]]
    command = SCRIPTS / "avq-mic", "--channel=2"
    with listening(shared_server.address, virtual_microphone, command) as mic:
        virtual_microphone.play(write_wav(tmp_path / "pair.wav", pair))
        assert mic.wait_until(lambda: words(mic), "a word") == ["yes"]
