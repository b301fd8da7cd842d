"""One call, whichever protocol brings it."""

import secrets
from dataclasses import dataclass, field

from avq.arrays import Seconds
from avq.server.core.metrics import Usage


@dataclass
class Call:
    method: str
    usage: Usage  # The owner's metrics.
    owner: str = ""  # Whose profiles the caller reaches.
    has_quota: bool = False  # Whether other owners share the server.
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    audio_seconds: Seconds = 0.0
