"""Profiles in Redis, which replicas share.

An owner has one hash, with two fields for each profile. A single key suits a Redis Cluster, and
eviction cannot take half of a profile.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import redis

from avq.errors import OptionError
from avq.server.errors import UnavailableError
from avq.server.profiles.store import MAX_PROFILES, Record, Store, too_many_profiles

_TIMEOUTS: dict[str, Any] = {"socket_timeout": 3.0, "socket_connect_timeout": 3.0}
_LABEL, _DATA = "label:", "data:"
_FULL = -1
# Redis runs a script as one step. An empty ARGV[2] expects no profile.
_SWAP = f"""
local label = redis.call("HGET", KEYS[1], "{_LABEL}" .. ARGV[1])
if (label or "") ~= ARGV[2] then return 0 end
if not label and redis.call("HLEN", KEYS[1]) >= 2 * tonumber(ARGV[5]) then return {_FULL} end
redis.call("HSET", KEYS[1], "{_LABEL}" .. ARGV[1], ARGV[3], "{_DATA}" .. ARGV[1], ARGV[4])
return 1
"""
# Release 0.1.0 kept labels and data in two hashes. A profile that lost its label gets a blank one.
_MOVE_OLD_KEYS = f"""
for _, key in ipairs({{KEYS[2], KEYS[3]}}) do
    for _, name in ipairs(redis.call("HKEYS", key)) do
        local label, data = redis.call("HGET", KEYS[2], name), redis.call("HGET", KEYS[3], name)
        redis.call("HSETNX", KEYS[1], "{_LABEL}" .. name, label or "{{}}")
        redis.call("HSETNX", KEYS[1], "{_DATA}" .. name, data or "")
    end
end
redis.call("DEL", KEYS[2], KEYS[3])
"""

log = logging.getLogger(__name__)


class RedisStore(Store):
    """Its address is a URL as redis-py reads them, of a lone server or of any node of a cluster."""

    def __init__(self, address: str) -> None:
        super().__init__(address)
        self._moved: set[str] = set()  # The owners that are known to have no old keys.
        try:
            self._node = redis.Redis.from_url(address, **_TIMEOUTS)
        except ValueError:  # Its message may quote a piece of the password.
            raise OptionError(
                "the Redis URL should look like redis://[:PASSWORD@]HOST:PORT[/DB]"
            ) from None

    def read(self, owner: str, name: str) -> Record | None:
        with self._hash(owner) as (client, key):
            label, data = client.hmget(key, [_LABEL + name, _DATA + name])
        return None if label is None else Record(label.decode(errors="replace"), data or b"")

    def names(self, owner: str) -> list[str]:
        with self._hash(owner) as (client, key):
            fields = [field.decode(errors="replace") for field in client.hkeys(key)]
        return [field.removeprefix(_LABEL) for field in fields if field.startswith(_LABEL)]

    def swap(self, owner: str, name: str, expected: str | None, record: Record) -> bool:
        with self._hash(owner) as (client, key):
            result = client.eval(_SWAP, 1, key, name, expected or "", *record, MAX_PROFILES)
        if result == _FULL:
            raise too_many_profiles()
        return bool(result)

    def delete(self, owner: str, name: str) -> bool:
        with self._hash(owner) as (client, key):
            return bool(client.hdel(key, _LABEL + name, _DATA + name))

    def scrub(self) -> None:
        """Redis rewrites its own files, as its operator has set it to."""

    def close(self) -> None:
        vars(self).pop("_client", self._node).close()
        self._node.close()

    @cached_property
    def _client(self) -> Any:
        try:
            self._node.execute_command("CLUSTER", "MYID")  # type: ignore[no-untyped-call]
        except redis.ResponseError:
            return self._node
        return redis.RedisCluster.from_url(self._address, **_TIMEOUTS)

    @contextmanager
    def _hash(self, owner: str) -> Iterator[tuple[Any, str]]:
        # The kind comes first, so that no owner's name can spell another's key.
        keys = [f"avq:{kind}:{owner}" for kind in ("profiles", "profile-labels", "profile-data")]
        try:
            if self._client is self._node and owner not in self._moved:
                self._node.eval(_MOVE_OLD_KEYS, len(keys), *keys)
                self._moved.add(owner)
            yield self._client, keys[0]
        except (redis.RedisError, redis.exceptions.RedisClusterException) as error:
            log.error("cannot use the profiles in Redis: %s", type(error).__name__)
            raise UnavailableError(
                "the server cannot reach its profiles in Redis: try again"
            ) from None
