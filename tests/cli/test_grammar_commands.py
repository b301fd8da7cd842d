"""Grammars and wake words in `avq grammar`, `recognize` and `evaluate`."""

import json

import pytest

from commands import avq_command, takes_of, word_folders
from speech import first_order, in_one_breath, say, write_wav


@pytest.fixture
def coffee(corpora):
    return corpora / "orders-en/coffee.yaml"


@pytest.mark.parametrize("name", ["home", "digits", "yes-no"])
def test_the_examples_compile_with_nothing_guessed(repository, name):
    outcome = avq_command("grammar", repository / f"examples/grammars/{name}.yaml", "--json")
    (record,) = outcome.records
    assert (record["guessed"], len(record["samples"]), outcome.err) == ({}, 8, "")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_report_names_guesses_twins_and_wildcards(tmp_path, encoding):
    text = """
intents:
  Lock: {data: [{sentences: ["lock the (café|zorvia)", "play {song}"]}]}
  Unlock: {data: [{sentences: ["unlock the (café|zorvia)"]}]}
lists: {song: {wildcard: true}}
"""
    (tmp_path / "g.yaml").write_text(text, encoding, newline="\r\n")
    outcome = avq_command("grammar", tmp_path / "g.yaml")
    assert "2 intents, 5 words and 4 sentences" in outcome.out
    assert "zorvia   Z AO R V IY AH" in outcome.out and "near-twins" in outcome.out
    assert "line 3: {song} is a wildcard" in outcome.err


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "cannot read"), ("café".encode("latin-1"), "not UTF-8"), (b"intents: 3", "line 1")],
)
def test_a_bad_file_gets_one_line_before_any_audio(tmp_path, content, cause):
    if content:
        (tmp_path / "g.yaml").write_bytes(content)
    outcome = avq_command("recognize", "--grammar", tmp_path / "g.yaml", "none.wav", status=1)
    assert cause in outcome.err and len(outcome.err.splitlines()) == 1


def test_recognize_prints_a_sentence(corpora, coffee):
    path, slots = first_order(corpora)
    (record,) = avq_command("recognize", "--json", "--grammar", coffee, path).records
    assert list(record) == ["file", "intent", "slots", "text", "start", "end", "confidence"]
    assert (record["intent"], record["slots"]) == ("OrderDrink", slots)
    assert record["text"] in avq_command("recognize", "--grammar", coffee, path).out


def test_recognize_with_a_wake_word(corpora, tmp_path):
    path = write_wav(tmp_path / "a.wav", in_one_breath(corpora, "left", "stop", "right", gap=0.3))
    records = avq_command("recognize", "--json", "--wake", "stop", path).records
    assert [record["word"] for record in records] == ["stop", "right"]


def test_evaluate_by_slots_and_by_text(corpora, coffee, tmp_path):
    path, slots = first_order(corpora)
    folder = word_folders(tmp_path / "dev", {"a": [path], "_unknown_": takes_of(corpora, "open")})
    assert "no labels" in avq_command("evaluate", folder, "--grammar", coffee, status=1).err
    write_wav(folder / "yes.wav", say(corpora, "yes"))
    (folder / "text").write_text("yes Brew a latte\n")
    (record,) = avq_command("evaluate", folder, "--grammar", coffee, "--json").records
    assert record["counts"] == {"correct": [0, 1], "rejected": [1, 1], "unknown_accepted": [0, 3]}
    (tmp_path / "dev.json").write_text(json.dumps({path.stem: slots}))
    (record,) = avq_command("evaluate", folder, "--grammar", coffee, "--json").records
    assert (record["counts"]["correct"], record["worst"]) == ([1, 1], [])
