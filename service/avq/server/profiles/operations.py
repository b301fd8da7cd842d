"""What callers can do to their profiles. Every function blocks, and its arguments pickle."""

import io
from collections.abc import Sequence
from dataclasses import replace

from avq.adaptation.adapter import Adapter, export_model, fit_profile
from avq.adaptation.migration import migrated
from avq.adaptation.profile import Learning, Profile
from avq.adaptation.profile_file import read_profile
from avq.audio.files import read_audio
from avq.enrollment.from_folders import likeness_warnings, named_takes, take_warnings
from avq.enrollment.takes import Take, TakeFinder
from avq.enrollment.typed import guess_warnings, typed_word
from avq.enrollment.upgrade import upgraded
from avq.enrollment.words import fit_words
from avq.errors import AudioError, LimitError, ModelError, OptionError
from avq.grammar.dictionary import MAX_PHONEMES
from avq.model.file import model_bytes, read_model
from avq.model.model import Model
from avq.model.words import StoredTake, WordModel, word_name
from avq.recognition.options import known_words
from avq.server.errors import NotFoundError
from avq.server.profiles.records import (
    Summary,
    change,
    new_generation,
    not_found,
    profile_name,
    record_of,
    summary,
)
from avq.server.profiles.store import Store

MAX_TAKES = 50  # In one call.
MAX_RECORDING_SECONDS = 60


def load(
    store: Store,
    model: Model,
    owner: str,
    name: str,
    create: bool = False,
    words: Sequence[str] = (),
) -> Profile:
    """Return a profile for a stream that wants `words`. With `create`, a new name starts one."""

    def checked(profile: Profile) -> Profile:
        known_words(words, profile.vocabulary(model))  # A call that is refused creates nothing.
        return profile

    return fit_profile(change(store, model, owner, name, checked, create=create), model)


def merge(store: Store, model: Model, owner: str, name: str, learning: Learning) -> None:
    """Add what a stream has learned. A profile that was deleted meanwhile stays deleted."""

    def edit(stored: Profile) -> Profile:
        merged = learning.merged_into(stored)
        return merged if merged.matched_with else fit_profile(merged, model)

    change(store, model, owner, name, edit)


def summaries(store: Store, model: Model, owner: str) -> list[Summary]:
    records = ((name, store.read(owner, name)) for name in sorted(store.names(owner)))
    return [summary(name, record, model) for name, record in records if record]


def reset(store: Store, model: Model, owner: str, name: str) -> None:
    """Forget what a profile has learned, and keep its own words."""
    change(store, model, owner, name, lambda old: replace(new_generation(model), words=old.words))
    store.scrub()


def delete(store: Store, model: Model, owner: str, name: str) -> None:
    """Remove a profile, even one that the model cannot use."""
    if not store.delete(owner, profile_name(name)):
        raise not_found(name)
    store.scrub()


def export(store: Store, model: Model, owner: str, name: str) -> bytes:
    """Return the file of a model that has the profile applied."""
    return model_bytes(export_model(model, load(store, model, owner, name)))


def backup(store: Store, model: Model, owner: str, name: str) -> bytes:
    """Return all of a profile as it is stored, even one that the model cannot use."""
    if record := store.read(owner, profile_name(name)):
        return record.data
    raise not_found(name)


def restore(store: Store, model: Model, owner: str, name: str, data: bytes) -> None:
    """Start a profile from a backup, or from the words in which a model differs from `model`."""
    try:
        saved = migrated(read_profile(data), model)
    except ModelError as refusal:
        try:
            words = upgraded(read_model(io.BytesIO(data)), model).words
        except ModelError:
            raise OptionError(
                f"the file is neither a model nor a usable backup: {refusal}"
            ) from None
        saved, served = Profile.blank(model), {_sound_of(model, word) for word in model.words}
        for word in words:
            saved = saved if _sound_of(model, word) in served else saved.with_word(word)
    profile = replace(saved, generation=new_generation(model).generation)
    fit_profile(profile, model)  # Refuses now what no stream could use.
    if not store.swap(owner, profile_name(name), None, record_of(profile)):
        raise OptionError(f"the profile {name!r} exists: delete it first, or choose another name")


def correct(store: Store, model: Model, owner: str, name: str, word: str, audio: bytes) -> None:
    """Learn with supervision from a recording of `word`."""
    take, *_ = _takes(TakeFinder(model), audio, "the recording")

    def edit(profile: Profile) -> Profile:
        adapter = Adapter.alone(model, profile)
        adapter.teach(take.frames, word)
        return adapter.profile

    change(store, model, owner, name, edit, create=True)


def check_counts(takes: int, phonemes: int) -> None:
    if takes > MAX_TAKES:
        raise LimitError(f"one call may enrol at most {MAX_TAKES} takes: send the rest in another")
    if phonemes > MAX_PHONEMES:
        raise LimitError(f"a typed word may have at most {MAX_PHONEMES} phonemes")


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
    check_counts(len(takes), len(phonemes))
    finder = TakeFinder(model)
    found: dict[str, Take] = {}
    for number, audio in enumerate(takes, 1):
        found |= named_takes(f"take {number}", _takes(finder, audio, f"take {number}"))
    earlier: list[StoredTake] = []
    fitted: dict[str, WordModel] = {}

    def edit(profile: Profile) -> Profile:
        known = profile.with_own_words(model)
        earlier[:] = known.word(word).takes if word in known.vocabulary else ()
        # Fitting is slow. Were it repeated whenever a stream had saved, it might never get a turn.
        if known.identity not in fitted:
            fitted[known.identity] = (
                fit_words(known, {word: list(found.values())}).word(word)
                if found
                else typed_word(known, word, phonemes or None)
            )
        return profile.with_word(fitted[known.identity])

    enrolled = change(store, model, owner, name, edit, create=True).with_own_words(model)
    guesses = () if found or phonemes else guess_warnings(word)
    return [*take_warnings(model, found, earlier), *likeness_warnings(enrolled, [word]), *guesses]


def remove_word(store: Store, model: Model, owner: str, name: str, word: str) -> None:
    word = word_name(word)

    def edit(profile: Profile) -> Profile:
        kept = tuple(own for own in profile.words if own.name != word)
        if len(kept) == len(profile.words):
            raise NotFoundError(f"the profile {name!r} has no word {word!r} of its own")
        return replace(profile, words=kept)

    change(store, model, owner, name, edit)
    store.scrub()


def _sound_of(model: Model, word: WordModel) -> str:
    """A hash of a word's name and of all that decides how it is heard."""
    return replace(model, words=(word,)).identity


def _takes(finder: TakeFinder, audio: bytes, title: str) -> list[Take]:
    try:
        return finder.takes(read_audio(audio, finder.rate, max_seconds=MAX_RECORDING_SECONDS))
    except (AudioError, LimitError) as error:
        raise type(error)(f"{title}: {error}") from error
