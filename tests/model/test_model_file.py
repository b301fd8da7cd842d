"""A model comes back from its file whole, and any other file is refused by name."""

import io
import json
import stat
import tracemalloc
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import avq
from avq.errors import LimitError, ModelError, OptionError
from avq.features.bands import mel_front_end
from avq.features.encoder import Encoder, Layer
from avq.model.calibration import FORMAT_1_CALIBRATION
from avq.model.file import FORMAT_VERSION, load_model, model_bytes, save_model, shipped_model_path
from avq.model.model import MAX_WORDS, Model, PhonemeCodebook
from avq.model.words import StoredTake, WordModel, word_name


def tiny_model():
    rng = np.random.default_rng(0)

    def floats(*shape):
        return rng.normal(0, 0.3, shape).astype(np.float16).astype(np.float32)

    encoder = Encoder("encoder", mel_front_end(), 2, (Layer(floats(1, 82, 6), floats(6)),), 1)
    levels = rng.integers(256, size=(76, 80), dtype=np.uint8)
    words = (
        WordModel(
            "開く",
            (floats(9, 4), floats(5, 4)),
            (0.7, 0.8),
            (StoredTake(floats(8, 4), levels),),
            3,
            sensitivity=0.3,
        ),
        WordModel("lights on", (floats(7, 4),), (0.6,), phonemes=("L", "AY")),
    )
    return Model(encoder, FORMAT_1_CALIBRATION, PhonemeCodebook(floats(2, 4), ("SIL", "AY")), words)


TINY = model_bytes(tiny_model())


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def with_member(name, data, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(TINY)) as old,
        zipfile.ZipFile(buffer, "w", method) as new,
    ):
        for member in old.namelist():
            new.writestr(member, data if member == f"{name}.npy" else old.read(member))
    return buffer.getvalue()


def manifest():
    return json.loads(np.load(io.BytesIO(TINY))["manifest"].tobytes())


def with_manifest(changed):
    return with_member("manifest", npy(np.frombuffer(json.dumps(changed).encode(), np.uint8)))


def vast_array():
    buffer = io.BytesIO()
    header = {"descr": "<f4", "fortran_order": False, "shape": (2**40, 48)}
    np.lib.format.write_array_header_1_0(buffer, header)
    return buffer.getvalue()


def test_everything_comes_back(tmp_path):
    model = tiny_model()
    save_model(model, tmp_path / "m.npz")
    loaded = load_model(tmp_path / "m.npz")
    assert loaded.identity == model.identity
    assert loaded.vocabulary == ("開く", "lights on")
    assert (loaded.words[0].take_count, loaded.words[1].phonemes) == (3, ("L", "AY"))
    np.testing.assert_equal(loaded.words[0].takes, model.words[0].takes)


def test_a_model_with_no_words_is_saved_and_hears_nothing(tmp_path):
    save_model(replace(load_model(), words=()), tmp_path / "m.npz")
    noise = np.random.default_rng(0).normal(0, 0.1, 16000)
    for mode in ("isolated", "spot"):
        assert avq.load(tmp_path / "m.npz").recognize(noise, 16000, mode=mode) == []


def test_the_shipped_file_is_small_plain_and_complete():
    path = shipped_model_path()
    assert path.stat().st_size <= 2_000_000
    with np.load(path, allow_pickle=False) as arrays:
        assert {arrays[name].dtype.kind for name in arrays} == {"f", "i", "u"}
    model = load_model()
    assert " ".join(model.vocabulary) == "yes no up down left right on off stop go"
    assert len(set(model.codebook.labels)) == 40
    assert model_bytes(model) == path.read_bytes()


def test_saving_keeps_a_link_and_the_permissions(tmp_path):
    target, link = tmp_path / "real.npz", tmp_path / "link.npz"
    target.write_bytes(b"old")
    target.chmod(0o600)
    link.symlink_to(target)
    save_model(tiny_model(), link)
    assert link.is_symlink()
    assert target.read_bytes() == TINY
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


