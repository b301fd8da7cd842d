"""Write the fixtures of a format with the avq that is installed, and record what they hear.

    python tests/formats/freeze.py tests/formats/N

Run it once, on the commit that releases format N. All its speech is synthetic, by espeak-ng.
"""

import io
import json
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import soundfile

sys.path.insert(0, str(Path(__file__).parents[1]))

from avq.audio.files import read_audio
from avq_client import Client, Options
from commands import avq_command
from servers import running_server

RATE = 16000
PAUSE = np.zeros(RATE * 6 // 5, np.float32)
TAKE_SPEEDS, LATER_SPEED = (135, 150, 165), 145
# "nah" is no word until a correction makes it "no".
SAID = ("open sesame", "window", "lights on", "stop", "kitchen", "good morning", "nah", "left")


def speak(text, speed):
    command = ["espeak-ng", "-v", "en-us", "-s", str(speed), "--stdout", text]
    return np.pad(read_audio(subprocess.check_output(command)), RATE // 5)


def flac(samples):
    file = io.BytesIO()
    soundfile.write(file, samples / 2, RATE, format="FLAC")
    return file.getvalue()


def recording(texts, speed):
    return flac(np.concatenate([part for text in texts for part in (speak(text, speed), PAUSE)]))


def write_models(folder, scratch):
    for word in SAID[:2]:
        (scratch / word).mkdir()
        for speed in TAKE_SPEEDS:
            (scratch / word / f"{speed}.flac").write_bytes(flac(speak(word, speed)))
        avq_command(
            "enroll", word, scratch / word, "--copy-shipped", "--model", folder / "words.npz"
        )
    avq_command("enroll", "lights on", "--text", "--model", folder / "words.npz")
    avq_command("train", scratch, "--features", "cepstrum", "-o", folder / "paper.npz")


def teach_profile(client):
    client.enroll_word("ana", "kitchen", [flac(speak("kitchen", speed)) for speed in TAKE_SPEEDS])
    client.enroll_word("ana", "good morning")
    for speed in TAKE_SPEEDS:
        commands = recording(("stop", "left", "yes", "kitchen", "down", "lights on"), speed)
        client.recognize_file(commands, Options(adapt=True, profile="ana"))
        client.correct_profile("ana", "no", flac(speak("nah", speed)))
    talk = speak("It was the best of times, it was the worst of times, or so they say. " * 6, 160)
    client.recognize_file(flac(talk), Options(adapt=True, profile="ana"))


def hear(client, audio, **options):
    words = client.recognize_file(audio, Options(**options))
    return [[w.word, *(round(x, 3) for x in (w.start, w.end, w.confidence))] for w in words]


def main(folder, scratch):
    write_models(folder, scratch)
    audio, events = recording(SAID, LATER_SPEED), {}
    (folder / "speech.flac").write_bytes(audio)
    with running_server(model=folder / "paper.npz") as server, Client(server.address) as client:
        events["paper"] = hear(client, audio)
    store = scratch / "profiles.db"
    with (
        running_server(f"--profiles={store}", model=folder / "words.npz") as server,
        Client(server.address) as client,
    ):
        teach_profile(client)
        for mode in ("isolated", "spot"):
            events[mode] = hear(client, audio, mode=mode)
        events["profile"] = hear(client, audio, profile="ana")
        events["utterances"] = client.list_profiles()[0].utterances
    with closing(sqlite3.connect(store)) as database:
        database.execute("VACUUM INTO ?", [str(folder / "profiles.db")])
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in events.items())
    (folder / "events.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(temporary))
