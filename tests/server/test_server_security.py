"""TLS, tokens, and the rule for listening beyond loopback."""

import dataclasses
import signal
import ssl
import urllib.error
import urllib.request
from pathlib import Path

import grpc
import pytest
from grpc_calls import SERVING, Code, config, connect, fails, get_model, health, recognize

from avq.errors import OptionError
from avq.server.core.access import read_certificates, read_tokens
from avq.server.core.metrics import Metrics, Row, Totals
from avq.server.core.settings import Settings
from avq.server.process import network
from avq.server.process.metrics_endpoint import serve_metrics
from credentials import TOKENS, make_credentials
from servers import running_server

ANN, BOB = TOKENS.values()
TLS = {"tls_cert": Path("cert"), "tls_key": Path("key")}


def bearer(token):
    return [("authorization", f"Bearer {token}")]


@pytest.fixture
def pki(tmp_path):
    return make_credentials(tmp_path)


def trusting(pki, client=None):
    """Credentials that trust `pki`, and show the client certificate of `client`."""
    pair = (client.client_key.read_bytes(), client.client_cert.read_bytes()) if client else ()
    return grpc.ssl_channel_credentials(pki.ca.read_bytes(), *pair)


@pytest.mark.parametrize(
    "settings",
    [
        {"host": "0.0.0.0"},
        {"host": "::"},
        {"host": "0"},
        {"metrics_host": "0.0.0.0"},
        {"host": "0.0.0.0", **TLS},
        {"host": "0.0.0.0", "tokens": Path("tokens")},
        {"wyoming": "tcp://0.0.0.0:10300", "tokens": Path("tokens"), **TLS},
    ],
)
def test_beyond_loopback_is_refused_unless_insecure(settings):
    with pytest.raises(OptionError, match="--insecure"):
        network.check_exposure(Settings(**settings))
    network.check_exposure(Settings(**settings, insecure=True))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"host": "localhost", "metrics_host": "[::1]", "wyoming": "tcp://127.0.0.2:10300"},
        {"host": "0.0.0.0", "tokens": Path("tokens"), **TLS},
        {"host": "0.0.0.0", "tls_client_ca": Path("ca"), **TLS},
    ],
)
def test_loopback_or_secured_is_allowed(settings):
    network.check_exposure(Settings(**settings))


def test_tls_and_tokens(pki):
    tokens = pki.tokens
    tokens.write_text(f"\ufeff# Callers\r\nann {ANN}\r\n\r\nbob\t{BOB}", encoding="utf-8")
    options = [*pki.server_arguments, "--log-level=debug", "--health-port=0"]
    with running_server(*options) as server, connect(server, trusting(pki)) as channel:
        assert health(channel) == SERVING
        assert recognize(channel, config(), metadata=bearer(ANN)) == []
        assert get_model(channel, bearer(BOB)).vocabulary
        for metadata in (None, bearer(""), bearer(ANN[:-1]), [("authorization", ANN)]):
            with fails(Code.UNAUTHENTICATED, "token"):
                recognize(channel, config(), metadata=metadata)
            with fails(Code.UNAUTHENTICATED, "token"):
                get_model(channel, metadata)

        with connect(server.records()[0]["health_port"]) as plain:
            assert health(plain) == SERVING
            with fails(Code.UNIMPLEMENTED):
                get_model(plain, bearer(ANN))
        with connect(server) as plain, fails(Code.UNAVAILABLE):
            get_model(plain, bearer(ANN))

        for text, result in ((f"ann {ANN}", "ok"), (BOB, "failed")):
            tokens.write_text(text)
            server.process.send_signal(signal.SIGHUP)
            server.wait_for_metric("avq_model_reloads_total", 1, result=result)
            assert get_model(channel, bearer(ANN)).vocabulary
            with fails(Code.UNAUTHENTICATED):
                get_model(channel, bearer(BOB))
        assert "0123456789" not in server.log()


def test_mutual_tls(pki, tmp_path_factory):
    options = ["--tls-cert", pki.cert, "--tls-key", pki.key, "--tls-client-ca", pki.ca]
    with running_server(*options) as server:
        with connect(server, trusting(pki, pki)) as channel:
            recognize(channel, config(adapt=True, profile="hall"))
            assert get_model(channel, profile="hall").vocabulary
        # The same authority issued the server's certificate, so it serves as another caller's.
        other = dataclasses.replace(pki, client_cert=pki.cert, client_key=pki.key)
        with connect(server, trusting(pki, other)) as channel, fails(Code.NOT_FOUND):
            get_model(channel, profile="hall")
        for stranger in (None, make_credentials(tmp_path_factory.mktemp("stranger"))):
            with connect(server, trusting(pki, stranger)) as channel, fails(Code.UNAVAILABLE):
                get_model(channel)


def test_metrics_beyond_loopback_need_what_calls_need(pki, monkeypatch):
    monkeypatch.setattr(network, "is_loopback", lambda host: False)  # Tests stay on loopback.
    tokens = read_tokens(pki.tokens)
    settings = Settings(metrics_port=0, tls_cert=pki.cert, tls_key=pki.key, tls_client_ca=pki.ca)
    tls = ssl.create_default_context(cafile=pki.ca)

    def scrape(url, token):
        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
        request = urllib.request.Request(url, headers=dict(bearer(token)))
        with urllib.request.build_opener(*handlers).open(request) as response:
            return response.read()

    with serve_metrics(settings, Totals({"0": Metrics(Row())}), lambda: tokens) as url:
        for place in (url, url.replace("https", "http")):
            with pytest.raises(OSError):
                scrape(place, ANN)
        tls.load_cert_chain(pki.client_cert, pki.client_key)
        with pytest.raises(urllib.error.HTTPError, match="401"):
            scrape(url, ANN[:-1])
        assert b"avq_words_total" in scrape(url, ANN)


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("", "no tokens"),
        (ANN, "line 1"),
        ("ann short", "16"),
        (f"ann {ANN} extra", "line 1"),
        (f"ann {ANN}\nbob {ANN}", "line 2: another owner"),
    ],
)
def test_a_bad_token_file_is_named_and_never_quoted(tmp_path, text, phrase):
    (tmp_path / "tokens").write_text(text)
    with pytest.raises(OptionError, match=phrase) as caught:
        read_tokens(tmp_path / "tokens")
    assert ANN not in str(caught.value)


def test_bad_certificates_are_named(pki):
    with pytest.raises(OptionError, match="its own PEM key"):
        read_certificates(Settings(tls_cert=pki.ca, tls_key=pki.key))
    with pytest.raises(OptionError, match="no PEM certificate"):
        read_certificates(Settings(tls_cert=pki.cert, tls_key=pki.key, tls_client_ca=pki.key))
