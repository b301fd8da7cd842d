import os
import unicodedata

import numpy as np
import pytest
import soundfile

from avq.datasets.folders import audio_files, decode_each, find_word_folders
from avq.enrollment.from_folders import training_files
from avq.errors import AudioError, OptionError


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def names(root, paths):
    return [path.relative_to(root).as_posix() for path in paths]


def test_what_operating_systems_and_editors_leave_is_passed_over(tmp_path):
    clutter = [
        "._1.wav",
        ".DS_Store",
        "Thumbs.db",
        "desktop.ini",
        "1.wav:Zone.Identifier",
        "Icon\r",
    ]
    touch(tmp_path, "open/1.wav", "open/2.WAV", *(f"open/{name}" for name in clutter))
    touch(tmp_path, "__MACOSX/open/._1.wav", ".git/HEAD", "open/@eaDir/1.wav/x", "open/notes.txt")
    warnings = []
    found = find_word_folders(tmp_path, warnings.append)
    assert list(found.words) == ["open"]
    assert names(tmp_path, found.words["open"]) == ["open/1.wav", "open/2.WAV"]
    assert warnings == []


def test_a_file_that_might_be_audio_is_kept_to_be_read_or_named(tmp_path):
    touch(tmp_path, "memo.m4a", "no-suffix", "take.xyz")
    (tmp_path / "gone.wav").symlink_to(tmp_path / "nowhere")
    os.mkfifo(tmp_path / "pipe.wav")
    assert names(tmp_path, audio_files(tmp_path)) == [
        "gone.wav",
        "memo.m4a",
        "no-suffix",
        "take.xyz",
    ]


def test_takes_are_in_natural_order(tmp_path):
    touch(tmp_path, "take 10.wav", "take 2.wav", "take 1.wav")
    assert [path.stem for path in audio_files(tmp_path)] == ["take 1", "take 2", "take 10"]


def test_decomposed_and_composed_names_are_one_word(tmp_path):
    touch(
        tmp_path, f"{unicodedata.normalize('NFD', 'fünf')}/1.wav", "fünf/2.wav", "lights on/1.wav"
    )
    words = find_word_folders(tmp_path, pytest.fail).words
    assert {word: len(paths) for word, paths in words.items()} == {"fünf": 2, "lights on": 1}


def test_nested_folders_and_links_are_followed_once(tmp_path):
    root = tmp_path / "words"
    touch(tmp_path, "words/open/ann/1.wav", "words/open/bob/day 2/1.wav", "elsewhere/1.wav")
    (root / "close").symlink_to(tmp_path / "elsewhere")
    (root / "open" / "ann" / "loop").symlink_to(root / "open")
    (root / "open" / "top").symlink_to(root)
    words = find_word_folders(root, pytest.fail).words
    assert {word: names(root, paths) for word, paths in words.items()} == {
        "close": ["close/1.wav"],
        "open": ["open/ann/1.wav", "open/bob/day 2/1.wav"],
    }


def test_speech_commands_as_it_comes(tmp_path):
    touch(tmp_path, "yes/a.wav", "yes/b.wav", "yes/c.wav", "no/a.wav", "_unknown_/a.wav")
    touch(tmp_path, "_silence_/a.wav", "_background_noise_/hum.wav", "_background_noise_/README.md")
    touch(tmp_path, "README.md", "LICENSE")
    (tmp_path / "testing_list.txt").write_bytes(b"\xef\xbb\xbfyes\\a.wav\r\nno/a.wav\r\n")
    (tmp_path / "validation_list.txt").write_text("yes/b.wav\nmissing/x.wav\n")
    found = find_word_folders(tmp_path, pytest.fail)
    assert names(tmp_path, found.other_words) == ["_unknown_/a.wav"]
    assert names(tmp_path, found.noise) == ["_background_noise_/hum.wav", "_silence_/a.wav"]

    warnings = []
    kept = training_files(found, warnings.append).words
    assert {word: names(tmp_path, paths) for word, paths in kept.items()} == {
        "no": ["no/a.wav"],  # Its only take.
        "yes": ["yes/c.wav"],
    }
    assert "lists for testing" in warnings[0]


def test_empty_folders_and_loose_files_are_mentioned(tmp_path):
    touch(tmp_path, "open/1.wav", "stray.wav", "close/.DS_Store")
    warnings = []
    assert list(find_word_folders(tmp_path, warnings.append).words) == ["open"]
    assert "close holds no recordings" in warnings[0]
    assert "1 file(s)" in warnings[1]


def test_a_folder_of_the_wrong_shape_is_explained(tmp_path):
    touch(tmp_path, "1.wav")
    with pytest.raises(OptionError, match="a folder named after it"):
        find_word_folders(tmp_path, pytest.fail)
    for not_a_folder in ("1.wav", "missing"):
        with pytest.raises(AudioError, match=f"cannot read the folder .*{not_a_folder}"):
            find_word_folders(tmp_path / not_a_folder, pytest.fail)


@pytest.mark.parametrize("tops", [["archive"], ["train", "test"]])
def test_a_folder_one_level_too_high_is_pointed_out(tmp_path, tops):
    touch(tmp_path, *(f"{top}/{word}/1.wav" for top in tops for word in ("yes", "no")))
    warnings = []
    find_word_folders(tmp_path, warnings.append)
    assert ["is one word" in warning for warning in warnings] == [True] * len(tops)


def test_decoding_ahead_keeps_each_file_with_its_samples(tmp_path):
    paths = [tmp_path / f"{length}.wav" for length in range(1, 30)]
    for path in paths:
        soundfile.write(path, np.zeros(int(path.stem)), 16000)
    paths[7].write_text("not audio")
    skipped, progress = [], []
    lengths = dict(
        decode_each(paths, 16000, len, skipped.append, lambda *step: progress.append(step))
    )
    assert lengths == {path: int(path.stem) for path in paths if path != paths[7]}
    assert len(skipped) == 1
    assert str(paths[7]) in skipped[0]
    assert progress == [(done, 29) for done in range(1, 30)]


@pytest.mark.parametrize("start", ["", "./", "{root}/", "/home/ann/corpus/", "C:\\corpus\\"])
def test_a_testing_list_is_honoured_however_its_paths_begin(tmp_path, start):
    touch(tmp_path, "open/1.wav", "open/2.wav", "close/1.wav", "close/open/1.wav")
    lines = (start.format(root=tmp_path) + name for name in ("close/open/1.wav", "open/2.wav"))
    (tmp_path / "testing_list.txt").write_text("\n\n".join(lines))
    words = training_files(find_word_folders(tmp_path, print), print).words
    assert names(tmp_path, words["open"] + words["close"]) == ["open/1.wav", "close/1.wav"]


def test_a_testing_list_that_matches_nothing_is_refused(tmp_path):
    touch(tmp_path, "open/1.flac")
    (tmp_path / "testing_list.txt").write_text("open/1.wav\n")
    with pytest.raises(OptionError, match=r"testing_list\.txt names none"):
        training_files(find_word_folders(tmp_path, print), print)


@pytest.mark.parametrize("name", ["unknown", "Silence", "noise", "_noise_"])
def test_a_folder_that_is_probably_no_word_draws_a_warning(tmp_path, name):
    touch(tmp_path, "open/1.wav", f"{name}/1.wav")
    warnings = []
    assert name in find_word_folders(tmp_path, warnings.append).words
    (warning,) = warnings
    assert name in warning and "_unknown_" in warning
