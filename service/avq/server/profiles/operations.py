"""What callers can do to their profiles. Every function blocks, and its arguments pickle."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from avq.adaptation.adapter import Adapter, export_model, fit_profile
from avq.adaptation.profile import Learning, Profile
from avq.arrays import Floats
from avq.audio.files import AudioFile
from avq.audio.resample import resample
from avq.enrollment.from_folders import likeness_warnings, take_warnings
from avq.enrollment.takes import Take, TakeFinder
from avq.enrollment.typed import typed_word
from avq.enrollment.words import fit_words
from avq.errors import AudioError, LimitError, OptionError
from avq.model.file import model_bytes
from avq.model.model import Model
from avq.model.words import StoredTake, word_name
from avq.server.errors import NotFoundError
from avq.server.profiles.records import Summary, change, not_found, profile_name, summary
from avq.server.profiles.store import Store

MAX_TAKES = 50  # In one call.
MAX_RECORDING_SECONDS = 60


def load(store: Store, model: Model, owner: str, name: str, create: bool = False) -> Profile:
    """Return a profile for `Recognizer.stream`. With `create`, a new name starts one."""
    stored = change(store, model, owner, name, lambda profile: profile, create=create)
    return fit_profile(stored, model)


def merge(store: Store, model: Model, owner: str, name: str, learning: Learning) -> None:
    """Add what a stream has learned. A profile that was deleted meanwhile stays deleted."""

    def edit(stored: Profile) -> Profile:
        merged = learning.merged_into(stored)
        return merged if merged.matched_with else fit_profile(merged, model)

    change(store, model, owner, name, edit)


def summaries(store: Store, model: Model, owner: str) -> list[Summary]:
    return [summary(name, label, model) for name, label in sorted(store.labels(owner).items())]


def reset(store: Store, model: Model, owner: str, name: str) -> None:
    """Forget what a profile has learned, and keep its own words."""
    change(store, model, owner, name, lambda old: replace(Profile.blank(model), words=old.words))


def delete(store: Store, model: Model, owner: str, name: str) -> None:
    """Remove a profile, even one that the model cannot use."""
    if not store.delete(owner, profile_name(name)):
        raise not_found(name)


def export(store: Store, model: Model, owner: str, name: str) -> bytes:
    """Return the file of a model that has the profile applied."""
    return model_bytes(export_model(model, load(store, model, owner, name)))


def correct(store: Store, model: Model, owner: str, name: str, word: str, audio: bytes) -> None:
    """Learn with supervision from a recording of `word`."""
    take = _take(TakeFinder(model), audio, "the recording")

    def edit(profile: Profile) -> Profile:
        adapter = Adapter.alone(model, profile)
        adapter.teach(take.frames, word)
        return adapter.profile

    change(store, model, owner, name, edit, create=True)


def enroll(
    store: Store,
    model: Model,
    owner: str,
    name: str,
    word: str,
    takes: Sequence[bytes] = (),
    phonemes: Sequence[str] = (),
) -> list[str]:
    """Add a word from audio files, from phonemes or else from its spelling. Return warnings."""
    word = word_name(word)
    if takes and phonemes:
        raise OptionError("give takes or phonemes, not both: a second call can add the others")
    if len(takes) > MAX_TAKES:
        raise LimitError(f"one call may enrol at most {MAX_TAKES} takes: send the rest in another")
    finder = TakeFinder(model)
    found = {f"take {n}": _take(finder, audio, f"take {n}") for n, audio in enumerate(takes, 1)}
    earlier: list[StoredTake] = []

    def edit(profile: Profile) -> Profile:
        known = profile.with_own_words(model)
        earlier[:] = known.word(word).takes if word in known.vocabulary else ()
        if found:
            return profile.with_word(fit_words(known, {word: list(found.values())}).word(word))
        return profile.with_word(typed_word(known, word, phonemes or None))

    enrolled = change(store, model, owner, name, edit, create=True).with_own_words(model)
    return [*take_warnings(model, found, earlier), *likeness_warnings(enrolled, [word])]


def remove_word(store: Store, model: Model, owner: str, name: str, word: str) -> None:
    word = word_name(word)

    def edit(profile: Profile) -> Profile:
        kept = tuple(own for own in profile.words if own.name != word)
        if len(kept) == len(profile.words):
            raise NotFoundError(f"the profile {name!r} has no word {word!r} of its own")
        return replace(profile, words=kept)

    change(store, model, owner, name, edit)


def _take(finder: TakeFinder, audio: bytes, title: str) -> Take:
    try:
        return finder.take(_samples(audio, finder.rate))
    except (AudioError, LimitError) as error:
        raise type(error)(f"{title}: {error}") from error


def _samples(audio: bytes, rate: int) -> Floats:
    """Decode a file, but no further than the limit: a few bytes can hold hours of silence."""
    blocks, count = [np.empty(0, np.float32)], 0
    with AudioFile(audio) as file:
        for block in file.blocks():
            blocks.append(block)
            if (count := count + len(block)) > MAX_RECORDING_SECONDS * file.rate:
                raise LimitError(
                    f"it is longer than {MAX_RECORDING_SECONDS} s: record the word by itself"
                )
        return resample(np.concatenate(blocks), file.rate, rate)
