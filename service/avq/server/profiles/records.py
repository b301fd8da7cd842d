"""Profiles in a store: their names and labels, and a change that loses no other writer's."""

import contextlib
import json
import random
import secrets
import time
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from avq.adaptation.migration import check_encoder, migrated
from avq.adaptation.profile import Profile
from avq.adaptation.profile_file import profile_bytes, read_profile
from avq.errors import LimitError, ModelError, OptionError
from avq.model.model import Model
from avq.model.words import composed_name
from avq.server.errors import NotFoundError, UnavailableError
from avq.server.profiles.store import Record, Store

_ATTEMPTS = 30
_BACKOFF_SECONDS = 0.01


class Summary(NamedTuple):
    name: str
    words: tuple[str, ...]  # Its own.
    utterances: int
    updated_at: float
    problem: str  # Why the served model cannot use it. Empty if it can.


def profile_name(text: str) -> str:
    """Return a profile's name as stores keep it: as typed, in Unicode NFC."""
    name = composed_name(text, "a profile")
    if not name.strip() or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise OptionError("a profile needs a name that is not blank and has no control character")
    return name


def not_found(name: str) -> NotFoundError:
    return NotFoundError(
        f"there is no profile {name!r}: adapting to it, or enrolling a word in it, starts one"
    )


def new_generation(model: Model) -> Profile:
    """Return a blank profile, to which open streams can add only what they hear from now on."""
    return replace(Profile.blank(model), generation=time.time_ns())


def change(
    store: Store,
    model: Model,
    owner: str,
    name: str,
    edit: Callable[[Profile], Profile],
    *,
    create: bool = False,
) -> Profile:
    """Store `edit` of a profile, and return it. Nothing is written if `edit` changes nothing.

    No lock is held while `edit` works. If another writer got there first, it runs again on
    that writer's version.
    """
    name = profile_name(name)
    for attempt in range(_ATTEMPTS):
        old = store.read(owner, name)
        if old is None and not create:
            raise not_found(name)
        before = migrated(read_profile(old.data), model) if old else new_generation(model)
        after = edit(before)
        if old and after is before:
            return before
        if store.swap(owner, name, old.label if old else None, record_of(after)):
            return after
        time.sleep(random.uniform(0, attempt * _BACKOFF_SECONDS))
    raise UnavailableError("too many calls are changing this profile at once: try again")


def summary(name: str, record: Record, model: Model) -> Summary:
    updated_at = 0.0
    with contextlib.suppress(ValueError, LookupError, TypeError):  # The profile does not need it.
        updated_at = float(json.loads(record.label)["updated_at"])
    words: tuple[str, ...] = ()
    utterances, problem = 0, ""
    try:
        profile = read_profile(record.data)
        words, utterances = tuple(word.name for word in profile.words), profile.utterances
        check_encoder(profile.encoder, model)
    except ModelError as error:
        problem = str(error)
    return Summary(name, words, utterances, updated_at, problem)


def record_of(profile: Profile) -> Record:
    label = json.dumps({"updated_at": time.time(), "version": secrets.token_hex(8)})
    while True:
        try:
            return Record(label, profile_bytes(profile))
        except LimitError:
            if not (len(profile.memory) or profile.corrections):
                raise
            profile = profile.without_oldest_learning()
