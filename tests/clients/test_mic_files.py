"""avq-mic with a file or a pipe in the microphone's place."""

import itertools
import json
import os
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from avq.audio.resample import resample
from avq_client import Word
from avq_client.example import EXAMPLE_WORDS, example_path
from avq_client.printer import Printer
from credentials import TOKENS, make_credentials
from processes import SCRIPTS, free_port
from servers import PATIENCE_SECONDS, running_server
from speech import RATE, pcm, say, write_wav


def run_mic(address, *arguments, **options):
    command = [SCRIPTS / "avq-mic", f"--server={address}", *arguments]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run(command, timeout=PATIENCE_SECONDS, **options)


@pytest.fixture
def mic(shared_server):
    return lambda *arguments, **options: run_mic(shared_server.address, *arguments, **options)


def records(result):
    assert (result.returncode, result.stderr) == (0, b"")
    return [json.loads(line) for line in result.stdout.splitlines()]


def words(result):
    return [record["word"] for record in records(result) if "word" in record]


def only_error(result):
    (line,) = result.stderr.decode().splitlines()
    assert result.returncode == 1 and line.startswith("error: ")
    return line


def test_the_example(mic):
    result = mic("--file", example_path())
    assert tuple(line.split()[0] for line in result.stdout.decode().splitlines()) == EXAMPLE_WORDS


def test_json_lines_of_words_and_runs_of_phonemes(mic, corpora, tmp_path):
    samples = say(corpora, "yes", "stop")
    path = write_wav(tmp_path / "fünf [b].wav", samples)
    found = records(mic("--file", path, "--json", "--phonemes"))
    heard = [record for record in found if "word" in record]
    assert [record["word"] for record in heard] == ["yes", "stop"]
    assert set(heard[0]) == {"file", "word", "start", "end", "confidence"}
    assert {record["file"] for record in found} == {str(path)}

    runs = [record for record in found if "phoneme" in record]
    assert set(runs[0]) == {"file", "phoneme", "start", "end"}
    assert runs[-1]["end"] == pytest.approx(len(samples) / RATE, abs=0.03)
    for run, following in itertools.pairwise(runs):
        assert run["phoneme"] != following["phoneme"] and run["end"] == following["start"]


def test_a_stereo_file_at_another_rate(mic, corpora, tmp_path):
    samples = resample(say(corpora, "left"), RATE, 44100)
    path = write_wav(tmp_path / "left.flac", np.stack([samples, samples], axis=1), 44100)
    assert words(mic("--file", path, "--json")) == ["left"]


@pytest.mark.parametrize("stated_bytes", [0, 8000])
def test_a_wav_whose_recorder_never_finished_the_header(mic, corpora, tmp_path, stated_bytes):
    path = write_wav(tmp_path / "left.wav", np.zeros(stated_bytes // 2))
    path.write_bytes(path.read_bytes() + pcm(say(corpora, "left")))
    assert words(mic("--file", path, "--json")) == ["left"]


@pytest.mark.parametrize("kind", ["mp3", "flac", "opus", "webm"])
def test_a_file_that_was_written_to_a_pipe(mic, program, tmp_path, kind):
    encoder = [program("ffmpeg"), "-v", "error", "-i", example_path(), "-f", kind, "-"]
    path = tmp_path / f"piped.{kind}"
    path.write_bytes(subprocess.check_output(encoder))
    assert tuple(words(mic("--file", path, "--json"))) == EXAMPLE_WORDS


def test_a_file_that_cannot_be_read_is_named_with_the_fix(mic, program, tmp_path):
    path = tmp_path / "memo.wv"
    assert "memo.wv" in only_error(mic("--file", path))
    subprocess.run([program("ffmpeg"), "-v", "error", "-i", example_path(), path], check=True)
    message = only_error(mic("--file", path))
    assert "memo.wv" in message and "ffmpeg" in message


def test_two_ogg_files_joined_end_to_end(mic, corpora, tmp_path):
    parts = [write_wav(tmp_path / f"{word}.ogg", say(corpora, word)) for word in ("yes", "stop")]
    (tmp_path / "both.ogg").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert words(mic("--file", tmp_path / "both.ogg", "--json")) == ["yes", "stop"]


def test_a_recording_on_stdin_loses_nothing(mic, corpora):
    audio = pcm(say(corpora, "yes", "go")) * 20
    assert words(mic("--file", "-", "--json", input=audio)) == ["yes", "go"] * 20


def test_telephone_audio_on_stdin(mic, corpora, tmp_path):
    path = tmp_path / "call.raw"
    soundfile.write(path, resample(say(corpora, "no"), RATE, 8000), 8000, subtype="ULAW")
    arguments = ["--file", "-", "--rate=8000", "--encoding=mulaw", "--json"]
    assert words(mic(*arguments, input=path.read_bytes())) == ["no"]


def test_a_container_on_stdin_is_named(mic):
    assert "WAV" in only_error(mic("--file", "-", input=example_path().read_bytes()))


def test_single_word_and_a_subset(mic):
    arguments = ["--word", EXAMPLE_WORDS[1], "--word", EXAMPLE_WORDS[2], "--single-word"]
    assert words(mic("--file", example_path(), "--json", *arguments)) == [EXAMPLE_WORDS[1]]


def test_a_reader_that_has_gone_is_no_error_to_print(mic):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as closed:
        assert mic("--file", example_path(), stdout=closed).stderr == b""


@pytest.mark.parametrize("source", [[], ["--file", "-"], ["--file", example_path()]])
def test_no_server_is_one_line(source):
    address = f"127.0.0.1:{free_port()}"
    message = only_error(run_mic(address, *source, input=b""))
    assert address in message and "avq-serve" in message


def test_no_portaudio_is_one_line():
    script = (
        "import ctypes.util, sys; ctypes.util.find_library = lambda name: None\n"
        "from avq_client.cli import main; sys.exit(main())"
    )
    result = subprocess.run([sys.executable, "-c", script, "--list-devices"], capture_output=True)
    assert "libportaudio2" in only_error(result)


def test_tls_and_a_token_file_saved_by_notepad(tmp_path):
    credentials = make_credentials(tmp_path)
    token_file = tmp_path / "token.txt"
    token_file.write_text(TOKENS["ann"] + "\r\n", encoding="utf-8-sig")
    example = ["--json", "--file", example_path()]
    trusting = ["--tls-ca", credentials.ca]
    with running_server(*credentials.server_arguments) as server:
        heard = run_mic(server.address, *example, *trusting, "--token-file", token_file)
        assert tuple(words(heard)) == EXAMPLE_WORDS
        assert "token" in only_error(run_mic(server.address, *example, *trusting))
        assert "TLS" in only_error(run_mic(server.address, *example, "--tls"))


def test_names_are_printed_unchanged_but_cannot_steer_the_terminal(capsys):
    for name in ["fünf", "開く", "lights on", "\x1b[2J"]:
        Printer(as_json=True, file=None).show(Word(word=name))
        assert json.loads(capsys.readouterr().out)["word"] == name
        Printer(as_json=False, file=None).show(Word(word=name))
        assert capsys.readouterr().out.startswith(name.replace("\x1b", "\\x1b"))


def test_listening_imports_nothing_heavy():
    script = "import sys, avq_client.cli; print(*{'avq', 'numba', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b""
