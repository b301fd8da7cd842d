"""Both clients against a real server. Each test runs once with each."""

import asyncio
import inspect
import io
import itertools
from contextlib import ExitStack

import pytest
import soundfile
from grpc import StatusCode

import avq
from avq_client import (
    AsyncClient,
    AudioFormat,
    Client,
    ClientError,
    Correction,
    Options,
    PhonemeFrames,
    Rejection,
    Tls,
    Word,
)
from avq_client.example import EXAMPLE_WORDS, example_path
from avq_client.v1 import profiles_pb2, recognizer_pb2
from credentials import TOKENS, make_credentials
from processes import free_port
from servers import running_server
from speech import RATE, pcm, say


class Blocking:
    """An AsyncClient that is called as a Client is."""

    def __init__(self, *arguments, **settings):
        async def make():
            return AsyncClient(*arguments, **settings)

        with ExitStack() as stack:
            self._run = stack.enter_context(asyncio.Runner()).run
            self._client = self._run(make())
            self._stack = stack.pop_all()

    def __getattr__(self, name):
        return lambda *args, **kwargs: self._run(getattr(self._client, name)(*args, **kwargs))

    def recognize(self, chunks, *arguments, **settings):
        async def source():
            for chunk in chunks:
                yield chunk

        async def collect():
            events = self._client.recognize(source(), *arguments, **settings)
            return [event async for event in events]

        return self._run(collect())

    def close(self):
        with self._stack:
            self._run(self._client.close())


@pytest.fixture(params=[Client, Blocking], ids=["sync", "async"])
def connect(request):
    with ExitStack() as stack:

        def connected(address, **settings):
            client = request.param(address, **settings)
            stack.callback(client.close)
            return client

        yield connected


@pytest.fixture
def client(connect, shared_server):
    return connect(shared_server.address)


@pytest.fixture(scope="module")
def credentials(tmp_path_factory):
    return make_credentials(tmp_path_factory.mktemp("credentials"))


@pytest.fixture(scope="module")
def guarded_server(credentials):
    arguments = [*credentials.server_arguments, f"--tls-client-ca={credentials.ca}"]
    with running_server(*arguments) as server:
        yield server


def words(events):
    return [event.word for event in events if isinstance(event, Word)]


def refusal(call):
    with pytest.raises(ClientError) as raised:
        call()
    assert "\n" not in str(raised.value)
    return raised.value


def as_file(samples):
    file = io.BytesIO()
    soundfile.write(file, samples, RATE, format="WAV")
    return file.getvalue()


def test_both_clients_cover_every_rpc_alike():
    rpcs = {
        method.name.lower()
        for module in (recognizer_pb2, profiles_pb2)
        for service in module.DESCRIPTOR.services_by_name.values()
        for method in service.methods
    }
    methods = [name for name in vars(Client) if not name.startswith("_") and name != "close"]
    assert {name.replace("_", "") for name in methods} == rpcs
    for name in ["__init__", *methods]:
        plain, awaited = (inspect.signature(getattr(kind, name)) for kind in (Client, AsyncClient))
        assert list(plain.parameters) == list(awaited.parameters)


def test_the_example_is_recognised(client):
    assert tuple(words(client.recognize_file(example_path().read_bytes()))) == EXAMPLE_WORDS


def test_a_grammar_is_checked_and_a_word_aligned(client, corpora):
    grammar = "{language: en, intents: {Go: {data: [{sentences: ['go (left|right)']}]}}}"
    assert client.check_grammar(grammar).sentences == 2
    take = io.BytesIO()
    soundfile.write(take, say(corpora, "left"), RATE, format="WAV")
    right, wrong = (
        min(step.similarity for step in client.align_word(take.getvalue(), word).steps)
        for word in ("left", "go")
    )
    assert right > wrong


def test_chunks_may_be_cut_anywhere(client, corpora):
    audio = pcm(say(corpora, "yes", "stop"))
    cuts = itertools.accumulate(itertools.cycle([161, 51, 13, 0]), initial=0)
    pieces = itertools.takewhile(lambda cut: cut[0] < len(audio), itertools.pairwise(cuts))
    assert words(client.recognize(audio[start:end] for start, end in pieces)) == ["yes", "stop"]


def test_a_chunk_may_be_larger_than_a_message(client, corpora):
    audio = bytes(5 << 20) + say(corpora, "go").repeat(2).astype("<f4").tobytes()
    assert words(client.recognize([audio], AudioFormat(RATE, 2, "f32le"))) == ["go"]


