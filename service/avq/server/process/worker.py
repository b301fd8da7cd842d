"""One process that serves: its listeners, their health, and the engine behind them."""

import asyncio
import gc
import logging
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from numba.core import event

from avq.errors import OptionError
from avq.server.api.gate import Gate
from avq.server.core.access import Certificates
from avq.server.core.admission import MAX_UPLOAD_BYTES
from avq.server.core.engine import Engine, warm_recognizer
from avq.server.core.metrics import Metrics
from avq.server.core.settings import Settings
from avq.server.grpc.calls import grpc_services
from avq.server.process.assets import Assets
from avq.server.process.network import binding, host_and_port

MAX_OTHER_CALLS = 2048  # Beyond --max-streams. It bounds health and reflection, which have no gate.
_LAST_CALLS_SECONDS = 2.0  # For calls that hold no session, such as a watch of health.

_GRPC_OPTIONS = {
    "grpc.max_receive_message_length": MAX_UPLOAD_BYTES,
    # A fixed window bounds what a flooding caller can leave in our memory.
    "grpc.http2.bdp_probe": 0,
    "grpc.http2.lookahead_bytes": 2**16,
    # The defaults cancel calls when a thousand arrive together, as they do after a restart.
    "grpc.server.max_pending_requests": 2**14,
    "grpc.server.max_pending_requests_hard_limit": 2**14,
    # Notice a peer that has vanished, and let clients ping to notice the same of us.
    "grpc.keepalive_time_ms": 60_000,
    "grpc.keepalive_timeout_ms": 20_000,
    "grpc.http2.ping_timeout_ms": 20_000,  # It overrides the last, and its default is a minute.
    "grpc.keepalive_permit_without_calls": 1,
    "grpc.http2.min_ping_interval_without_data_ms": 4_000,
    "grpc.enable_channelz": 0,
}

log = logging.getLogger(__name__)


class _CompileNotice(event.Listener):
    """Explains the silence of an install's first start."""

    given = False

    def on_start(self, _: event.Event) -> None:
        if not self.given:
            self.given = True
            log.info("compiling for this machine, which can take a minute; later starts are quick")

    def on_end(self, _: event.Event) -> None:
        pass


class Worker:
    """It loads its kernels when it is made, and listens inside `serving`."""

    def __init__(
        self,
        settings: Settings,
        certificates: Certificates | None,
        assets: Assets,
        metrics: Metrics,
    ) -> None:
        self._settings = settings
        self._certificates = certificates
        self._metrics = metrics
        with event.install_listener("numba:compile", _CompileNotice()):
            recognizer = warm_recognizer(assets.model, settings)
        self._engine = Engine(recognizer, assets.grammars, settings, metrics)
        self._engine.admission.tokens = assets.tokens
        self._gate = Gate(self._engine)

    async def use(self, assets: Assets) -> bool:
        """Serve new calls with these assets. Return False if the model had to be left out."""
        self._engine.admission.tokens = assets.tokens
        try:
            recognizer = await asyncio.to_thread(warm_recognizer, assets.model, self._settings)
            self._engine.use(recognizer, assets.grammars)
        except Exception:
            log.exception("the old model stays: the new one loads, but fails when it is run")
            return False
        return True

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """Serve, and at the end stop in good order."""
        settings = self._settings
        healthy = health.aio.HealthServicer()
        servers = [self._health_server(settings.port, self._certificates, healthy)]
        await self._add_services(servers[0], healthy)
        if settings.health_port:  # For Kubernetes, whose gRPC probes cannot speak TLS.
            servers.append(self._health_server(settings.health_port, None, healthy))

        async with AsyncExitStack() as stack:
            stack.callback(self._metrics.vacate)
            stack.callback(asyncio.create_task(self._engine.watch()).cancel)
            if settings.wyoming:
                from avq.server.wyoming.bridge import serve_wyoming  # An extra.

                await stack.enter_async_context(
                    serve_wyoming(settings.wyoming, self._engine, settings.wake_words)
                )
            if port := settings.http_port:
                from avq.server.web.app import serve_web  # Slow to import.

                with binding(settings.host, port, "--http-port"):
                    await stack.enter_async_context(serve_web(self._gate, settings, port))
            _settle_garbage_collector()
            self._metrics.row.pid = os.getpid()
            self._metrics.workers.set(1)
            for server in servers:
                await server.start()
            try:
                yield
            finally:
                await healthy.enter_graceful_shutdown()
                await self._engine.stop()
                await asyncio.gather(*(server.stop(_LAST_CALLS_SECONDS) for server in servers))

    def _health_server(
        self, port: int, tls: Certificates | None, healthy: "health.aio.HealthServicer"
    ) -> grpc.aio.Server:
        """A server on this port with, so far, only the health service."""
        options = {**_GRPC_OPTIONS, "grpc.so_reuseport": int(self._settings.workers > 1)}
        max_calls = self._settings.max_streams + MAX_OTHER_CALLS
        server = grpc.aio.server(options=list(options.items()), maximum_concurrent_rpcs=max_calls)
        health_pb2_grpc.add_HealthServicer_to_server(healthy, server)
        address = host_and_port(self._settings.host, port)
        try:
            if tls:
                credentials = grpc.ssl_server_credentials(
                    [(tls.key, tls.chain)],
                    root_certificates=tls.client_authority,
                    require_client_auth=tls.client_authority is not None,
                )
                server.add_secure_port(address, credentials)
            else:
                server.add_insecure_port(address)
        except RuntimeError:
            raise OptionError(f"cannot listen on {address}: is another server there?") from None
        return server

    async def _add_services(
        self, server: grpc.aio.Server, healthy: "health.aio.HealthServicer"
    ) -> None:
        names = [health.SERVICE_NAME, reflection.SERVICE_NAME]
        for name, service in grpc_services(self._gate).items():
            server.add_generic_rpc_handlers([service])
            names.append(name)
            await healthy.set(name, health_pb2.HealthCheckResponse.SERVING)
        reflection.enable_server_reflection(names, server)


def _settle_garbage_collector() -> None:
    """Keep its pauses short and rare: a full pass over numba's objects stalls every stream."""
    gc.freeze()
    gc.set_threshold(20_000)
