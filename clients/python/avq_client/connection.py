"""How both clients reach a server: address, TLS, token, and what a failure means."""

import ipaddress
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import grpc

from avq_client.errors import ClientError

DEFAULT_SERVER = "localhost:50051"
DEFAULT_TIMEOUT_SECONDS = 120.0
MAX_REPLY_BYTES = 256 << 20  # An exported model is the largest reply.

_CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_REPLY_BYTES),
    # Notice a server that vanished without closing the connection.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
    # By default gRPC would wait up to two minutes before it tried a restarted server.
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    # Despite its name, this is how long one attempt to connect may take.
    ("grpc.min_reconnect_backoff_ms", 5_000),
)


@dataclass(frozen=True)
class Tls:
    """PEM files. With none, TLS trusts the public authorities."""

    ca: Path | str | None = None  # The authority that signed the server's certificate.
    cert: Path | str | None = None  # This client's certificate, for mutual TLS.
    key: Path | str | None = None  # Its private key.

    def credentials(self) -> grpc.ChannelCredentials:
        if (self.cert is None) != (self.key is None):
            raise ClientError("mutual TLS needs both a certificate and its key")
        # gRPC would report a wrong file only as a server that cannot be reached.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if self.ca:
            with _reading(f"the authority's certificate {self.ca}"):
                context.load_verify_locations(self.ca)
        if self.cert:
            with _reading(f"the certificate {self.cert} with the key {self.key}"):
                context.load_cert_chain(self.cert, self.key, password="")
        files = (self.ca, self.key, self.cert)
        return grpc.ssl_channel_credentials(*(Path(f).read_bytes() if f else None for f in files))


class Connection:
    """The checked settings of one client."""

    def __init__(self, server: str, tls: Tls | None, token: str | None, insecure: bool) -> None:
        local = _is_local(server)
        if token and not re.fullmatch(r"[!-~]+", token):
            raise ClientError("a token is printable ASCII with no spaces")
        if token and not (tls or local or insecure):
            raise ClientError(
                f"the token would travel to {server} in the clear; "
                "turn on TLS, or allow it with the option insecure"
            )
        self.server = server
        self.credentials = tls.credentials() if tls else None
        self.metadata = (("authorization", f"Bearer {token}"),) if token else ()
        # gRPC would send even localhost to the proxy that http_proxy names.
        self.options = (*_CHANNEL_OPTIONS, ("grpc.enable_http_proxy", int(not local)))

    def explain(self, error: grpc.RpcError) -> ClientError:
        """The server's own message or, if no server answered, what to check."""
        call = cast(grpc.Call, error)
        message = call.details() or call.code().name
        if message.startswith(("failed to connect", "errors resolving", "DNS resolution")):
            tls = "with" if self.credentials else "without"
            message = (
                f"cannot reach a server at {self.server} {tls} TLS; start avq-serve, "
                "wait until it says that it is serving, "
                f"or check the address and the TLS settings ({_cause(message)})"
            )
        return ClientError(message, call.code())


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except ssl.SSLError as error:
        raise ClientError(
            f"cannot use {what}; give matching, unencrypted PEM files ({error.reason or 'not PEM'})"
        ) from None
    except OSError as error:
        raise ClientError(f"cannot read {what}: {error.strerror}") from None


def _cause(details: str) -> str:
    """The last and most telling of the nested causes in a message of gRPC's."""
    return details.removesuffix(": OK").rpartition(": ")[2].strip(" .[]")


def _is_local(server: str) -> bool:
    host = server.rpartition(":")[0].strip("[]") or server
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or server.startswith("unix:")
