"""Profiles in an SQLite file, which the workers of one machine share."""

import logging
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from avq.model.editing import sole_writer
from avq.server.errors import UnavailableError
from avq.server.profiles.store import MAX_PROFILES, Record, Store, too_many_profiles

_BUSY_SECONDS = 5.0
_KEY = "owner = ? AND name = ?"

log = logging.getLogger(__name__)


class SqliteStore(Store):
    """Its address is a path, or empty for the file in the user's state folder."""

    def __init__(self, address: str) -> None:
        super().__init__(address)
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    def read(self, owner: str, name: str) -> Record | None:
        with self._transaction() as database:
            query = f"SELECT label, data FROM profiles WHERE {_KEY}"
            row = database.execute(query, (owner, name)).fetchone()
        return Record(*row) if row else None

    def names(self, owner: str) -> list[str]:
        with self._transaction() as database:
            rows = database.execute("SELECT name FROM profiles WHERE owner = ?", (owner,))
            return [name for (name,) in rows]

    def swap(self, owner: str, name: str, expected: str | None, record: Record) -> bool:
        with self._transaction() as database:
            if expected is not None:
                update = f"UPDATE profiles SET label = ?, data = ? WHERE {_KEY} AND label = ?"
                return database.execute(update, (*record, owner, name, expected)).rowcount == 1
            insert = "INSERT OR IGNORE INTO profiles VALUES (?, ?, ?, ?)"
            if not database.execute(insert, (owner, name, *record)).rowcount:
                return False
            count = "SELECT count(*) FROM profiles WHERE owner = ?"
            if database.execute(count, (owner,)).fetchone()[0] > MAX_PROFILES:
                raise too_many_profiles()
            return True

    def delete(self, owner: str, name: str) -> bool:
        with self._transaction() as database:
            deletion = f"DELETE FROM profiles WHERE {_KEY}"
            return database.execute(deletion, (owner, name)).rowcount == 1

    def scrub(self) -> None:
        """Move the write-ahead log, which holds earlier versions, into the file, and empty it."""
        with self._transaction() as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        """Leave all profiles in the file itself, so that a copy of it is complete."""
        if self._connection:
            with suppress(UnavailableError):  # It was logged, and the log on disk loses nothing.
                self.scrub()
        with self._lock:
            if self._connection:
                self._connection.close()
                self._connection = None

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                self._connection = self._connection or self._connect()
                with self._connection:
                    yield self._connection
        except (sqlite3.Error, OSError, RuntimeError) as error:  # The last: no home folder.
            log.error("cannot use the profiles in %s: %s", self._address or "$HOME", error)
            raise UnavailableError(
                "the server cannot use its file of profiles: its log says why,"
                " and --profiles names another"
            ) from error

    def _connect(self) -> sqlite3.Connection:
        path = Path(self._address).expanduser().absolute() if self._address else _default_path()
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)  # A profile describes a person's voice.
        connection = sqlite3.connect(path, _BUSY_SECONDS, check_same_thread=False)
        try:
            # With a write-ahead log, a kill or a power cut leaves each profile at a whole version.
            # SQLite does not wait its turn to start that log, so workers queue for the folder.
            with sole_writer(path):
                connection.executescript(
                    "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                    "PRAGMA secure_delete = ON;"
                    "CREATE TABLE IF NOT EXISTS profiles"
                    " (owner TEXT, name TEXT, label TEXT, data BLOB, PRIMARY KEY (owner, name));"
                )
        except (sqlite3.Error, OSError):
            connection.close()
            raise
        return connection


def _default_path() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(state, "avq", "profiles.db")
