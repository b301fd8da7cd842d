"""Models and profiles whose archive is sound, but whose contents are anything.

Each must be refused with a clear error, or work. Changed bytes rarely get past a checksum, so these
tests change values and pack them again.
"""

import contextlib
import io
import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, note
from hypothesis import strategies as st

from avq.adaptation.profile_file import profile_bytes, read_profile
from avq.audio.files import read_audio
from avq.enrollment.typed import typed_word
from avq.errors import AvqError
from avq.model.file import load_model, model_bytes, read_model
from avq.recognition.recognizer import Recognizer
from avq_client.example import example_path

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")  # NaN is not "works".

ODD_VALUES = (
    st.sampled_from([None, True, "", "\ud800", "x", [], [[]], {}, float("nan"), 2**31, 2**70])
    | st.integers(-3, 600)
    | st.floats(-1e6, 1e6)
)
ARRAY_CHANGES = [
    lambda a: a[:0],
    lambda a: a[:1],
    lambda a: a[1:],
    lambda a: a[..., 1:],
    lambda a: a[None],
    lambda a: a.ravel(),
    lambda a: a.T,
    lambda a: a.astype(np.float64),
    lambda a: np.concatenate([a, a]),
    np.zeros_like,
    lambda a: np.full_like(a, 100),
    lambda a: np.full_like(a, np.iinfo(a.dtype).max if a.dtype.kind in "iu" else 6e4),
    lambda a: ~a if a.dtype.kind in "iu" else -a,
]


def places(value):
    """Each (container, key) of a manifest. A long list of names counts as one name."""
    keys = value if isinstance(value, dict) else range(min(len(value), 4))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def mangled(data, original):
    arrays = dict(np.load(io.BytesIO(original)))
    manifest = json.loads(arrays.pop("manifest").tobytes())
    if data.draw(st.booleans()):
        choices = list(places(manifest))
        container, key = choices[data.draw(st.integers(0, len(choices) - 1))]
        container[key] = data.draw(ODD_VALUES)
        note(f"at {key!r}")
    else:
        name = data.draw(st.sampled_from(sorted(arrays)))
        arrays[name] = data.draw(st.sampled_from(ARRAY_CHANGES))(arrays[name])
    file = io.BytesIO()
    np.savez(file, manifest=np.frombuffer(json.dumps(manifest).encode(), np.uint8), **arrays)
    return file.getvalue()


@pytest.fixture(scope="module")
def speech():
    return read_audio(example_path())[:32_000]


@pytest.fixture(scope="module")
def recognizer():
    model = load_model()
    return Recognizer(replace(model, words=model.words[:3]))


@pytest.fixture(scope="module")
def stored(recognizer, speech):
    with recognizer.stream(adapt=True) as stream:
        first, *_ = stream.feed(speech)
        stream.correct(first.start, recognizer.vocabulary[1])
        stream.finish()
        profile = stream.profile.with_word(typed_word(recognizer.model, "open"))
    files = {"model": model_bytes(recognizer.model), "profile": profile_bytes(profile)}
    # Hypothesis prints the arguments of a failure, and these bytes would fill screens.
    return lambda kind: files[kind]


@given(data=st.data())
def test_any_model_is_refused_or_works(stored, speech, data):
    with contextlib.suppress(AvqError):
        model = read_model(io.BytesIO(mangled(data, stored("model"))))
        Recognizer(model).recognize(speech, 16_000, phonemes=True, adapt=True, sensitivity=0.9)
        typed_word(model, "open")


@given(data=st.data())
def test_any_profile_is_refused_or_works(stored, recognizer, speech, data):
    with contextlib.suppress(AvqError):
        profile = read_profile(mangled(data, stored("profile")))
        with recognizer.stream(profile=profile, adapt=True) as stream:
            stream.feed(speech)
            stream.finish()
            profile_bytes(stream.profile)
