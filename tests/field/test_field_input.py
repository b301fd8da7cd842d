"""Channels, formats and sizes that users really send, through the commands and the server."""

import io
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile
import soxr

import avq
from avq.audio.files import read_audio
from avq_client import AudioFormat, AudioFormatWarning, Client
from avq_client.example import EXAMPLE_WORDS, example_path
from commands import avq_command
from processes import SCRIPTS
from servers import PATIENCE_SECONDS
from speech import RATE, pcm, say, write_wav

pytestmark = pytest.mark.filterwarnings("error::avq_client.AudioFormatWarning")


def hiss(shape, level):
    return np.random.default_rng(0).normal(0, level, shape).astype(np.float32)


@pytest.fixture(scope="module")
def commands(corpora):
    paths = sorted((corpora / "commands-en" / "dev").glob("[a-z]*/*"))[::10]
    return [(path.parent.name, np.pad(read_audio(path), RATE // 4)) for path in paths]


@pytest.fixture(scope="module")
def client(shared_server):
    with Client(shared_server.address) as client:
        yield client


def mic(server, *arguments, **options):
    command = [SCRIPTS / "avq-mic", f"--server={server.address}", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, timeout=PATIENCE_SECONDS, **options)
    return [line.split()[0] for line in result.stdout.decode().splitlines()], result.stderr.decode()


@pytest.mark.parametrize(
    "pair",
    [
        pytest.param(lambda x: (x, np.roll(x, 6)), id="6 samples apart"),
        pytest.param(lambda x: (x, hiss(len(x), x.std()) - x), id="opposite, with hiss"),
        pytest.param(lambda x: (x, hiss(len(x), 2 * x.std())), id="unused and hissing"),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_stereo_pair_is_as_good_as_its_better_channel(commands, pair, order):
    recognizer = avq.load()

    def right(change):
        heard = ((word, recognizer.recognize(change(x), RATE)) for word, x in commands)
        return sum([event.word for event in events] == [word] for word, events in heard)

    assert right(lambda x: np.stack(pair(x)[::order], 1)) >= right(lambda x: x) - 2


def test_an_array_hears_its_user_and_not_its_own_playback(corpora, tmp_path, shared_server):
    user, playback = say(corpora, "yes", "left"), say(corpora, "stop", "down")
    array = hiss((max(len(user), len(playback)), 6), 1e-4)
    array[: len(user), :5] += user[:, None] / 10
    array[: len(playback), 5] = playback
    path = write_wav(tmp_path / "array.wav", array)
    raw = "--file=-", "--channels=6"
    for option, said in (([], ["yes", "left"]), (["--channel=6"], ["stop", "down"])):
        assert [
            r["word"] for r in avq_command("recognize", "--json", path, *option).records
        ] == said
        assert mic(shared_server, "--file", path, *option) == (said, "")
        assert mic(shared_server, *raw, *option, input=pcm(array)) == (said, "")
    assert "no channel 7" in avq_command("recognize", path, "--channel=7", status=1).err
    assert "1 to 6" in mic(shared_server, *raw, "--channel=7", input=b"")[1]


@pytest.mark.parametrize("gain", [1e-9, 1e-6, 1e9, 1e12, 1e15, 1e18])
def test_floats_of_any_scale_are_heard(commands, client, gain):
    def right(gain):
        heard = (
            (
                word,
                client.recognize([np.float32(gain * x).tobytes()], AudioFormat(encoding="f32le")),
            )
            for word, x in commands
        )
        return sum([event.word for event in events] == [word] for word, events in heard)

    assert right(gain) >= right(1) - 2


def raw(samples, rate=RATE, subtype="PCM_16", endian="LITTLE", channels=1):
    file = io.BytesIO()
    samples = np.tile(soxr.resample(samples, RATE, rate)[:, None], channels)
    soundfile.write(file, samples, rate, subtype, endian, "RAW")
    return file.getvalue()


@pytest.mark.parametrize(
    ("form", "named"),
    [
        ({"rate": 8_000}, "as samples at 8000 Hz"),
        ({"rate": 44_100}, "as samples at 44100 or 48000 Hz"),
        ({"rate": 48_000}, "as samples at 44100 or 48000 Hz"),
        ({"subtype": "FLOAT"}, "floats .* at 16000 Hz"),
        ({"subtype": "ULAW", "rate": 8_000}, "mu-law .* at 8000 Hz"),
        ({"endian": "BIG"}, "big-endian samples at 16000 Hz"),
        ({"channels": 2}, "2 channels of samples at 16000 Hz"),
    ],
    ids=str,
)
def test_misdeclared_audio_draws_one_warning_that_names_it(corpora, client, tmp_path, form, named):
    data = raw(say(corpora, "yes", "left", "down", "stop", "right", "no"), **form) * 2
    with pytest.warns(AudioFormatWarning, match=named) as caught:
        list(client.recognize(data[at : at + 3200] for at in range(0, len(data), 3200)))
    (warning,) = caught
    path = write_wav(tmp_path / "wrong.wav", np.frombuffer(data, "<i2"))
    assert avq_command("recognize", "--json", path).err == f"warning: {path}: {warning.message}\n"


def test_avq_mic_prints_the_warning(corpora, shared_server):
    data = raw(say(corpora, "yes", "left", "down"), 48_000)
    (line,) = mic(shared_server, "--file=-", input=data)[1].splitlines()
    assert line.startswith("warning: ") and "48000" in line


def test_noise_music_and_other_talk_draw_no_warning(corpora, client, tmp_path):
    time = np.arange(8 * RATE) / RATE
    pitch = 220 * 2 ** (np.random.default_rng(0).integers(0, 24, 32)[(4 * time).astype(int)] / 12)
    tune = sum(np.sin(2 * np.pi * k * pitch * time) / k for k in range(1, 6)) * (1 - 4 * time % 1)
    paths = [write_wav(tmp_path / "tune.wav", tune / 3)]
    paths += [write_wav(tmp_path / "hiss.wav", hiss(8 * RATE, 0.2))]
    paths += sorted((corpora / "noise" / "dev").rglob("*.opus"))[::2]
    paths += sorted((corpora / "speech-en" / "dev").rglob("*.opus"))[::40]
    paths += sorted((corpora / "commands-zh" / "dev").rglob("*.opus"))[::40]
    assert avq_command("recognize", "--json", *paths).err == ""
    for path in paths[:4]:
        list(client.recognize([pcm(read_audio(path))], AudioFormat()))


def test_a_phone_memo_is_heard_by_the_command_and_the_server(program, client, tmp_path):
    memo = tmp_path / "memo.m4a"
    subprocess.run([program("ffmpeg"), "-v", "error", "-i", example_path(), memo], check=True)
    records = avq_command("recognize", "--json", memo).records
    assert tuple(record["word"] for record in records) == EXAMPLE_WORDS
    assert tuple(word.word for word in client.recognize_file(memo.read_bytes())) == EXAMPLE_WORDS


@pytest.mark.parametrize("states_its_length", [True, False])
def test_three_hours_in_a_small_file_are_refused_in_little_memory(
    program, tmp_path, states_its_length
):
    path = tmp_path / "long.flac"
    with soundfile.SoundFile(path, "w", 8_000, 1) as file:
        for _ in range(180):
            file.write(np.zeros(60 * 8_000, np.int16))
    if not states_its_length:
        path.write_bytes(path.read_bytes()[:22] + bytes(4) + path.read_bytes()[26:])
    capped = program("prlimit"), f"--data={600 << 20}"
    result = subprocess.run(
        [*capped, SCRIPTS / "avq", "enroll", "open", path, "--model", tmp_path / "m.npz"],
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    assert result.returncode == 1 and "long.flac is longer than 600 s" in result.stderr
    assert "Traceback" not in result.stderr


def test_portaudio_failing_as_it_starts_is_one_line(tmp_path):
    # No real sound system can be made to fail its initialisation on demand.
    (tmp_path / "sounddevice.py").write_text(
        "class PortAudioError(Exception): pass\nraise PortAudioError('Unanticipated host error')"
    )
    script = "import sys; from avq_client.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", script, "--list-devices"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    (line,) = result.stderr.splitlines()
    assert line.startswith("error: PortAudio could not start (Unanticipated host error)")


def test_a_control_character_in_a_name_leaves_the_plot_valid(corpora, tmp_path):
    path = write_wav(tmp_path / "a\x01b.wav", say(corpora, "yes"))
    avq_command("inspect", "--audio", path, "--plot", tmp_path / "x.svg")
    assert ElementTree.parse(tmp_path / "x.svg").getroot().tag.endswith("svg")


def test_enrolment_needs_no_fcntl(tmp_path):
    script = (
        "import sys; sys.modules['fcntl'] = None; from avq.cli.main import main; sys.exit(main())"
    )
    arguments = ["enroll", "open", "--text", "--model", tmp_path / "m.npz"]
    subprocess.run([sys.executable, "-c", script, *arguments], check=True)
    assert avq.load(tmp_path / "m.npz").vocabulary == ("open",)
