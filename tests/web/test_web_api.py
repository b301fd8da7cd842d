"""HTTP and WebSocket, side by side with gRPC."""

import asyncio
import base64
import http.client
import json
import ssl
import subprocess
from urllib.parse import urlencode, urlsplit

import aiohttp
import grpc
import numpy as np
import pytest
from google.protobuf.json_format import MessageToDict, ParseDict

from avq.audio.files import read_audio
from avq_client import Client, Tls
from avq_client.example import EXAMPLE_WORDS, example_path
from avq_client.v1 import recognizer_pb2 as wire
from avq_client.v1.recognizer_pb2_grpc import RecognizerStub
from credentials import TOKENS, make_credentials
from servers import AVQ_SERVE, PATIENCE_SECONDS, running_server, server_environment, wait_until
from speech import RATE, write_wav

WAV = example_path().read_bytes()
SAMPLES = WAV[44:]
CONFIG, FINISH = {"config": {"sampleRate": RATE}}, {"finish": {}}
GRAMMAR = "intents: {Go: {data: [{sentences: ['(go|no|zorblat) [left]']}]}}"


def post(server, path, body=b"", headers=None, tls=None, method="POST"):
    """The status, the body and the headers."""
    port = urlsplit(server.console_url).port
    connection = (
        http.client.HTTPSConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS, context=tls)
        if tls
        else http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)
    )
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    connection.request(method, path, data, headers or {})
    with connection.getresponse() as response:
        content = response.read()
    connection.close()
    is_json = response.headers.get_content_type() == "application/json"
    return response.status, json.loads(content) if is_json else content, response.headers


def converse(server, *frames, then=None, **connection):
    """Send the frames, and return all that comes back, with the closing code."""

    async def run():
        async with (
            asyncio.timeout(PATIENCE_SECONDS),
            aiohttp.ClientSession() as session,
            session.ws_connect(f"{server.console_url}v1/recognize", **connection) as socket,
        ):
            for frame in frames:
                await (socket.send_bytes if isinstance(frame, bytes) else socket.send_json)(frame)
            replies = []
            async for reply in socket:
                replies.append(reply.json())
                if then and len(replies) == 1:
                    then()
            return replies, socket.close_code

    return asyncio.run(run())


def over_grpc(server, *frames):
    requests = [
        wire.RecognizeRequest(audio=frame)
        if isinstance(frame, bytes)
        else ParseDict(frame, wire.RecognizeRequest())
        for frame in frames
    ]
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel:
        responses = RecognizerStub(channel).Recognize(iter(requests), PATIENCE_SECONDS)
        return [*map(MessageToDict, responses)]


def config(**options):
    return {"config": {"sampleRate": RATE, "options": options}}


def encoded(data):
    return base64.b64encode(data).decode()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"words": ["left", "go"], "mode": "MODE_SPOT", "sensitivity": 0.6},
        {"grammar": GRAMMAR, "rejections": True, "speech_events": True},
        {"singleWord": True},
    ],
)
def test_the_same_audio_gives_the_same_events(shared_server, options):
    chunks = [SAMPLES[start : start + 3201] for start in range(0, len(SAMPLES), 3201)]
    expected = over_grpc(shared_server, config(**options), *chunks)
    assert expected
    assert converse(shared_server, config(**options), SAMPLES, FINISH) == (expected, 1000)
    query = urlencode({k: "true" if v is True else v for k, v in options.items()}, doseq=True)
    status, body, _ = post(shared_server, f"/v1/recognize?{query}", WAV)
    assert (status, body["events"]) == (200, [response["event"] for response in expected])
    request = {"audio": encoded(WAV), "options": options}
    assert post(shared_server, "/v1/RecognizeFile", request)[1] == body


