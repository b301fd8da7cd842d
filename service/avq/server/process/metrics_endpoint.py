"""The HTTP endpoint that Prometheus scrapes."""

import logging
import socket
import socketserver
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any

from prometheus_client import CollectorRegistry, MetricsHandler
from prometheus_client.registry import Collector

from avq.server.core.access import Tokens, tls_context
from avq.server.core.settings import Settings
from avq.server.errors import AuthenticationError
from avq.server.process import network

MAX_SCRAPERS = 32  # Connections at once. Each takes a thread.
SCRAPE_SECONDS = 10

log = logging.getLogger(__name__)


@contextmanager
def serve_metrics(
    settings: Settings, collector: Collector, tokens: Callable[[], Tokens | None]
) -> Iterator[str]:
    """Serve in a thread, and yield the URL. `tokens` gives the ones that are valid now.

    Beyond loopback, and short of `--insecure`, a scraper must show what a gRPC caller must.
    """
    host = settings.metrics_host or settings.host
    guarded = not (settings.insecure or network.is_loopback(host))
    family, address = network.resolve(host, settings.metrics_port)[0]
    tls = tls_context(settings) if guarded else None
    with network.binding(host, settings.metrics_port, "--metrics-port"):
        server = _Server(family, address, collector, tls, tokens if guarded else lambda: None)
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            place = network.host_and_port(host, server.server_address[1])
            yield f"{'https' if guarded else 'http'}://{place}/metrics"
        finally:
            server.shutdown()


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True

    def __init__(
        self,
        family: socket.AddressFamily,
        address: Any,
        collector: Collector,
        tls: ssl.SSLContext | None,
        tokens: Callable[[], Tokens | None],
    ) -> None:
        self.address_family = family
        self.tokens = tokens
        self._places = threading.Semaphore(MAX_SCRAPERS)
        registry = CollectorRegistry(auto_describe=True)
        registry.register(collector)
        super().__init__(address, _Handler.factory(registry))
        if tls:
            # A handshake made while accepting would let one slow peer hold up the others.
            self.socket = tls.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._places.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            super().finish_request(request, client_address)
        finally:
            self._places.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("a scrape failed", exc_info=True)


class _Handler(MetricsHandler):
    server: _Server
    timeout = SCRAPE_SECONDS

    def do_GET(self) -> None:
        try:
            if tokens := self.server.tokens():
                tokens.owner(self.headers["Authorization"])
        except AuthenticationError:
            self.send_response(HTTPStatus.UNAUTHORIZED)
            self.send_header("WWW-Authenticate", "Bearer")
            self.end_headers()
        else:
            super().do_GET()
