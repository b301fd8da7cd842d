"""Profiles in a store: their names and labels, and a change that loses no other writer's."""

import json
import random
import secrets
import time
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from avq.adaptation.migration import check_encoder, migrated
from avq.adaptation.profile import Profile
from avq.adaptation.profile_file import FORMAT_VERSION, check_version, profile_bytes, read_profile
from avq.errors import LimitError, ModelError, OptionError
from avq.model.model import Model
from avq.server.errors import NotFoundError, UnavailableError
from avq.server.profiles.store import Record, Store

MAX_NAME_CHARACTERS = 200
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
    name = unicodedata.normalize("NFC", text)
    if len(name) > MAX_NAME_CHARACTERS:
        raise LimitError(f"a profile's name may have at most {MAX_NAME_CHARACTERS} characters")
    if not name.strip() or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise OptionError("a profile needs a name that is not blank and has no control character")
    return name


def not_found(name: str) -> NotFoundError:
    return NotFoundError(
        f"there is no profile {name!r}: adapting to it, or enrolling a word in it, starts one"
    )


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
        before = migrated(read_profile(old.data), model) if old else Profile.blank(model)
        after = edit(before)
        if old and after is before:
            return before
        if store.swap(owner, name, old.label if old else None, _record(after)):
            return after
        time.sleep(random.uniform(0, attempt * _BACKOFF_SECONDS))
    raise UnavailableError("too many calls are changing this profile at once: try again")


def summary(name: str, label: str, model: Model) -> Summary:
    facts, problem = json.loads(label), ""
    try:
        check_version(facts["format"])
        check_encoder(facts["encoder"], model)
    except ModelError as error:
        problem = str(error)
    return Summary(name, tuple(facts["words"]), facts["utterances"], facts["updated_at"], problem)


def _record(profile: Profile) -> Record:
    facts = {
        "format": FORMAT_VERSION,
        "encoder": profile.encoder,
        "words": [word.name for word in profile.words],
        "utterances": profile.utterances,
        "updated_at": time.time(),
        "version": secrets.token_hex(8),
    }
    return Record(json.dumps(facts), profile_bytes(profile))
