"""The web port: its routes, the headers of every response, and its listener."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from avq.server.api.gate import Failure, Gate, Method
from avq.server.core.access import tls_context
from avq.server.core.settings import Settings
from avq.server.errors import ForbiddenError
from avq.server.web import origins
from avq.server.web.exchanges import FileExchange, JsonExchange, SocketExchange, failure_response
from avq_client.example import example_path

_LAST_CALLS_SECONDS = 1.0
_BACKLOG = 4096  # After a restart, every caller comes back at once.
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; media-src blob:; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
    "Vary": "Origin",
}
_GUEST_HEADERS = {
    "Access-Control-Allow-Headers": "Authorization, Content-Type",
    "Access-Control-Expose-Headers": "X-Request-Id",
    "Access-Control-Max-Age": "600",
}


@asynccontextmanager
async def serve_web(gate: Gate, settings: Settings, port: int) -> AsyncIterator[None]:
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    runner = web.AppRunner(
        _application(gate, settings),
        access_log=None,  # The gate writes ours. aiohttp's would hold the query, and so words.
        auto_decompress=False,
        handler_cancellation=True,
        keepalive_timeout=settings.idle_seconds,
        shutdown_timeout=_LAST_CALLS_SECONDS,
    )
    await runner.setup()
    try:
        site = web.TCPSite(
            runner,
            settings.host.strip("[]"),
            port,
            ssl_context=tls_context(settings) if settings.tls_cert else None,
            backlog=_BACKLOG,
            reuse_port=settings.workers > 1,
        )
        await site.start()
        yield
    finally:
        await runner.cleanup()


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp answers malformed HTTP with status 400, and would also log it as an error."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))


def _application(gate: Gate, settings: Settings) -> web.Application:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            origins.check_host(request, settings)
            origins.check_origin(request, settings)
        except ForbiddenError as error:
            gate.admission.count_error(error)
            return failure_response(Failure.of(error), {})
        if request.method == "OPTIONS":  # A browser asks first, for a page of another origin.
            return web.Response(status=204)
        return await handler(request)

    async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)
        if origins.is_guest(origin := request.headers.get("Origin", ""), settings):
            response.headers.update(_GUEST_HEADERS | {"Access-Control-Allow-Origin": origin})

    app = web.Application(middlewares=[guard])
    app.on_response_prepare.append(add_headers)
    app.router.add_get("/v1/recognize", partial(_stream, gate))
    file_method = gate.methods["RecognizeFile"]
    app.router.add_post("/v1/recognize", partial(_call, gate, file_method, FileExchange))
    for name, method in gate.methods.items():
        if not method.streaming:
            app.router.add_post(f"/v1/{name}", partial(_call, gate, method, JsonExchange))
    for path, file in console_files().items():
        app.router.add_get(path, partial(_file, file))
    return app


async def _call(
    gate: Gate, method: Method, kind: type[JsonExchange], request: web.Request
) -> web.Response:
    exchange = kind(request, is_upload=method.is_upload)
    return exchange.response(await gate.serve(method, exchange))


async def _stream(gate: Gate, request: web.Request) -> web.StreamResponse:
    exchange = SocketExchange(request)
    outcome = await gate.serve(gate.methods["Recognize"], exchange)
    return await exchange.end(outcome if isinstance(outcome, Failure) else None)


async def _file(file: Path, _: web.Request) -> web.FileResponse:
    return web.FileResponse(file)


def console_files() -> dict[str, Path]:
    """The console, by address. It holds no secret, so it needs no token."""
    package = Path(__file__).parent
    in_wheel = package / "static"
    folder = in_wheel if in_wheel.exists() else package.parents[3] / "clients" / "web"
    files = {f"/{f.relative_to(folder).as_posix()}": f for f in folder.rglob("*") if f.is_file()}
    return files | {"/": folder / "index.html", "/example.wav": example_path()}
