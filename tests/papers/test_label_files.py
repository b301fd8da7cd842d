"""Label files as their tools write them, and as they arrive damaged."""

import contextlib
import unicodedata

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from praat import textgrid

from avq.datasets.labels import LabelError, Segment, read_ctm, read_phn, read_textgrid

SEGMENTS = [Segment(0, 0.25, "sil"), Segment(0.25, 0.5, "ʃ"), Segment(0.5, 1, "ü")]
CTM = "take 1 0.00 0.25 sil\ntake 1 0.25 0.25 ʃ\ntake 1 0.50 0.50 ü\n"
PHN = "0 4000 sil\n4000 8000 ʃ\n8000 16000 ü\n"


TIERS = {"words": [Segment(0, 1, "shoe")], "phones": SEGMENTS}
FORMATS = {
    "ctm": (CTM, lambda path: read_ctm(path).get("take")),
    "phn": (PHN, lambda path: read_phn(path, 16_000)),
    "long": (textgrid(TIERS), read_textgrid),
    "short": (textgrid(TIERS, short=True), read_textgrid),
}
SAVED = {
    "plain": lambda text: text.encode(),
    "notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "praat": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "classic mac": lambda text: text.replace("\n", "\r").encode(),
    "decomposed": lambda text: unicodedata.normalize("NFD", text).encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "blank lines": lambda text: text.replace("\n", " \n\n").encode(),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
}
reuses_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def file(tmp_path):
    def write(content):
        path = tmp_path / "labels"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("form", FORMATS)
def test_every_way_of_saving_reads_alike(file, form, saved):
    text, read = FORMATS[form]
    assert read(file(SAVED[saved](text))) == SEGMENTS


def test_ctm_with_comments_confidences_and_unsorted_lines(file):
    text = ";; aligned\nb A 1 1 x 0.98\na A 2.5e-1 1 y NA lex unknown\nb A 0 1 z -3.5\n"
    assert read_ctm(file(text)) == {"a": [(0.25, 1.25, "y")], "b": [(0, 1, "z"), (1, 2, "x")]}


def test_a_tier_is_chosen_by_name_or_not_guessed(file):
    path = file(textgrid({"Mary - phones": SEGMENTS, "John - phones": SEGMENTS[:1]}))
    assert read_textgrid(path, "John - phones") == SEGMENTS[:1]
    with pytest.raises(LabelError, match=r"--tier.*'Mary - phones', 'John - phones'"):
        read_textgrid(path)
    assert read_textgrid(file(textgrid({"anything": SEGMENTS}))) == SEGMENTS


@pytest.mark.parametrize(
    ("form", "content", "message"),
    [
        ("ctm", "take 1 0,5 0,25 a", "line 1: '0,5' is not a number"),
        ("ctm", "\ntake 1 0.5 a", "line 2: expected"),
        ("ctm", "take 1 0 1 two words", "expected"),
        ("ctm", "take 1 nan 1 a", "not a number"),
        ("ctm", "take 1 1 -0.5 a", "ends at 0.5"),
        ("ctm", "take A 0 1 a\ntake B 0 1 b", "two channels"),
        ("ctm", "take 1 0 1 ü".encode("latin-1"), "save it as UTF-8"),
        ("phn", "0.0 0.25 sil", "whole samples"),
        ("long", textgrid(TIERS)[:-60], "cut short"),
        ("long", textgrid(TIERS).replace("intervals: size = 3", "intervals: size = 2"), "more"),
        ("long", textgrid(TIERS).replace("0.25", "0,25"), "'0,25' is not a number"),
        ("long", textgrid(TIERS).replace('"TextGrid"', '"Pitch 1"'), "no plain TextGrid"),
        ("long", b"ooBinaryFile\x08TextGrid\x00\x00", "not a TextGrid in text form"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_bad_file_is_named_with_its_cause(file, form, content, message):
    path = file(content)
    with pytest.raises(LabelError, match=message) as caught:
        FORMATS[form][1](path)
    assert str(path) in str(caught.value)


labels = st.text(st.characters(codec="utf-8") | st.sampled_from('"![]=\n1'), max_size=8).map(
    lambda text: unicodedata.normalize("NFC", "x" + text).strip()
)
times = st.lists(st.floats(-10, 1e5), min_size=2, max_size=2).map(sorted)
segment_lists = st.lists(st.builds(lambda span, label: Segment(*span, label), times, labels))


@reuses_folder
@given(segment_lists, st.booleans())
def test_any_textgrid_reads_back(file, segments, short):
    assert read_textgrid(file(textgrid({"phones": segments}, short))) == sorted(segments)


@reuses_folder
@given(st.lists(st.tuples(st.integers(0, 10**7), st.integers(0, 10**5), labels), min_size=1))
def test_ctm_and_phn_agree(file, rows):
    rows = [(start, length, label.split()[0]) for start, length, label in rows]
    expected = sorted(
        (start / 1024, (start + length) / 1024, label) for start, length, label in rows
    )
    ctm = "".join(f"u 1 {start / 1024} {length / 1024} {label}\n" for start, length, label in rows)
    phn = "".join(f"{start} {start + length} {label}\n" for start, length, label in rows)
    assert read_ctm(file(ctm)) == {"u": expected}
    assert read_phn(file(phn), 1024) == expected


splices = st.binary(max_size=6) | st.sampled_from([b'"', b"[", b"-", b"1e999", b"9" * 5000, b"\n"])


@pytest.mark.parametrize("form", FORMATS)
@settings(reuses_folder, max_examples=4 * settings().max_examples)
@given(edits=st.lists(st.tuples(st.floats(0, 1), st.integers(0, 20), splices), max_size=3))
def test_fuzz_gives_segments_or_a_clear_error(file, form, edits):
    text, read = FORMATS[form]
    data = text.encode()
    for place, removed, inserted in edits:
        at = int(place * len(data))
        data = data[:at] + inserted + data[at + removed :]
    with contextlib.suppress(LabelError):
        assert all(start <= end < float("inf") for start, end, _ in read(file(data)) or [])
