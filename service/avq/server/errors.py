"""Failures that only a server has, and the gRPC status that reports each kind of error."""

from avq.errors import AvqError, LimitError, ModelError


class AuthenticationError(AvqError):
    """A call with no token, or with one that the server does not know."""


class ForbiddenError(AvqError):
    """A request from another site's page, or under a host name that is not the server's."""


class NotFoundError(AvqError):
    """A profile, or a word of one, that does not exist."""


class IdleError(AvqError):
    """A caller that sent nothing, or read nothing, for too long."""


class UnavailableError(AvqError):
    """The server is stopping or cannot reach its profiles. Another attempt may work."""


_STATUSES: dict[type[Exception], str] = {  # The first that fits wins.
    AuthenticationError: "UNAUTHENTICATED",
    ForbiddenError: "PERMISSION_DENIED",
    NotFoundError: "NOT_FOUND",
    IdleError: "DEADLINE_EXCEEDED",
    UnavailableError: "UNAVAILABLE",
    LimitError: "RESOURCE_EXHAUSTED",
    ModelError: "FAILED_PRECONDITION",
    AvqError: "INVALID_ARGUMENT",
    Exception: "INTERNAL",
}
STATUS_NAMES = tuple(_STATUSES.values())


def status_name(error: Exception) -> str:
    return next(name for kind, name in _STATUSES.items() if isinstance(error, kind))
