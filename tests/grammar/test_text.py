"""English text as people say it."""

import random

import pytest

import avq
from avq.grammar import dictionary
from avq.grammar.text import normalised, pronounce, readings


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("7", "seven"),
        ("101", "one oh one"),
        ("101", "a hundred and one"),
        ("2,700", "twenty seven hundred"),
        ("21.5", "twenty one point five"),
        ("21st", "twenty first"),
        ("50%", "fifty percent"),
        ("-5°C", "minus five degrees celsius"),
        ("$1", "one dollar"),
        ("3:05", "three oh five"),
        ("A/C", "a c"),
        ("+", "plus"),
        ("lights_on", "lights on"),
        ("lamp-2", "lamp two"),
        ("Stop!", "stop"),
    ],
)
def test_numbers_symbols_and_hyphens(written, said):
    assert tuple(said.split()) in readings(normalised(written))


@pytest.mark.parametrize(
    ("text", "sounds"),
    [
        ("read", ["R EH D", "R IY D"]),
        ("close the door", ["K L OW S DH AH D AO R", "K L OW Z DH AH D AO R"]),
        ("wi-fi", ["W AY F AY"]),
        ("Café", ["K AH F EY", "K AE F EY"]),
        ("don\N{RIGHT SINGLE QUOTATION MARK}t", ["D OW N T"]),
    ],
)
def test_every_pronunciation_with_those_that_matter_first(text, sounds):
    variants, guessed = pronounce(text)
    assert ([*map(" ".join, variants[: len(sounds)])], guessed) == (sounds, False)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("turn (on|off) the light", "belongs in a grammar"),
        ("灯", "as English"),
        ("...", "nothing to say"),
    ],
)
def test_what_cannot_be_said_is_refused_with_the_cause(text, cause):
    with pytest.raises(avq.OptionError, match=cause):
        pronounce(text)


def test_most_words_that_the_dictionary_lacks_are_guessed_exactly(monkeypatch):
    lines = dictionary._text().splitlines()[1:]
    words = {line.split()[0] for line in random.Random(0).sample(lines, 300)}
    truths = {word: dictionary.look_up(word) for word in words if word.isalpha()}
    rest = "".join(f"\n{line}" for line in lines if line.split()[0] not in truths) + "\n"
    monkeypatch.setattr(dictionary, "_text", lambda: rest)
    index = dictionary._index.__wrapped__()
    monkeypatch.setattr(dictionary, "_index", lambda: index)
    right = [dictionary.guess.__wrapped__(word) in truth for word, truth in truths.items()]
    assert 0.58 < sum(right) / len(right) < 0.9  # More would mean that it had seen them.
    assert pronounce("zorvia").guessed
