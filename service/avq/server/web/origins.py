"""Keeps other sites' pages out.

A browser lets any page send requests to this port, and says whose page it is in `Origin`. A site
can also point its own name at this machine (DNS rebinding), and then only `Host` gives it away.
"""

import ipaddress
from urllib.parse import urlsplit

from aiohttp import web

from avq.server.core.settings import Settings
from avq.server.errors import ForbiddenError


def check_host(request: web.Request, settings: Settings) -> None:
    names = {name.lower() for name in ("localhost", settings.host, *settings.allow_host)}
    try:
        host = urlsplit(f"//{request.headers.get('Host', '')}").hostname or ""
        if host not in names:
            ipaddress.ip_address(host)  # Nobody can rebind an address.
    except ValueError:
        raise ForbiddenError(
            "the server does not answer to that host name: its operator can add --allow-host"
        ) from None


def check_origin(request: web.Request, settings: Settings) -> None:
    host = request.host.lower()
    # A plain port may stand behind a proxy that does TLS for it.
    own = [f"https://{host}"] + ([] if request.secure else [f"http://{host}"])
    origin = request.headers.get("Origin")
    if origin is not None and origin.lower() not in own and not is_guest(origin, settings):
        raise ForbiddenError(
            "pages of that origin may not use this server: its operator can add --allow-origin"
        )


def is_guest(origin: str, settings: Settings) -> bool:
    """Whether the operator has allowed this origin."""
    return origin.lower() in map(str.lower, settings.allow_origin)