@pytest.mark.parametrize(
    ("frames", "http_status"),
    [
        ([config(sensitivity=7)], 400),
        ([config(words=["banana"])], 400),
        ([config(grammar="intents: [")], 400),
        ([config(profile="nobody")], 404),
        ([config(grammar="#" * (2**20 + 1))], 429),
        ([{"config": {"sampleRate": 100}}], None),
        ([SAMPLES], None),
        ([CONFIG, CONFIG], None),
        ([CONFIG, {"correction": {"word": "yes"}}], None),
    ],
    ids=lambda value: "" if isinstance(value, list) else None,
)
def test_the_same_bad_requests_give_the_same_errors(shared_server, frames, http_status):
    with pytest.raises(grpc.RpcError) as refusal:
        over_grpc(shared_server, *frames)
    code = refusal.value.code()
    error = {"error": {"status": code.name, "message": refusal.value.details()}}
    assert converse(shared_server, *frames) == ([error], 4000 + code.value[0])
    if http_status:
        request = {"audio": encoded(WAV), "options": frames[0]["config"]["options"]}
        assert post(shared_server, "/v1/RecognizeFile", request)[:2] == (http_status, error)


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/v1/recognize", b"not audio", 400, "audio"),
        ("/v1/recognize?sensitivty=1", WAV, 400, "sensitivty"),
        ("/v1/recognize?adapt=perhaps", WAV, 400, "adapt"),
        ("/v1/recognize?mode=loud", WAV, 400, "mode"),
        ("/v1/GetModel", b"{", 400, "not JSON"),
        ("/v1/GetModel", b"\xff", 400, "not JSON"),
        ("/v1/GetModel", b"[" * 100_000, 400, "not JSON"),
        ("/v1/GetModel", b"[]", 400, "object"),
        ("/v1/GetModel", b'{"profile": "\\ud800"}', 400, "profile"),
        ("/v1/RecognizeFile", {"options": 5}, 400, "not valid"),
        ("/v1/RecognizeFile", {"options": {"sensitivity": 10**400}}, 400, "not valid"),
        ("/v1/GetModel", b'{"\\ud800": 1}', 400, "not valid"),
        ("/v1/EnrollWord", {"takes": [5]}, 400, "takes"),
        ("/v1/EnrollWord", {"takes": [""] * 5000}, 429, "4096"),
        ("/v1/EnrollWord", {"takes": [""] * 300_000}, 429, "commas"),
        ("/v1/CheckGrammar", {"grammar": GRAMMAR.replace(")", "")}, 400, "line 1"),
        ("/v1/AlignWord", {"word": "banana", "audio": encoded(WAV)}, 400, "banana"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_request_is_told_its_fault(shared_server, path, body, status, cause):
    got, reply, _ = post(shared_server, path, body)
    assert got == status and cause in reply["error"]["message"]


def test_oversized_requests_are_refused(shared_server):
    unsent = {"Content-Length": str(2**26 + 1)}
    status, reply, _ = post(shared_server, "/v1/recognize", headers=unsent)
    assert status == 429 and "64 MiB" in reply["error"]["message"]
    (reply,), _ = converse(shared_server, CONFIG, bytes(5 * 2**20))
    assert reply["error"]["status"] == "RESOURCE_EXHAUSTED"


def test_a_grammar_is_described(shared_server):
    report = post(shared_server, "/v1/CheckGrammar", {"grammar": GRAMMAR})[1]
    assert (report["intents"], report["sentences"], report["words"]) == (["Go"], "6", 4)
    assert [guess["word"] for guess in report["guesses"]] == ["zorblat"]
    assert "go left" in report["samples"]


def test_an_alignment_shows_where_a_word_was_spoilt(shared_server, tmp_path):
    def similarities(samples):
        """Of the first and last thirds of the word."""
        audio = encoded(write_wav(tmp_path / "clip.wav", samples).read_bytes())
        steps = post(shared_server, "/v1/AlignWord", {"word": "left", "audio": audio})[1]["steps"]
        first, _, last = np.array_split([step["similarity"] for step in steps], 3)
        return np.array([first.mean(), last.mean()])

    def part(start, end):
        return read_audio(example_path())[round(start * RATE) : round(end * RATE)]

    ending_as_go_does = np.concatenate([part(1.4, 1.9), part(4.1, 4.35)])
    first, last = similarities(part(1.4, 2.5)) - similarities(ending_as_go_does)
    assert last > max(first, 0.1)


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
        {"Host": "localhost.rebound.example"},
    ],
)
def test_other_sites_are_refused(shared_server, headers):
    for method, path in [("POST", "/v1/ListProfiles"), ("OPTIONS", "/v1/GetModel"), ("GET", "/")]:
        status, reply, got = post(shared_server, path, headers=headers, method=method)
        assert (status, reply["error"]["status"]) == (403, "PERMISSION_DENIED")
        assert "Access-Control-Allow-Origin" not in got
    with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
        converse(shared_server, headers=headers)


