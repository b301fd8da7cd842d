"""Learning from a stream, through the library and on real voices."""

import itertools
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import avq
from avq.adaptation.adapter import export_model
from avq.adaptation.memory import MAX_UTTERANCES
from avq.adaptation.profile import Profile
from avq.audio.files import read_audio
from avq.enrollment.typed import typed_word
from avq.errors import LimitError, ModelError, OptionError
from avq.features.encoder import SPEECH, VECTOR
from avq.model.file import load_model, save_model
from avq.recognition.events import PhonemeFrames, Word
from avq.recognition.recognizer import Recognizer
from avq.vq import nearest
from commands import avq_command
from voices import DIGITS, GAP, RATE, digit_files, digits_recognizer, learn, misses, said


@pytest.fixture(scope="module")
def profile(digits, corpora):
    return learn(digits, said(corpora, range(5))).profile


@pytest.fixture(scope="module")
def running_speech(corpora):
    paths = sorted((corpora / "speech-en" / "dev" / "librispeech").glob("*.opus"))
    return np.concatenate([read_audio(path) for path in paths[:20]])


def arabic(corpora, words, takes):
    folder = corpora / "commands-ar" / "dev"
    paths = [folder / word / f"00000008_nohash_{take}.opus" for take in takes for word in words]
    return np.concatenate([part for path in paths for part in (read_audio(path), GAP)])


def misses_of_all_speakers(corpora, recognizer_for):
    without = adapted = 0
    for speaker in range(3):
        recognizer = recognizer_for(speaker)
        learned = learn(recognizer, said(corpora, range(5), speaker)).profile
        without += misses(recognizer, corpora, None, speaker)
        adapted += misses(recognizer, corpora, learned, speaker)
    return without, adapted


def test_fifty_utterances_cut_the_misses(corpora):
    without, adapted = misses_of_all_speakers(corpora, lambda s: digits_recognizer(corpora, s))
    assert adapted < 0.7 * without


def test_typed_words_improve(corpora):
    model = avq.load().model
    typed = Recognizer(replace(model, words=tuple(typed_word(model, word) for word in DIGITS)))
    without, adapted = misses_of_all_speakers(corpora, lambda _: typed)
    assert adapted < 0.85 * without


def test_a_replay_teaches_dcl_nothing_new_and_ucl_the_same_again(digits, corpora):
    def heaviest(**rule):
        model = replace(digits.model, calibration=digits.model.calibration.changed(adapting=rule))
        return learn(Recognizer(model), said(corpora, range(5))).profile.memory["weights"].max()

    assert 0.5 < heaviest() <= 1.001
    assert heaviest(fading=1e9) > 2  # S stays 0, which is UCL.


def test_other_words_are_not_learned_as_commands(corpora):
    recognizer = avq.load()
    others = [p.name for p in sorted((corpora / "commands-ar" / "dev").iterdir()) if p.is_dir()][
        :12
    ]
    learned = learn(recognizer, arabic(corpora, others, range(7))).profile
    later = arabic(corpora, others, range(7, 10))
    assert len(recognizer.recognize(later, RATE, profile=learned)) <= len(
        recognizer.recognize(later, RATE)
    )


def test_another_speaker_loses_nothing(digits, profile, corpora):
    assert misses(digits, corpora, profile, speaker=0) <= misses(digits, corpora, speaker=0) + 1


def test_one_word_does_not_crowd_out_the_others(digits, profile, corpora):
    later = learn(digits, np.tile(said(corpora, range(20), words=("one",)), 10), profile).profile
    assert len(later.memory) == MAX_UTTERANCES
    assert later.utterances >= profile.utterances + 200
    assert misses(digits, corpora, later) <= misses(digits, corpora, profile) + 5


def test_one_word_said_over_and_over_does_not_spread_to_its_rivals(corpora):
    without = adapted = 0
    for speaker, word in itertools.product(range(3), DIGITS):
        recognizer, words = digits_recognizer(corpora, speaker), (word,)
        opening = said(corpora, range(1), speaker)  # A word said alone teaches nothing.
        repeated = np.tile(said(corpora, range(10), speaker, words), 6)
        learned = learn(recognizer, np.concatenate([opening, repeated])).profile
        without += misses(recognizer, corpora, None, speaker, words)
        adapted += misses(recognizer, corpora, learned, speaker, words)
    assert adapted < without


def test_learning_touches_no_other_stream_and_no_profile(digits, profile, corpora):
    samples, before = said(corpora, range(5, 8)), profile.memory.tobytes()
    with digits.stream(rejections=True, phonemes=True) as stream:
        alone = digits.step([stream], [samples])[0] + stream.finish()
    learner = digits.stream(adapt=True, profile=profile)
    beside = digits.stream(rejections=True, phonemes=True)
    assert digits.step([learner, beside], [samples, samples])[1] + beside.finish() == alone
    assert profile.memory.tobytes() == before
    assert beside.profile is None


def test_a_profile_alone_learns_nothing(digits, profile, corpora):
    with digits.stream(profile=profile) as stream:
        stream.feed(said(corpora, range(5, 8)))
        stream.finish()
    assert stream.take_learning() is None
    assert stream.profile.memory.tobytes() == profile.memory.tobytes()


