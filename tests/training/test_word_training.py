"""Takes, templates, thresholds and typed words, through the library."""

from dataclasses import replace

import numpy as np
import pytest

from avq.audio.files import read_audio
from avq.enrollment.fitting import KEPT_TAKES
from avq.enrollment.takes import TakeFinder
from avq.enrollment.typed import typed_word
from avq.enrollment.words import fit_words, odd_takes
from avq.errors import AudioError, LimitError, OptionError
from avq.grammar.text import pronounce
from avq.model.file import load_model
from avq.recognition.recognizer import Recognizer
from avq_client.example import EXAMPLE_WORDS, example_path

RATE = 16000
SHIPPED = load_model()
WORDLESS = replace(SHIPPED, words=())


@pytest.fixture(scope="module")
def arabic(corpora):
    """A function that gives one speaker's ten recordings of a word."""

    def recordings(word, speaker=0):
        paths = sorted((corpora / "commands-ar" / "dev" / word).iterdir())
        return [read_audio(path) for path in paths[10 * speaker :][:10]]

    return recordings


def takes(clips):
    return [*map(TakeFinder(SHIPPED).take, clips)]


def heard(model, clip, **options):
    return [word.word for word in Recognizer(model).recognize(clip, RATE, **options)]


def spoken(clip):
    (take,) = takes([clip])
    return clip[round(take.start * RATE) : round(take.end * RATE)]


@pytest.mark.parametrize(("count", "least"), [(1, 30), (3, 36)])
def test_few_takes_teach_a_word_and_no_other(arabic, count, least):
    right = wrong = 0
    for speaker in range(6):
        model = fit_words(WORDLESS, {"ثلاثة": takes(arabic("three", speaker)[:count])})
        right += sum(heard(model, clip) == ["ثلاثة"] for clip in arabic("three", speaker)[3:])
        wrong += sum(bool(heard(model, clip)) for clip in arabic("one", speaker))
    assert right >= least
    assert wrong <= 1


def test_adding_a_word_leaves_the_others_as_they_were(arabic):
    model = fit_words(SHIPPED, {"one": takes(arabic("one")[:3])})
    assert model.without_word("one").identity == SHIPPED.identity
    assert heard(model, arabic("one")[5]) == ["one"]


def test_extending_a_word_is_the_same_as_training_on_all_its_takes(arabic):
    all_takes = takes(arabic("two")[:5])
    in_parts = fit_words(fit_words(WORDLESS, {"two": all_takes[:2]}), {"two": all_takes[2:]})
    at_once = fit_words(WORDLESS, {"two": all_takes})
    np.testing.assert_allclose(in_parts.words[0].templates, at_once.words[0].templates, atol=0.05)
    assert in_parts.words[0].thresholds == pytest.approx(at_once.words[0].thresholds, abs=0.01)


def test_extending_a_well_trained_word_keeps_what_it_knew(arabic):
    model = fit_words(SHIPPED, {"yes": takes(arabic("ok")[:3])})
    assert heard(model, arabic("ok")[5]) == ["yes"]
    assert tuple(heard(model, read_audio(example_path()))) == EXAMPLE_WORDS
    assert len(model.word("yes").takes) == KEPT_TAKES
    assert model.word("yes").take_count == SHIPPED.word("yes").take_count + 3


def test_counter_examples_make_a_near_word_less_likely(arabic):
    taught = {"seven": takes(arabic("seven")[:3])}
    plain, warned = (
        fit_words(WORDLESS, taught),
        fit_words(WORDLESS, taught, arabic("four")[:5] + arabic("nine")[:5]),
    )

    def confidence(model, clips):
        recognizer = Recognizer(model)
        return [recognizer.recognize(clip, RATE, sensitivity=1)[0].confidence for clip in clips]

    near = arabic("four")[5:] + arabic("nine")[5:]
    assert max(confidence(warned, near)) < max(confidence(plain, near))
    assert np.median(confidence(warned, arabic("seven")[3:])) > 0.5


@pytest.mark.parametrize("mode", ["isolated", "spot"])
def test_a_phrase_is_told_from_its_first_word(arabic, mode):
    short = arabic("three")
    long = [
        np.concatenate([spoken(a), spoken(b)]) for a, b in zip(short, arabic("five"), strict=True)
    ]
    model = fit_words(WORDLESS, {"short": takes(short[:5]), "long": takes(long[:5])})
    assert heard(model, short[6], mode=mode) == ["short"]
    assert heard(model, long[6], mode=mode) == ["long"]


def test_a_take_of_another_word_is_the_odd_one(arabic):
    def odd(clips):
        return odd_takes([take.vectors for take in takes(clips)], SHIPPED.space)

    assert odd(arabic("two")[:3]) == []
    assert odd([*arabic("two")[:2], arabic("four")[0]]) == [2]


def test_silence_and_speeches_are_no_takes(corpora):
    with pytest.raises(AudioError, match="silent"):
        takes([np.zeros(RATE, np.float32)])
    sentence = spoken(read_audio(corpora / "speech-en/dev/arctic/bdl_b0001.opus"))
    with pytest.raises(LimitError, match="record the word by itself"):
        takes([np.tile(sentence, 8)])


def test_typed_words_are_heard_with_no_recording():
    model = WORDLESS
    for word in SHIPPED.vocabulary:
        model = model.with_word(typed_word(model, word))
    assert tuple(heard(model, read_audio(example_path()))) == EXAMPLE_WORDS


def test_another_language_is_typed_as_phonemes_and_mixes_with_takes(arabic):
    model = fit_words(WORDLESS, {"two": takes(arabic("two")[:3])})
    model = model.with_word(typed_word(model, "خمسة", ["hh", "AA1", "M", "S", "AH"]))
    assert "خمسة" in heard(model, arabic("five")[0], sensitivity=0.99)
    assert heard(model, arabic("two")[5]) == ["two"]


def test_typing_and_takes_add_to_each_other_in_either_order(arabic):
    taught = {"two": takes(arabic("two")[:3])}
    typed_first = fit_words(WORDLESS.with_word(typed_word(WORDLESS, "two")), taught).word("two")
    typed_last = typed_word(fit_words(WORDLESS, taught), "two")
    for word in (typed_first, typed_last):
        assert (len(word.templates), word.take_count, word.phonemes) == (3, 3, ("T", "UW"))


def test_spelling_is_looked_up_as_people_type_it():
    usual = pronounce("Lights_on, don\N{RIGHT SINGLE QUOTATION MARK}t!").variants[0]
    assert " ".join(usual) == "L AY T S AA N D OW N T"


@pytest.mark.parametrize(
    ("text", "phonemes", "fix"),
    [
        ("пять", None, "give its phonemes"),
        ("?!", None, "nothing to say"),
        ("x", ["Q"], "no phoneme 'Q'"),
    ],
)
def test_what_cannot_be_typed_says_the_fix(text, phonemes, fix):
    with pytest.raises(OptionError, match=fix):
        typed_word(WORDLESS, text, phonemes)