def test_options_reach_the_server(client, corpora):
    options = Options(words=["stop"], phonemes=True, rejections=True)
    events = list(client.recognize([pcm(say(corpora, "yes", "stop"))], options=options))
    assert words(events) == ["stop"]
    assert {type(event) for event in events} == {Word, Rejection, PhonemeFrames}


def test_single_word_ends_an_endless_stream(client, corpora):
    endless = itertools.repeat(pcm(say(corpora, "yes", "stop")))
    assert words(client.recognize(endless, options=Options(single_word=True))) == ["yes"]


@pytest.mark.parametrize("rate", [5, RATE], ids=["config", "samples"])
def test_a_refusal_arrives_though_audio_is_still_being_sent(client, rate):
    def stream():
        not_numbers = itertools.repeat(b"\xff" * 640)
        return list(client.recognize(not_numbers, AudioFormat(rate, encoding="f32le")))

    assert {refusal(stream).code for _ in range(20)} == {StatusCode.INVALID_ARGUMENT}


def test_an_error_in_the_callers_audio_reaches_the_caller(client):
    def broken():
        yield bytes(640)
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        list(client.recognize(broken()))


def test_get_model(client):
    assert tuple(client.get_model().vocabulary) == avq.load().vocabulary


def test_a_profile_from_enrolment_to_deletion(client, corpora):
    name = f"kitchen/{type(client).__name__}"
    paths = sorted((corpora / "commands-ar" / "dev" / "open").iterdir())[:4]
    *takes, fresh = (path.read_bytes() for path in paths)

    client.enroll_word(name, "開く", takes)
    assert words(client.recognize_file(fresh, Options(profile=name))) == ["開く"]
    assert "開く" in client.get_model(name).vocabulary

    def summary():
        return next((each for each in client.list_profiles() if each.name == name), None)

    client.correct_profile(name, "yes", as_file(say(corpora, "yes")))
    assert summary().utterances == 1
    assert client.export_profile(name).startswith(b"PK")
    client.reset_profile(name)
    assert (summary().utterances, summary().words) == (0, ["開く"])
    client.remove_word(name, "開く")
    assert summary().words == []
    client.delete_profile(name)
    assert summary() is None
    assert refusal(lambda: client.export_profile(name)).code == StatusCode.NOT_FOUND


def test_a_correction_travels_among_the_chunks(client, corpora):
    audio, adapting = pcm(say(corpora, "yes")), Options(adapt=True)
    (heard,) = client.recognize([audio], options=adapting)
    chunks = [audio, Correction(start=heard.start, word="no such word")]
    assert "no such word" in str(refusal(lambda: list(client.recognize(chunks, options=adapting))))


def test_no_server(connect):
    address = f"127.0.0.1:{free_port()}"
    error = refusal(connect(address).get_model)
    assert error.code == StatusCode.UNAVAILABLE
    assert address in str(error) and "avq-serve" in str(error)
    assert address in str(refusal(lambda: list(connect(address).recognize([bytes(640)]))))


def test_mutual_tls_and_a_token(connect, guarded_server, credentials):
    mutual = Tls(credentials.ca, credentials.client_cert, credentials.client_key)

    def model(**settings):
        return connect(guarded_server.address, **settings).get_model

    assert "yes" in model(tls=mutual, token=TOKENS["ann"])().vocabulary
    assert refusal(model(tls=mutual, token="x" * 20)).code == StatusCode.UNAUTHENTICATED
    for tls in (None, Tls(credentials.ca), Tls(None, mutual.cert, mutual.key)):
        assert refusal(model(tls=tls, token=TOKENS["ann"])).code == StatusCode.UNAVAILABLE


def test_wrong_tls_files_are_named(connect, credentials, guarded_server):
    address = guarded_server.address
    for tls, named in [
        (Tls("missing.crt"), "missing.crt"),
        (Tls(credentials.tokens), "tokens"),
        (Tls(credentials.ca, credentials.client_cert, credentials.key), "tls.key"),
        (Tls(credentials.ca, credentials.client_cert), "key"),
    ]:
        assert named in str(refusal(lambda tls=tls: connect(address, tls=tls)))


def test_a_token_never_leaves_the_machine_in_the_clear(connect):
    # The client refuses before it makes a channel, so nothing is looked up or contacted.
    error = refusal(lambda: connect("avq.invalid:50051", token=TOKENS["ann"]))
    assert "TLS" in str(error) and TOKENS["ann"] not in str(error)


@pytest.mark.parametrize("wrong", [{"words": "yes"}, {"mode": "loud"}, {"profile": "\udcff"}])
def test_wrong_options_are_refused_at_once(wrong):
    refusal(lambda: Options(**wrong))
