"""Carry a profile over to a model with other networks."""

from dataclasses import replace

import numpy as np

from avq.adaptation.codebook import Shifts
from avq.adaptation.memory import SCALE, new_memory
from avq.adaptation.profile import Profile
from avq.enrollment.upgrade import carried_over, without_second_looks
from avq.errors import ModelError
from avq.features.encoder import SPEECH, VECTOR
from avq.model.migration import Migration, find_migration
from avq.model.model import Model


def check_encoder(encoder: str, model: Model) -> Migration | None:
    """Return the migration that a profile of that encoder needs, or refuse the profile."""
    if encoder == model.encoder.identity:
        return None
    if migration := find_migration(encoder, model.encoder.identity):
        return migration
    raise ModelError(
        f"the profile was made for the encoder {encoder}, and the model has"
        f" {model.encoder.identity}: it is set aside, unchanged. Use the earlier model,"
        " choose another name, or delete the profile"
    )


def migrated(profile: Profile, model: Model) -> Profile:
    """Return the profile in the model's spaces: itself, if it is in those already."""
    look = model.second_look.identity if model.second_look else ""
    if migration := check_encoder(profile.encoder, model):
        profile = _translated(profile, migration, model)
    elif profile.shifts.vectors.shape[1] != model.encoder.dimensions:
        raise ModelError("the profile is damaged: restore it, or delete it")
    if profile.second_look == look:
        return profile
    return replace(profile, words=without_second_looks(profile.words), second_look=look)


def _translated(profile: Profile, migration: Migration, model: Model) -> Profile:
    """The utterances must then be matched again, which `fit_profile` does."""
    dimensions = model.encoder.dimensions
    memory = new_memory(len(profile.memory), dimensions)
    for name in ("time", "length", "speech"):
        memory[name] = profile.memory[name]
    for new, old in zip(memory, profile.memory, strict=True):
        vectors = old["vectors"][: old["length"]] / np.float32(SCALE)
        new["vectors"][: len(vectors)] = np.rint(SCALE * migration.translate(vectors))
    corrections = tuple(
        c._replace(
            frames=np.hstack([migration.translate(c.frames[:, VECTOR]), c.frames[:, SPEECH:]])
        )
        for c in profile.corrections
    )
    return replace(
        profile,
        encoder=model.encoder.identity,
        memory=memory,
        shifts=Shifts.none(dimensions),  # They corrected faults of the old codebook.
        matched_with="",
        words=carried_over(profile.words, profile.encoder, model),
        corrections=corrections,
    )
