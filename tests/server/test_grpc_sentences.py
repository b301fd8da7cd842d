"""Grammars, wake words and turns through a real server, its client library and avq-mic."""

import json
import signal
import subprocess
import threading

import grpc
import numpy as np
import pytest

import avq
from avq.audio.files import read_audio
from avq_client import Client, ClientError, Options, Sentence, Timeout, Word, slots_of
from processes import SCRIPTS
from servers import AVQ_SERVE, running_server, server_environment, wait_until
from speech import RATE, first_order, in_one_breath, pcm, say

STEPS = """
intents: {Step: {data: [{sentences: ["{way} {way}"], slots: {count: 2}}]}}
lists: {way: {values: [{in: left, out: -1}, {in: right, out: 1.5}]}}
"""


@pytest.fixture(scope="module")
def server(corpora, repository):
    grammars = corpora / "orders-en/coffee.yaml", repository / "examples/grammars/yes-no.yaml"
    with running_server(*(f"--grammar={path}" for path in grammars)) as running:
        yield running


@pytest.fixture
def client(server):
    with Client(server.address) as connected:
        yield connected


def kinds(events):
    return [
        getattr(e, "word", None) or getattr(e, "intent", None) or type(e).__name__ for e in events
    ]


def test_the_first_grammar_is_the_default_and_gives_what_the_library_does(client, corpora):
    path, slots = first_order(corpora)
    grammar = avq.load_grammar(corpora / "orders-en/coffee.yaml")
    (expected,) = avq.load().recognize(read_audio(path), RATE, grammar=grammar)
    (heard,) = client.recognize_file(path.read_bytes())
    assert (heard.intent, slots_of(heard), heard.text) == ("OrderDrink", slots, expected.text)
    assert [(w.word, w.start) for w in heard.words] == [(w.word, w.start) for w in expected.words]
    assert client.get_model().grammars == ["coffee", "yes-no"]


@pytest.mark.parametrize(
    ("options", "heard"),
    [
        (Options(), []),
        (Options(grammar_name="yes-no"), ["Yes"]),
        (Options(grammar_name=""), ["yes"]),
        (Options(words=["yes"]), ["yes"]),
    ],
)
def test_a_stream_names_another_grammar_or_none(client, corpora, options, heard):
    assert kinds(client.recognize([pcm(say(corpora, "yes"))], options=options)) == heard


def test_a_stream_brings_its_own_grammar(client, corpora):
    audio = pcm(in_one_breath(corpora, "left", "right"))
    (heard,) = client.recognize([audio], options=Options(grammar=STEPS))
    assert isinstance(heard, Sentence)
    assert json.dumps(slots_of(heard)) == '{"count": 2, "way": [-1, 1.5]}'


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [
        (Options(grammar_name="tea"), "INVALID_ARGUMENT", "it has coffee, yes-no"),
        (Options(grammar=STEPS.replace("{way} {", "{road} {")), "INVALID_ARGUMENT", "line 2"),
        (Options(grammar="#" * (2**20 + 1)), "RESOURCE_EXHAUSTED", "1 MiB"),
        (Options(grammar=STEPS, mode="spot"), "INVALID_ARGUMENT", "spot"),
        (Options(wake="jarvis"), "INVALID_ARGUMENT", "jarvis"),
        (Options(no_input_timeout=-1), "INVALID_ARGUMENT", "no_input_timeout"),
    ],
)
def test_a_bad_option_is_refused_with_its_cause(client, options, code, cause):
    with pytest.raises(ClientError, match=cause) as refusal:
        list(client.recognize([], options=options))
    assert refusal.value.code == grpc.StatusCode[code]


def test_other_streams_are_served_while_a_grammar_compiles(server, client, corpora):
    """The grammar is refused only after seconds of work, so the other call must come first."""
    orders = ";".join(f"(a{n}|b{n}|c{n})" for n in range(16))
    slow = Options(grammar=f"intents: {{Slow: {{data: [{{sentences: ['({orders})']}}]}}}}")
    ended = []

    def compile_it():
        try:
            list(client.recognize([], options=slow))
        except ClientError as error:
            ended.append(str(error))

    thread = threading.Thread(target=compile_it)
    thread.start()
    server.wait_for_metric("avq_active_streams", 1)
    ended += kinds(client.recognize([pcm(say(corpora, "yes"))], options=Options(words=["yes"])))
    thread.join()
    assert ended[0] == "yes" and "to compile" in ended[1]


def test_turns_on_one_stream(client, corpora):
    quiet = pcm(np.zeros(2 * RATE))
    chunks = [
        quiet,
        Options(grammar_name="yes-no", speech_events=True, end_of_speech_timeout=0.8),
        pcm(say(corpora, "no")) + quiet,
        Options(grammar=STEPS),
        pcm(in_one_breath(corpora, "right", "left")),
        Options(grammar_name="", wake="stop"),
        pcm(say(corpora, "go", "stop", "left")),
    ]
    events = list(client.recognize(chunks, options=Options(no_input_timeout=1.0)))
    assert kinds(events) == [
        "Timeout", "SpeechStarted", "No", "SpeechEnded", "Timeout", "Step", "stop", "left"
    ]  # fmt: skip
    assert [e.reason for e in events if isinstance(e, Timeout)] == ["no_input", "end_of_speech"]
    assert [e.wake for e in events if isinstance(e, Word)] == [True, False]


@pytest.mark.parametrize("change", [{"profile": "other"}, {"adapt": True}])
def test_a_turn_cannot_change_the_profile_or_adapting(client, change):
    with pytest.raises(ClientError, match="a stream cannot"):
        list(client.recognize([Options(**change)]))


def test_a_profiles_words_stand_in_a_grammar_and_can_be_heard_alone(client, corpora):
    *takes, fresh = sorted((corpora / "commands-ar/dev/five").iterdir())[:4]
    client.enroll_word("me", "خمسة", [take.read_bytes() for take in takes])
    five = "intents: {Five: {data: [{sentences: [خمسة]}]}}"
    assert kinds(
        client.recognize_file(fresh.read_bytes(), Options(profile="me", grammar=five))
    ) == ["Five"]
    own = Options(profile="me", exclusive=True)
    assert kinds(
        client.recognize([pcm(say(corpora, "yes")), pcm(read_audio(fresh))], options=own)
    ) == ["خمسة"]


def test_avq_mic_prints_a_sentence(shared_server, corpora):
    path, slots = first_order(corpora)
    arguments = "--json", "--file", path, "--grammar", corpora / "orders-en/coffee.yaml"
    command = [SCRIPTS / "avq-mic", "--server", shared_server.address, *arguments]
    record = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert list(record) == ["file", "intent", "slots", "text", "start", "end", "confidence"]
    assert record["slots"] == slots


def test_a_bad_grammar_stops_a_start_and_a_reload_keeps_the_old_one(corpora, tmp_path):
    path = tmp_path / "steps.yaml"
    path.write_text(STEPS)
    with running_server(f"--grammar={path}") as server, Client(server.address) as client:
        path.write_text(STEPS.replace("{way} {", "({way} {"))
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: "the reload failed" in server.log())
        assert kinds(client.recognize([pcm(in_one_breath(corpora, "left", "left"))])) == ["Step"]
    command = [AVQ_SERVE, "--port=0", "--metrics-port=0", f"--grammar={path}"]
    refused = subprocess.run(command, capture_output=True, text=True, env=server_environment())
    assert refused.returncode == 1 and "line 2: the ( in" in refused.stderr
    assert "Traceback" not in refused.stderr
