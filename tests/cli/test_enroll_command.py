import shutil
import threading

import numpy as np
import pytest

from avq.audio.files import read_audio
from avq.enrollment.live_takes import record_take
from avq.enrollment.takes import TakeFinder
from avq.errors import AudioError
from avq.model.editing import sole_writer
from avq.model.file import load_model, save_model, shipped_model_path
from commands import avq_command, heard, takes_of, word_folders
from processes import SCRIPTS, running
from speech import RATE, clear_take, write_wav


@pytest.fixture
def model(tmp_path):
    return tmp_path / "mine.npz"


def enroll(model, word, *arguments, status=0):
    return avq_command("enroll", word, "--model", model, *arguments, status=status)


def test_words_are_added_extended_replaced_listed_and_removed(corpora, model):
    assert enroll(model, "open", *takes_of(corpora, "open")).err == ""
    assert load_model(model).vocabulary == ("open",)
    enroll(model, "close", *takes_of(corpora, "close"))
    fresh = [takes_of(corpora, word, [9])[0] for word in ("close", "rotate", "open")]
    assert heard(model, *fresh) == ["close", "open"]

    assert "from 5 takes" in enroll(model, "open", *takes_of(corpora, "open", [3, 4])).out
    assert "from 1 take;" in enroll(model, "close", "--replace", fresh[0]).out
    listing = avq_command("enroll", "--list", "--model", model).out.splitlines()
    assert [line.split()[:2] for line in listing[1:]] == [["open", "5"], ["close", "1"]]

    enroll(model, "open", "--remove")
    assert heard(model, *fresh) == ["close"]
    assert "no word 'open'" in enroll(model, "open", "--remove", status=1).err
    enroll(model, "close", "--remove")
    assert heard(model, *fresh) == []
    assert list(model.parent.iterdir()) == [model]


def test_a_copy_of_the_shipped_model_keeps_its_words(corpora, model, tmp_path):
    enroll(model, "iftah", "--copy-shipped", *takes_of(corpora, "open"))
    stop = write_wav(tmp_path / "stop.wav", clear_take(corpora, "stop"))
    assert heard(model, stop, *takes_of(corpora, "open", [9])) == ["stop", "iftah"]
    enroll(model, "yes", "--copy-shipped", "--remove")  # It must not start afresh.
    assert set(load_model(model).vocabulary) == {*load_model().vocabulary, "iftah"} - {"yes"}


def test_typed_words_by_spelling_and_by_phonemes(corpora, model, tmp_path):
    assert "from S T AA P" in enroll(model, "stop", "--text").out
    assert "give its phonemes" in enroll(model, "左", "--text", status=1).err
    assert "no phoneme 'Q'" in enroll(model, "leftt", "--phonemes", "L Q", status=1).err
    enroll(model, "leftt", "--phonemes", "L EH F T")
    files = [write_wav(tmp_path / f"{w}.wav", clear_take(corpora, w)) for w in ("left", "stop")]
    assert heard(model, *files) == ["leftt", "stop"]


def test_each_faulty_take_is_named_with_its_fault(corpora, model, tmp_path):
    good = takes_of(corpora, "open")
    samples = read_audio(takes_of(corpora, "open", [5])[0])
    loudest = np.abs(samples).argmax()
    faulty = {
        "silent": np.random.default_rng(0).normal(0, 1e-4, RATE),
        "clipped": (samples * 8 / np.abs(samples).max()).clip(-1, 1),
        "cut off": samples[loudest - 100 :],
        "unlike": read_audio(takes_of(corpora, "options", [0])[0]),
    }
    paths = {f: write_wav(tmp_path / f"{i}.wav", faulty[f]) for i, f in enumerate(faulty)}
    warnings = enroll(model, "open", *good, *paths.values()).err.splitlines()
    for fault, path in paths.items():
        assert any(str(path) in line and fault in line for line in warnings), warnings
    assert not any(str(path) in line for path in good for line in warnings)
    assert load_model(model).word("open").take_count == 6


def test_a_later_take_is_compared_with_those_already_enrolled(corpora, model, tmp_path):
    folder = word_folders(tmp_path, {"takes": takes_of(corpora, "open")}) / "takes"
    assert "from 3 takes" in enroll(model, "open", folder).out
    assert enroll(model, "open", *takes_of(corpora, "open", [3])).err == ""
    assert "unlike" in enroll(model, "open", *takes_of(corpora, "options", [0])).err


