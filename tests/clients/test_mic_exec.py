"""avq-mic --exec."""

import json
import os
import subprocess
import sys

import pytest

from avq_client.example import example_path
from processes import SCRIPTS
from servers import PATIENCE_SECONDS
from speech import in_one_breath, pcm


@pytest.fixture
def act(shared_server, tmp_path):
    """Runs avq-mic with a program that prints its AVQ_ variables and its input, and then fails."""
    program = tmp_path / "an action; true"
    program.write_text(
        f"#!{sys.executable}\nimport json, os, sys\n"
        "found = {k: v for k, v in os.environ.items() if k.startswith('AVQ_')}\n"
        "print(json.dumps(found | {'input': sys.stdin.read()}))\nsys.exit(3)\n"
    )
    program.chmod(0o755)

    def run(*arguments, audio=b""):
        command = [SCRIPTS / "avq-mic", f"--server={shared_server.address}", f"--exec={program}"]
        result = subprocess.run(
            [*command, "--json", *arguments],
            input=audio,
            capture_output=True,
            cwd=tmp_path,
            env=os.environ | {"AVQ_TOKEN": "a-secret", "AVQ_SLOT_STALE": "1"},
            timeout=PATIENCE_SECONDS,
        )
        lines = result.stderr.decode().splitlines()
        return result, [json.loads(line) for line in lines if line.startswith("{")]

    return run


def test_each_command_but_the_wake_word_runs_it_and_a_failure_stops_nothing(act):
    result, runs = act("--file", example_path(), "--word=left", "--word=stop")
    assert [(run["AVQ_WORD"], run["AVQ_INTENT"]) for run in runs] == [("left", ""), ("stop", "")]
    assert [json.loads(line)["word"] for line in result.stdout.splitlines()] == ["left", "stop"]
    assert result.returncode == 0 and result.stderr.count(b"ended with status 3") == 2
    _, runs = act("--file", example_path(), "--wake=stop")
    assert [run["AVQ_WORD"] for run in runs] == ["go"]


def test_slots_arrive_as_text_and_nothing_else_leaks(act, corpora, tmp_path):
    fixed = {"my note": "$(touch made); `touch made`"}
    data = [{"sentences": ["{way} {way}"], "slots": fixed}]
    grammar = {"intents": {"Step": {"data": data}}, "lists": {"way": {"values": ["left", "right"]}}}
    (tmp_path / "steps.yaml").write_text(json.dumps(grammar))
    audio = pcm(in_one_breath(corpora, "left", "right"))
    _, (run,) = act("--file=-", "--grammar=steps.yaml", audio=audio + bytes(2**21))
    assert (run["AVQ_INTENT"], run["AVQ_TEXT"], run["input"]) == ("Step", "left right", "")
    assert json.loads(run["AVQ_SLOTS"]) == fixed | {"way": ["left", "right"]}
    assert (run["AVQ_SLOT_MY_NOTE"], run["AVQ_SLOT_WAY"]) == (fixed["my note"], '["left", "right"]')
    assert not {"AVQ_TOKEN", "AVQ_SLOT_STALE"} & run.keys() and not (tmp_path / "made").exists()


def test_a_command_line_is_refused_at_once(act):
    result, _ = act("--file", example_path(), "--exec=echo hello")
    assert result.returncode == 2 and b"one program, with no arguments" in result.stderr
