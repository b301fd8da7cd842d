import json
import os
import signal
import subprocess
import sys
import tracemalloc
from itertools import pairwise

import numpy as np
import pytest

from avq.cli.main import COMMANDS
from commands import avq_command
from processes import SCRIPTS
from speech import RATE, say, write_wav


@pytest.fixture
def recording(corpora, tmp_path):
    return write_wav(tmp_path / "two words.wav", say(corpora, "left", "stop"))


def test_help_loads_none_of_the_engine():
    script = f"""
import contextlib, sys
from avq.cli.main import main
for arguments in [[], *([name] for name in {list(COMMANDS)})]:
    with contextlib.suppress(SystemExit):
        main([*arguments, "--help"])
    assert not {{"numpy", "numba", "rich"}} & sys.modules.keys(), arguments
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert output.stderr == ""
    assert all(f"usage: avq {name}" in output.stdout for name in COMMANDS)


@pytest.mark.parametrize("arguments", [[], ["recognise"], ["--json"], ["recognize"]])
def test_a_wrong_command_line_shows_the_usage(arguments):
    assert "usage: avq" in avq_command(*arguments, status=2).err


def test_json_has_one_object_a_word_and_the_path_as_given(recording):
    given = f"{recording.parent}/./{recording.name}"
    first, second = avq_command("recognize", "--json", given).records
    assert list(first) == ["file", "word", "start", "end", "confidence"]
    assert (first["file"], first["word"], second["word"]) == (given, "left", "stop")
    assert 0 <= first["start"] < first["end"] < 1.3 < second["start"] < second["end"] < 2.8
    assert 0.5 <= first["confidence"] <= 1


def test_options_reach_the_recogniser(recording):
    def words(*arguments):
        return [line.split()[-1] for line in avq_command("recognize", *arguments).out.splitlines()]

    assert words(recording) == words(recording, "--mode", "spot") == ["left", "stop"]
    assert words(recording, "--word", "stop") == ["stop"]
    assert words(recording, "--sensitivity", "0") == []
    assert "from 0 to 1" in avq_command("recognize", recording, "--sensitivity", 2, status=1).err


def test_adaptation_carries_from_file_to_file_and_no_further(corpora):
    files = sorted((corpora / "commands-en" / "dev").glob("*/0cb74144_*")) * 2
    plain, adapted, again = (
        avq_command("recognize", "--json", *options, *files).records
        for options in ([], ["--adapt"], ["--adapt"])
    )
    assert adapted == again
    assert adapted[0] == plain[0]
    assert adapted != plain  # Each file holds one word, so only earlier files can change it.


def test_a_file_may_be_named_like_an_option(recording, monkeypatch):
    monkeypatch.chdir(recording.parent)
    recording.rename("-1.wav")
    assert len(avq_command("recognize", "--json", "--", "-1.wav").records) == 2


def test_a_bad_file_is_named_and_the_rest_still_run(recording, tmp_path):
    (tmp_path / "notes.wav").write_text("not audio")
    files = [tmp_path / "missing.wav", recording, tmp_path / "notes.wav", tmp_path, recording]
    outcome = avq_command("recognize", "--json", *files, status=1)
    assert [record["word"] for record in outcome.records] == ["left", "stop"] * 2
    errors = outcome.err.splitlines()
    assert len(errors) == 3
    assert "missing.wav" in errors[0]
    assert "notes.wav" in errors[1]


def test_a_missing_model_is_an_error_not_the_shipped_one(recording, tmp_path):
    outcome = avq_command("recognize", "--model", tmp_path / "mine.npz", recording, status=1)
    assert outcome.out == ""
    assert "mine.npz: there is no such file" in outcome.err


def test_a_file_name_cannot_drive_the_terminal(recording):
    odd = recording.rename(recording.with_name("[red]\x1b[2J\n.wav"))
    outcome = avq_command("recognize", odd, odd)
    assert "[red]\\x1b[2J\\x0a.wav" in outcome.out
    assert "\x1b" not in outcome.out


def test_json_is_utf8_whatever_the_locale_and_the_file_name(recording):
    odd = recording.rename(recording.with_name(os.fsdecode("開".encode() + b"\xff.wav")))
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    command = [SCRIPTS / "avq", "recognize", "--json", odd]
    lines = subprocess.check_output(command, env=environment).decode().splitlines()
    assert [json.loads(line)["file"] for line in lines] == [str(odd)] * 2


def test_memory_does_not_grow_with_the_file(corpora, tmp_path):
    def peak(repeats):
        path = write_wav(tmp_path / "long.wav", np.tile(say(corpora, "left", "stop"), repeats))
        tracemalloc.start()
        try:
            assert len(avq_command("recognize", path).out.splitlines()) == 2 * repeats
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(10) + 500_000 > peak(100)  # The longer one's samples are 18 MB.


def test_phoneme_runs_tile_the_file_and_spell_the_words(corpora, recording):
    runs = avq_command("phonemes", "--json", recording).records
    assert list(runs[0]) == ["file", "phoneme", "start", "end"]
    assert runs[0]["start"] == 0
    assert runs[-1]["end"] == pytest.approx(len(say(corpora, "left", "stop")) / RATE, abs=0.02)
    assert all(a["end"] == b["start"] and a["phoneme"] != b["phoneme"] for a, b in pairwise(runs))
    spelling = iter(run["phoneme"] for run in runs)
    assert all(phoneme in spelling for phoneme in ("SIL", "S", "T", "SIL"))


@pytest.mark.parametrize(
    ("stop", "status"),
    [
        pytest.param(lambda process: process.stdout.close(), 141, id="closed pipe"),
        pytest.param(lambda process: process.send_signal(signal.SIGINT), 130, id="Ctrl-C"),
    ],
)
def test_stopping_early_is_clean(recording, stop, status):
    # It has more to say than a pipe holds, so it cannot finish first.
    command = [SCRIPTS / "avq", "phonemes", *[recording] * 500]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline()
        stop(process)
        errors = process.stderr.read() if process.stdout.closed else process.communicate()[1]
    assert (process.returncode, errors.strip()) == (status, b"")


def test_a_terminal_gets_a_progress_bar_and_the_pipe_only_results(recording):
    ours, theirs = os.openpty()
    command = [SCRIPTS / "avq", "recognize", "--json", recording]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=environment) as run:
        os.close(theirs)
        drawn = b""
        with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):  # noqa: PTH123
            while True:  # Reading fails once the command has closed its side.
                drawn += terminal.read(4096)
        assert [json.loads(line)["word"] for line in run.stdout] == ["left", "stop"]
    assert b"Listening" in drawn