def test_a_failure_leaves_the_old_file_whole(corpora, model, tmp_path):
    silence = write_wav(tmp_path / "silence.wav", np.zeros(RATE))
    assert "silent" in enroll(model, "open", silence, status=1).err
    assert not model.exists()

    enroll(model, "open", *takes_of(corpora, "open"))
    before = model.read_bytes()
    takes = [tmp_path / "a.wav", *takes_of(corpora, "open"), tmp_path / "b.wav"]
    errors = enroll(model, "open", "--replace", *takes, status=1).err
    assert "a.wav" in errors
    assert "b.wav" in errors
    enroll(model, "open", "--replace", "--phonemes", "Q", status=1)
    assert model.read_bytes() == before


def test_a_file_that_is_no_model_is_not_overwritten(corpora, tmp_path):
    take = shutil.copy(takes_of(corpora, "open")[0], tmp_path / "take.opus")
    assert "not an avq model" in enroll(take, "open", "--text", status=1).err
    assert take.read_bytes() == takes_of(corpora, "open")[0].read_bytes()


def test_the_installed_model_is_never_written(monkeypatch, tmp_path):
    installed = shutil.copy(shipped_model_path(), tmp_path / "installed.npz")
    monkeypatch.setattr("avq.model.editing.shipped_model_path", lambda: installed)
    (tmp_path / "link.npz").symlink_to(installed)
    assert "--model" in avq_command("enroll", "lamp", "--text", status=1).err
    assert "--copy-shipped" in enroll(tmp_path / "link.npz", "lamp", "--text", status=1).err
    assert "installed" in avq_command("train", tmp_path, "-o", installed, status=1).err
    assert installed.read_bytes() == shipped_model_path().read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["lamp", "a.wav", "--text"], "only one of"),
        (["lamp", "a.wav", "--remove"], "only one of"),
        (["lamp", "--remove"], "no such file"),
        (["lamp", "--takes", "0"], "at least 1"),
        ([" ", "--text"], "not blank"),
        (["--text"], "name the word"),
    ],
)
def test_a_request_that_makes_no_sense_is_refused(model, arguments, message):
    assert message in avq_command("enroll", *arguments, "--model", model, status=1).err
    assert not model.exists()


def test_an_enrolment_waits_for_another_writer_and_keeps_its_word(model, monkeypatch):
    arrived = threading.Event()

    def announced(path):
        arrived.set()
        return sole_writer(path)

    monkeypatch.setattr("avq.model.editing.sole_writer", announced)
    other = threading.Thread(target=enroll, args=(model, "lamp", "--text"))
    with sole_writer(model):
        other.start()
        assert arrived.wait(60)
        other.join(0.5)
        assert not model.exists()
        save_model(load_model(), model)
    other.join()
    assert load_model(model).vocabulary == (*load_model().vocabulary, "lamp")


def test_takes_come_from_a_real_microphone(corpora, model, tmp_path, virtual_microphone):
    pause = np.zeros(RATE * 8 // 10, np.float32)
    takes = [
        part for path in takes_of(corpora, "open", [0, 1]) for part in (read_audio(path), pause)
    ]
    spoken = write_wav(tmp_path / "spoken.wav", np.concatenate(takes))
    command = [SCRIPTS / "avq", "enroll", "open", "--model", model, "--takes", 2]
    with running(*command, env=virtual_microphone.env) as enrolment:
        enrolment.wait_for_stderr('Say "open" (1 of 2)')
        virtual_microphone.play(spoken)
        assert enrolment.wait() == 0
    assert load_model(model).word("open").take_count == 2
    assert heard(model, *takes_of(corpora, "open", [9]), *takes_of(corpora, "rotate")) == ["open"]


def test_a_live_take_gives_up_on_silence_and_on_endless_talk(corpora):
    finder = TakeFinder(load_model())
    silence = iter([np.zeros(RATE // 50, np.float32)] * 1000)
    with pytest.raises(AudioError, match="silent"):
        record_take(finder, silence)
    assert next(silence, None) is not None

    talk = np.tile(
        read_audio(min((corpora / "speech-en/dev/arctic").glob("*.opus")))[RATE // 2 : RATE], 20
    )
    with pytest.raises(AudioError, match="without a pause"):
        record_take(finder, iter(talk.reshape(-1, RATE // 50)))
