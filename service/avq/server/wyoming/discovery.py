"""Announces the Wyoming listener by multicast DNS, so that Home Assistant offers it."""

import ipaddress
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import ifaddr
from zeroconf.asyncio import AsyncServiceInfo, AsyncZeroconf

SERVICE_TYPE = "_wyoming._tcp.local."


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
    async with AsyncZeroconf(interfaces=addresses) as zeroconf:
        await zeroconf.async_register_service(info, allow_name_change=True)
        yield
