"""Who a caller is: bearer tokens and TLS certificates. Each caller owns its own profiles."""

import hashlib
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from avq.errors import OptionError
from avq.server.core.settings import Settings
from avq.server.errors import AuthenticationError

MIN_TOKEN_LENGTH = 16
_OWNER = re.compile(r"[\w.@-]{1,64}")
_TOKEN = re.compile(rf"[!-~]{{{MIN_TOKEN_LENGTH},}}")  # Metadata carries only printable ASCII.


@dataclass(frozen=True)
class Tokens:
    """The known tokens, by their hashes, so that the time a look-up takes gives nothing away."""

    owners: Mapping[bytes, str] = field(repr=False)

    @cached_property
    def many_owners(self) -> bool:
        return len(set(self.owners.values())) > 1

    def owner(self, authorization: str | None) -> str:
        """Whose token the value of an Authorization header holds."""
        scheme, _, token = (authorization or "").partition(" ")
        if scheme.lower() != "bearer":
            raise AuthenticationError(
                "this server needs a token: send the header `authorization: Bearer TOKEN`"
            )
        owner = self.owners.get(_digest(token.strip()))
        if owner is None:
            raise AuthenticationError("this server does not know that token; ask its operator")
        return owner


def read_tokens(path: Path) -> Tokens:
    """Read lines of `OWNER TOKEN`. No message quotes the file, for any of it may be a secret."""
    owners: dict[bytes, str] = {}
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    for number, line in enumerate(lines, start=1):
        match line.split():
            case []:
                continue
            case [first, *_] if first.startswith("#"):
                continue
            case [owner, token] if _OWNER.fullmatch(owner) and _TOKEN.fullmatch(token):
                if owners.setdefault(_digest(token), owner) != owner:
                    raise OptionError(f"{path}, line {number}: another owner has the same token")
            case _:
                raise OptionError(
                    f"{path}, line {number}: expected UTF-8 text with an owner's name, a space, "
                    f"and a token of at least {MIN_TOKEN_LENGTH} ASCII characters"
                )
    if not owners:
        raise OptionError(f"{path} holds no tokens: add a line of `OWNER TOKEN`")
    return Tokens(owners)


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()


@dataclass(frozen=True)
class Certificates:
    """The server's TLS files, in PEM."""

    chain: bytes
    key: bytes = field(repr=False)
    client_authority: bytes | None


def read_certificates(settings: Settings) -> Certificates | None:
    if settings.tls_cert is None or settings.tls_key is None:
        return None
    certificates = Certificates(
        settings.tls_cert.read_bytes(),
        settings.tls_key.read_bytes(),
        settings.tls_client_ca.read_bytes() if settings.tls_client_ca else None,
    )
    tls_context(settings)  # Of a bad file, gRPC would say only that it failed to bind.
    return certificates


def tls_context(settings: Settings) -> ssl.SSLContext:
    """The server's TLS, for the standard library's sockets."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        # The empty password keeps OpenSSL from prompting for one.
        context.load_cert_chain(str(settings.tls_cert), settings.tls_key, password="")
    except ssl.SSLError:
        raise OptionError(
            f"{settings.tls_cert} and {settings.tls_key} must be a PEM certificate and its own "
            "PEM key, without a passphrase"
        ) from None
    if settings.tls_client_ca:
        try:
            context.load_verify_locations(settings.tls_client_ca)
        except ssl.SSLError:
            raise OptionError(f"{settings.tls_client_ca} holds no PEM certificate") from None
        context.verify_mode = ssl.CERT_REQUIRED
    return context
