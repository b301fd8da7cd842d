"""Announces the Wyoming listener by multicast DNS, so that Home Assistant offers it."""

import ipaddress
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import ifaddr
from zeroconf import Error as ZeroconfError
from zeroconf.asyncio import AsyncServiceInfo, AsyncZeroconf

SERVICE_TYPE = "_wyoming._tcp.local."

log = logging.getLogger(__name__)


@asynccontextmanager
async def announced(host: str, port: int) -> AsyncIterator[None]:
    """Announce an IPv4 listener, on the interfaces that it listens on and no others."""
    addresses = [host]
    if ipaddress.ip_address(host).is_unspecified:
        own = [ip.ip for adapter in ifaddr.get_adapters() for ip in adapter.ips]
        found = [ipaddress.ip_address(ip) for ip in own if isinstance(ip, str)]
        addresses = [str(ip) for ip in found if not ip.is_loopback] or ["127.0.0.1"]
    name = f"avq-{socket.gethostname().partition('.')[0][:40]}-{port}"
    info = AsyncServiceInfo(
        SERVICE_TYPE,
        f"{name}.{SERVICE_TYPE}",
        port,
        server=f"{name}.local.",
        parsed_addresses=addresses,
    )
    async with AsyncExitStack() as stack:
        try:
            zeroconf = await stack.enter_async_context(AsyncZeroconf(interfaces=addresses))
            await zeroconf.async_register_service(info, allow_name_change=True)
        except (OSError, ZeroconfError) as error:  # The listener is of use without it.
            log.warning(
                "cannot announce the server, so add it to Home Assistant by hand: %r", error
            )
        yield
