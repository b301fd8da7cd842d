"""What the operator chose. Quick to import, since `avq-serve --help` shows the defaults."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

from avq.errors import OptionError

MAX_WORKERS = 256
_HOST = r"[A-Za-z0-9_.-]+"
_ORIGIN = rf"[a-z][a-z0-9+.-]*://({_HOST}|\[[0-9a-f:]+\])(:\d+)?"


@dataclass(frozen=True)
class Settings:
    """The options of `avq-serve`, by the same names."""

    model: Path | None = None
    grammar: tuple[Path, ...] = ()
    host: str = "127.0.0.1"
    port: int = 50051
    http_port: int | None = None
    allow_origin: tuple[str, ...] = ()
    allow_host: tuple[str, ...] = ()
    metrics_host: str | None = None  # The same as `host`.
    metrics_port: int = 9464
    health_port: int | None = None
    workers: int = 1
    max_streams: int = 2000  # For each worker.
    idle_seconds: float = 300.0
    profiles: str | None = None
    wyoming: str | None = None
    wake_words: tuple[str, ...] = ()
    no_second_look: bool = False
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None
    tokens: Path | None = None
    insecure: bool = False
    access_log: bool = False
    log_format: str = "text"
    log_level: str = "info"

    def __post_init__(self) -> None:
        ports = [*filter(None, (self.port, self.http_port, self.metrics_port, self.health_port))]
        for port in ports:
            if not 0 < port <= 65535:
                raise OptionError(f"a port is a number from 0 to 65535, not {port}")
            if ports.count(port) > 1:
                raise OptionError(f"two listeners cannot share port {port}: give each its own")
        if not 1 <= self.workers <= MAX_WORKERS:
            raise OptionError(f"--workers must be from 1 to {MAX_WORKERS}, not {self.workers}")
        if self.workers > 1 and sys.platform != "linux":
            raise OptionError(
                "only Linux spreads a port's connections over workers, so here one would get every"
                " call: use --workers 1, and run several servers behind a balancer"
            )
        self._check_web()
        if self.wake_words and not self.wyoming:
            raise OptionError("--wake-words is for Home Assistant, so it needs --wyoming")
        if len({path.stem for path in self.grammar}) < len(self.grammar):
            raise OptionError(
                "a grammar goes by its file's name, and two have the same: rename one"
            )
        if self.max_streams < 1:
            raise OptionError(f"--max-streams must be 1 or more, not {self.max_streams}")
        if not 0 < self.idle_seconds < float("inf"):
            raise OptionError(f"--idle-seconds must be a number above 0, not {self.idle_seconds}")
        if (self.tls_cert is None) != (self.tls_key is None):
            raise OptionError("TLS needs both --tls-cert and --tls-key")
        if self.tls_client_ca and not self.tls_cert:
            raise OptionError("--tls-client-ca also needs --tls-cert and --tls-key")

    def _check_web(self) -> None:
        if (self.allow_origin or self.allow_host) and self.http_port is None:
            raise OptionError("--allow-origin and --allow-host need --http-port")
        for origin in self.allow_origin:
            if not re.fullmatch(_ORIGIN, origin):
                raise OptionError(
                    f"--allow-origin takes one site, such as https://example.com, not {origin!r}"
                )
        for host in self.allow_host:
            if not re.fullmatch(_HOST, host):
                raise OptionError(
                    f"--allow-host takes one name, such as avq.example.com, not {host!r}"
                )

    @property
    def secured(self) -> bool:
        """Whether calls are both encrypted and authenticated."""
        return bool(self.tls_cert and (self.tokens or self.tls_client_ca))