def test_a_failed_save_leaves_nothing_behind(tmp_path):
    (tmp_path / "m.npz").mkdir()
    with pytest.raises(ModelError, match="cannot write the model"):
        save_model(tiny_model(), tmp_path / "m.npz")
    assert [path.name for path in tmp_path.iterdir()] == ["m.npz"]


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ModelError, match=r"gone\.npz: there is no such file"):
        avq.load(tmp_path / "gone.npz")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: b"", "damaged"),
        (lambda: TINY[: len(TINY) // 2], "damaged"),
        (lambda: with_manifest({**manifest(), "format": FORMAT_VERSION + 1}), "upgrade avq"),
        (lambda: with_member("codebook", npy(np.array([{}], object))), "type or size"),
        (lambda: with_member("codebook", npy(np.full((2, 4), np.nan))), "not finite"),
        (lambda: with_member("codebook", npy(np.zeros((2, 5)))), "dimensions"),
        (lambda: with_member("codebook", vast_array()), "type or size"),
        (lambda: with_member("takes", bytes(257 << 20)), "unpacks to more"),
        (lambda: with_member("takes", bytes(1 << 20), zipfile.ZIP_BZIP2), "other than deflate"),
        (lambda: with_member("takes", bytes(1 << 20), zipfile.ZIP_LZMA), "other than deflate"),
    ],
    ids=["empty", "cut", "newer", "pickle", "nan", "misshapen", "vast", "bomb", "bzip2", "lzma"],
)
def test_a_bad_file_is_refused_by_name_before_it_costs_memory(tmp_path, make, cause):
    (tmp_path / "bad.npz").write_bytes(make())
    tracemalloc.start()
    try:
        with pytest.raises(ModelError, match=rf"bad\.npz: .*{cause}"):
            load_model(tmp_path / "bad.npz")
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "m.npz"


@settings(max_examples=300)
@given(st.dictionaries(st.integers(-1500, 1500), st.integers(0, 255), min_size=1, max_size=3))
def test_changed_bytes_give_an_error_or_the_same_model(scratch, changes):
    data = bytearray(TINY)  # The ends hold the manifest, the headers and the directory.
    for position, value in changes.items():
        data[position] = value
    scratch.write_bytes(data)
    try:
        assert model_bytes(load_model(scratch)) == TINY
    except ModelError as error:
        assert str(scratch) in str(error)


def places(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from places(node[key])


@settings(max_examples=300)
@given(
    st.integers(0, len(list(places(manifest()))) - 1),
    st.sampled_from([None, True, "", "\ud800", [], [[]], {}, 1e300, float("nan"), 10**30])
    | st.integers(-2, 600),
)
def test_a_changed_manifest_gives_an_error_or_a_model_that_runs(scratch, place, value):
    changed = manifest()
    node, key = list(places(changed))[place]
    node[key] = value
    scratch.write_bytes(with_manifest(changed))
    try:
        recognizer = avq.load(scratch)
    except ModelError as error:
        assert str(scratch) in str(error)
    else:
        events = recognizer.recognize(np.sin(np.arange(4000)), 16000, phonemes=True)
        assert events[0].phonemes


def test_names_are_kept_in_nfc_and_bad_ones_refused():
    word = tiny_model().words[1]
    assert replace(word, name="fu\u0308nf").name == "f\u00fcnf"
    for name in ("", " ", "a\nb", "\udcfc"):
        with pytest.raises(OptionError):
            replace(word, name=name)


def test_a_vast_name_is_refused_before_it_is_composed(monkeypatch):
    monkeypatch.setattr("avq.model.words.unicodedata", None)
    with pytest.raises(LimitError, match="200 characters"):
        word_name("a" + "\u0301" * 50_000)


def test_a_vocabulary_past_the_limit_is_refused():
    model = tiny_model()
    words = tuple(replace(model.words[1], name=str(n)) for n in range(MAX_WORDS + 1))
    with pytest.raises(LimitError, match=str(MAX_WORDS)):
        replace(model, words=words)