def test_tokens_limits_metrics_and_stopping_are_those_of_grpc(tmp_path):
    credentials = make_credentials(tmp_path)
    tls = ssl.create_default_context(cafile=credentials.ca)
    ann, bob = ({"Authorization": f"Bearer {TOKENS[name]}"} for name in ("ann", "bob"))
    arguments = "--http-port=0", "--allow-host=avq.example.com", "--max-streams=1", "--access-log"
    with running_server(*arguments, *credentials.server_arguments) as server:
        for headers in ({}, {"Authorization": "Bearer " + "x" * 20}):
            assert post(server, "/v1/recognize", WAV, headers, tls)[0] == 401
            with pytest.raises(aiohttp.WSServerHandshakeError, match="401"):
                converse(server, headers=headers, ssl=tls)
        assert server.metric("avq_errors_total", code="UNAUTHENTICATED") == 4

        named = ann | {"Host": "avq.example.com"}
        _, body, headers = post(server, "/v1/recognize", WAV, named, tls)
        assert tuple(event["word"]["word"] for event in body["events"]) == EXAMPLE_WORDS
        assert server.metric("avq_owner_audio_seconds_total", owner="ann") > 4
        wait_until(lambda: headers["X-Request-Id"] in server.log())
        assert post(server, "/v1/recognize?grammar=" + "x" * 9000, WAV[:99], ann, tls)[0] == 400
        assert post(server, "/v1/EnrollWord", {"profile": "den", "word": "tea"}, ann, tls)[0] == 200
        assert "tea" in post(server, "/v1/GetModel", {"profile": "den"}, ann, tls)[1]["vocabulary"]
        assert post(server, "/v1/GetModel", {"profile": "den"}, bob, tls)[0] == 404

        def while_open():
            assert post(server, "/v1/recognize", WAV, bob, tls)[0] == 429
            server.process.terminate()

        replies, code = converse(server, CONFIG, SAMPLES, then=while_open, headers=ann, ssl=tls)
        *events, last = replies
        assert (len(events), last["error"]["status"], code) == (4, "UNAVAILABLE", 4014)
        assert server.process.wait(PATIENCE_SECONDS) == 0
        assert not [record for record in server.records() if record["level"] == "error"]


def test_a_certificate_has_the_same_profiles_on_both_ports_of_any_worker(tmp_path):
    made = make_credentials(tmp_path)
    tls = ssl.create_default_context(cafile=made.ca)
    arguments = *made.server_arguments[:2], f"--tls-client-ca={made.ca}", "--idle-seconds=2"
    with running_server("--http-port=0", "--workers=2", *arguments) as server:
        with pytest.raises((ssl.SSLError, ConnectionError)):
            post(server, "/v1/GetModel", tls=tls)
        tls.load_cert_chain(made.client_cert, made.client_key)
        (reply,), _ = converse(server, config(adapt=True, profile="den"), ssl=tls)
        assert reply["error"]["status"] == "DEADLINE_EXCEEDED"
        with Client(server.address, tls=Tls(made.ca, made.client_cert, made.client_key)) as client:
            assert [profile.name for profile in client.list_profiles()] == ["den"]


def test_without_the_option_there_is_no_web_port_and_no_aiohttp():
    with running_server(env={"PYTHONPROFILEIMPORTTIME": "1"}) as server:
        assert server.console_url is None
        assert "numba" in server.log() and "aiohttp" not in server.log()


@pytest.mark.parametrize("option", ["--allow-origin=*", "--allow-host=https://example.com"])
def test_a_bad_allowance_stops_the_start(option):
    command = [AVQ_SERVE, "--port=0", "--metrics-port=0", "--http-port=0", option]
    environment = server_environment()
    result = subprocess.run(command, capture_output=True, env=environment, timeout=PATIENCE_SECONDS)
    assert result.returncode == 1 and b"takes one" in result.stderr
