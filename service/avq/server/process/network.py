"""Where the server may listen, and whether a port is free."""

import dataclasses
import errno
import ipaddress
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from avq.errors import OptionError
from avq.server.core.settings import Settings


def check_exposure(settings: Settings) -> None:
    """Refuse to offer other machines anything unprotected, unless the operator said to."""
    if settings.insecure:
        return
    for host in (settings.host, settings.metrics_host or settings.host):
        if not settings.secured and not is_loopback(host):
            raise OptionError(
                f"listening on {host}, beyond loopback, needs TLS (--tls-cert, --tls-key) and "
                "authentication (--tokens or --tls-client-ca); on a network that you trust, "
                "say --insecure"
            )
    wyoming = wyoming_address(settings)
    if wyoming and not is_loopback(wyoming[0]):
        raise OptionError(
            f"Wyoming has no authentication, so listening on {wyoming[0]}, beyond loopback, "
            "needs --insecure"
        )


def wyoming_address(settings: Settings) -> tuple[str, int] | None:
    """The Wyoming listener's host and port, if it has them."""
    if settings.wyoming is None:
        return None
    try:
        uri = urlsplit(settings.wyoming)
        if uri.scheme == "tcp" and uri.hostname and uri.port:
            return uri.hostname, uri.port
    except ValueError as error:
        raise OptionError(f"--wyoming {settings.wyoming}: {error}") from None
    if uri.scheme == "unix" and settings.workers == 1:
        return None
    raise OptionError("--wyoming takes tcp://HOST:PORT or, with one worker, unix://PATH")


def is_loopback(host: str) -> bool:
    return all(ipaddress.ip_address(address[0]).is_loopback for _, address in resolve(host, 0))


def resolve(host: str, port: int) -> list[tuple[socket.AddressFamily, Any]]:
    """Each socket address of a host, IPv4 first."""
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    except (socket.gaierror, UnicodeError):
        raise OptionError(f"cannot listen on {host!r}: it is no address or known name") from None
    return sorted({(family, address) for family, _, _, _, address in found})


def host_and_port(host: str, port: int) -> str:
    return f"[{host.strip('[]')}]:{port}" if ":" in host else f"{host}:{port}"


def with_free_ports(settings: Settings) -> Settings:
    """Check that nothing listens on the workers' ports, and choose a free one for each that is 0.

    Workers bind with SO_REUSEPORT, so without this check two servers would silently share a port.
    """
    if wyoming := wyoming_address(settings):
        _free_port(*wyoming, "--wyoming")
    port, health_port = _free_port(settings.host, settings.port, "--port"), settings.health_port
    if health_port is not None:
        health_port = _free_port(settings.host, health_port, "--health-port")
    if (http_port := settings.http_port) is not None:
        http_port = _free_port(settings.host, http_port, "--http-port")
    return dataclasses.replace(settings, port=port, health_port=health_port, http_port=http_port)


def console_url(settings: Settings) -> str | None:
    if settings.http_port is None:
        return None
    host = "localhost" if settings.host.strip("[]") in ("0.0.0.0", "::") else settings.host
    scheme = "https" if settings.tls_cert else "http"
    return f"{scheme}://{host_and_port(host, settings.http_port)}/"


def _free_port(host: str, port: int, option: str) -> int:
    for index, (family, address) in enumerate(resolve(host, port)):
        with binding(host, port, option):
            try:
                probe = socket.create_server((address[0], port), family=family)
            except OSError as error:
                if index and error.errno in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
                    continue  # "localhost" also names ::1 on machines that have no IPv6.
                raise
        with probe:
            port = probe.getsockname()[1]
    return port


@contextmanager
def binding(host: str, port: int, option: str) -> Iterator[None]:
    """Turn a failure to bind into a message that names the option to change."""
    try:
        yield
    except OSError as error:
        address = host_and_port(host, port)
        if error.errno == errno.EADDRINUSE:
            raise OptionError(
                f"{address} is already in use: stop the other server, or choose another {option}"
            ) from None
        raise OptionError(f"cannot listen on {address}: {os.strerror(error.errno or 0)}") from None
