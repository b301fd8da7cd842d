"""What a store of profiles does. It sees a profile as bytes with a label, and nothing more."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from avq.errors import LimitError

MAX_PROFILES = 10_000  # For each owner.


class Record(NamedTuple):
    """One version of a profile."""

    label: str  # When it was written. No two versions have the same.
    data: bytes


class Store(ABC):
    """Profiles by owner and name. It connects on first use, and any thread may use it."""

    def __init__(self, address: str) -> None:
        self._address = address

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process makes connections of its own."""
        return type(self), (self._address,)

    @abstractmethod
    def read(self, owner: str, name: str) -> Record | None: ...

    @abstractmethod
    def names(self, owner: str) -> list[str]: ...

    @abstractmethod
    def swap(self, owner: str, name: str, expected: str | None, record: Record) -> bool:
        """Write the whole record if the stored label is still `expected`. Say whether it was.

        None expects no profile of that name.
        """

    @abstractmethod
    def delete(self, owner: str, name: str) -> bool:
        """Remove a profile. Say whether there was one."""

    @abstractmethod
    def scrub(self) -> None:
        """Leave no trace on disk of what has been overwritten or removed."""

    @abstractmethod
    def close(self) -> None: ...


def too_many_profiles() -> LimitError:
    return LimitError(f"an owner may have at most {MAX_PROFILES} profiles: delete some")