@pytest.mark.parametrize("mode", ["isolated", "spot"])
def test_events_do_not_depend_on_the_cuts(digits, corpora, running_speech, mode):
    samples = np.concatenate([said(corpora, range(3)), running_speech[: 20 * RATE]])

    def heard(size):
        with digits.stream(adapt=True, phonemes=True, mode=mode) as stream:
            chunks = (samples[start : start + size] for start in range(0, len(samples), size))
            events = [event for chunk in chunks for event in stream.feed(chunk)] + stream.finish()
        phonemes = [p for e in events if isinstance(e, PhonemeFrames) for p in e.phonemes]
        return [(e.word, e.start, e.end) for e in events if isinstance(e, Word)], phonemes

    words, phonemes = heard(len(samples))
    assert (words, phonemes) == heard(777)
    assert words
    assert not [a for a, b in itertools.pairwise(words) if a[0] == b[0] and b[1] + b[2] < 2 * a[2]]


def test_the_codebook_moves_toward_the_speech_and_its_anchor_holds_it_near(running_speech):
    recognizer = avq.load()
    frames = recognizer.frame_encoder.encode(running_speech)
    spoken = frames[frames[:, SPEECH] > 0, VECTOR]

    def after(repeats):
        profile = learn(recognizer, np.tile(running_speech, repeats)).profile
        return export_model(recognizer.model, profile).codebook.vectors

    def error(prototypes):
        return np.square(spoken - prototypes[nearest(spoken, prototypes)]).sum(1).mean()

    own, moved, settled = recognizer.model.codebook.vectors, after(12), after(36)
    assert error(moved) < error(own)
    assert np.abs(settled - own).max() < 1.5 * np.abs(moved - own).max()


def test_moving_the_codebook_shifts_no_threshold(digits, corpora, running_speech):
    shifts = learn(digits, running_speech).profile.shifts
    assert np.abs(shifts.vectors).max() > 0
    moved, samples = replace(Profile.blank(digits.model), shifts=shifts), said(corpora, range(2))
    assert digits.recognize(samples, RATE, rejections=True, profile=moved) == digits.recognize(
        samples, RATE, rejections=True
    )


def confidence_in(word, recognizer, samples, profile):
    event = recognizer.recognize(samples, RATE, profile=profile, sensitivity=1.0)[0]
    return next((c.confidence for c in (event, *event.alternatives) if c.word == word), 0)


def corrected_profile(digits, corpora, *words):
    """The speaker says "nine", and is corrected to each of the words in turn."""
    with digits.stream(adapt=True, rejections=True) as stream:
        event = stream.feed(said(corpora, (0,), words=("nine",)))[0]
        for word in words:
            stream.correct(event.start, word)
    return stream.profile


def test_a_correction_teaches_the_word_that_was_named(digits, corpora):
    later = said(corpora, (1,), words=("nine",))
    right, wrong = (corrected_profile(digits, corpora, word) for word in ("nine", "five"))
    for word, taught in (("nine", right), ("five", wrong)):
        assert confidence_in(word, digits, later, taught) > confidence_in(word, digits, later, None)


def test_a_second_correction_replaces_the_first(digits, corpora):
    twice = corrected_profile(digits, corpora, "two", "nine")
    assert [correction.word for correction in twice.corrections] == ["nine"]
    two = export_model(digits.model, twice).word("two")
    np.testing.assert_array_equal(two.templates, digits.model.word("two").templates)


def test_bad_corrections_are_refused(digits, corpora):
    with pytest.raises(OptionError, match="no word 'ten'"):
        corrected_profile(digits, corpora, "ten")
    with pytest.raises(LimitError, match="corrected enough"):
        corrected_profile(digits, corpora, "one", "two", "three", "four")
    with pytest.raises(OptionError, match="started at 3 s"):
        digits.stream(adapt=True).correct(3, "one")
    with pytest.raises(OptionError, match="a stream that adapts"):
        digits.stream().correct(0, "one")


def test_an_exported_model_hears_as_the_profile_does(digits, profile, corpora, tmp_path):
    save_model(export_model(digits.model, profile), tmp_path / "own.npz")
    exported = Recognizer(load_model(tmp_path / "own.npz"))
    assert misses(exported, corpora) <= misses(digits, corpora, profile) + 4
    assert misses(exported, corpora) < misses(digits, corpora)


def test_a_new_word_in_the_model_keeps_what_was_learned(digits, profile, corpora):
    words = (typed_word(digits.model, "telephone"), *digits.model.words)
    larger = Recognizer(replace(digits.model, words=words))
    assert misses(larger, corpora, profile) <= misses(digits, corpora, profile) + 3
    assert misses(larger, corpora, profile) < misses(larger, corpora)


def test_another_encoder_refuses_the_profile(digits, profile):
    with pytest.raises(ModelError, match="set aside"):
        digits.stream(profile=replace(profile, encoder="0123456789ab"))


def test_a_model_with_no_words_adapts_its_codebook(running_speech):
    recognizer = Recognizer(replace(avq.load().model, words=()))
    assert learn(recognizer, running_speech).take_learning().frames > 0


def test_an_adapting_stream_holds_under_a_megabyte(digits, profile, corpora):
    samples = said(corpora, range(12))
    tracemalloc.start()
    with digits.stream(adapt=True, phonemes=True, profile=profile) as stream:
        stream.feed(samples)
        unsaved = stream.take_learning()
        size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(unsaved.profile.memory) == MAX_UTTERANCES
    assert size < 2**20


def test_the_command_carries_learning_from_file_to_file(digits, corpora, tmp_path):
    save_model(digits.model, tmp_path / "digits.npz")
    paths = [digit_files(corpora, 1, word)[take] for take in range(8) for word in DIGITS]

    def right(*options):
        arguments = "recognize", "--json", "--model", tmp_path / "digits.npz", *options, *paths
        return sum(f"/{r['word']}/" in r["file"] for r in avq_command(*arguments).records)

    assert right("--adapt") > right()
