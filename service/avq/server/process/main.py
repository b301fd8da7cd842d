"""The life of a server: check the settings, serve, reload on SIGHUP, and stop on SIGTERM."""

import asyncio
import contextlib
import logging
import resource
import signal
import socket
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from typing import Protocol

from avq.model.whisper_file import MISSING, is_missing
from avq.server.core.access import read_certificates
from avq.server.core.metrics import Metrics, Row, Totals, shared_row
from avq.server.core.settings import Settings
from avq.server.process import event_loop, network
from avq.server.process.assets import Assets, read_assets, reread_assets
from avq.server.process.logs import configure_logging
from avq.server.process.metrics_endpoint import serve_metrics

log = logging.getLogger(__name__)


class _Serves(Protocol):
    """A worker in this process, or a supervisor of several."""

    def serving(self) -> AbstractAsyncContextManager[None]: ...

    async def use(self, assets: Assets) -> bool: ...


def serve(settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT."""
    configure_logging(settings)
    network.check_exposure(settings)
    _allow_many_connections()
    event_loop.run(_Server(network.with_free_ports(settings)).run())


class _Server:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._certificates = read_certificates(settings)
        self._assets = read_assets(settings)
        self._metrics = Metrics(Row())
        self._workers = {
            str(number): Metrics(shared_row())
            for number in range(settings.workers if settings.workers > 1 else 0)
        }

    async def run(self) -> None:
        settings = self._settings
        stop = event_loop.on_signals(signal.SIGTERM, signal.SIGINT)
        reload = event_loop.on_signals(signal.SIGHUP)
        totals = Totals({"supervisor" if self._workers else "0": self._metrics, **self._workers})
        with serve_metrics(settings, totals, lambda: self._assets.tokens) as metrics_url:
            server = self._make_server()
            async with server.serving(), _discoverable(settings):
                self._announce(metrics_url)
                await event_loop.run_until(stop, self._reload_when_asked(reload, server))
                log.info("stopping")
        log.info("stopped")

    def _make_server(self) -> _Serves:
        # Each imports only what it needs: a supervisor has no use for gRPC or the kernels.
        arguments = (self._settings, self._certificates, self._assets, self._metrics)
        if self._workers:
            from avq.server.process.supervisor import Supervisor

            return Supervisor(*arguments, list(self._workers.values()))
        from avq.server.process.worker import Worker

        return Worker(*arguments)

    def _announce(self, metrics_url: str) -> None:
        settings, model = self._settings, self._assets.model
        address = network.host_and_port(settings.host, settings.port)
        console_url = network.console_url(settings)
        log.info(
            "serving %d words on %s, with metrics at %s",
            len(model.vocabulary),
            address,
            metrics_url,
            extra={
                "address": address,
                "metrics_url": metrics_url,
                "console_url": console_url,
                "health_port": settings.health_port,
                "model": model.identity,
            },
        )
        if console_url:
            log.info("open the console at %s", console_url)
        if not settings.no_second_look and is_missing(model):
            log.warning(MISSING)
        if not settings.secured and not network.is_loopback(settings.host):
            log.warning("--insecure: listening beyond loopback without TLS and authentication")

    async def _reload_when_asked(self, asked: asyncio.Event, server: _Serves) -> None:
        while await asked.wait():
            asked.clear()
            assets, complete = await asyncio.to_thread(reread_assets, self._settings, self._assets)
            if not await server.use(assets):
                assets, complete = replace(self._assets, tokens=assets.tokens), False
                await server.use(assets)
            self._assets = assets
            self._metrics.reloads.add("ok" if complete else "failed")
            identity = assets.model.identity
            if complete:
                log.info("serving model %s", identity, extra={"model": identity})
            else:
                log.warning(
                    "the reload failed in part; serving model %s",
                    identity,
                    extra={"model": identity},
                )


def _discoverable(settings: Settings) -> AbstractAsyncContextManager[None]:
    """Announce a Wyoming listener that other machines can reach: once, whatever the workers."""
    wyoming = network.wyoming_address(settings)
    if wyoming and not network.is_loopback(wyoming[0]):
        family, address = network.resolve(*wyoming)[0]
        if family == socket.AF_INET:
            from avq.server.wyoming.discovery import announced  # An extra.

            return announced(*address)
    return contextlib.nullcontext()


def _allow_many_connections() -> None:
    """The usual soft limit of 1,024 open files is below the limit on streams."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):  # macOS reports a hard limit that it will not grant.
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
