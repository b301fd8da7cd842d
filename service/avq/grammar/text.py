"""Written text as people say it: numbers, symbols, hyphens and names."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice, product
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from avq.errors import OptionError
from avq.grammar.dictionary import Sounds, guess, look_up

if TYPE_CHECKING:
    from unicode_rbnf import RbnfEngine

Words: TypeAlias = tuple[str, ...]

MAX_READINGS = 8  # Of one piece of text.
MAX_LETTERS = 40  # Of a word that is guessed.
_MAX_NUMBER_DIGITS = 9  # A longer number is read digit by digit.
_SYMBOLS = {
    "%": "percent", "+": "plus", "&": "and", "@": "at", "=": "equals", "#": "number", "*": "star",
    "°": "degrees", "°c": "degrees celsius", "°f": "degrees fahrenheit",
}  # fmt: skip
_CURRENCIES = {"$": "dollar", "€": "euro", "£": "pound"}
_FRACTIONS = {"1/2": ("half", "a half", "one half"), "1/4": ("a quarter", "one quarter")}
_PUNCTUATION = ".,;:!?\"'…¡¿“”„«»。，、？！؟،"  # noqa: RUF001
_PIECE = re.compile(
    r"[$€£]\d+|\d+/\d+|\d+:\d\d|\d+(?:st|nd|rd|th)\b|\d+(?:,\d{3})*(?:\.\d+)?|°[cf]\b"
    r"|[^\W\d_]+(?:'[^\W\d_]+)*|\S"
)
_WEAK_VOWELS = {"AH", "IH"}
_SMALL_WORDS = {"a", "an", "and", "for", "the", "to"}
_LATIN = str.maketrans({"ß": "ss", "ø": "o", "æ": "ae", "œ": "oe", "ł": "l", "đ": "d"})


class Pronunciation(NamedTuple):
    variants: tuple[Sounds, ...]  # The commonest first.
    guessed: bool


def normalised(text: str) -> str:
    """Return text in the form in which a grammar's words are compared."""
    return " ".join(unicodedata.normalize("NFC", text.lower()).replace("’", "'").split())  # noqa: RUF001


def without_punctuation(token: str) -> str:
    return token.strip(_PUNCTUATION)


def readings(token: str, language: str = "en") -> list[Words]:
    """Return the ways to say a piece of normalised text that has no space in it."""
    token = without_punctuation(token)
    if not _is_english(language):
        numbers = number_words(int(token), language) if re.fullmatch(r"\d{1,9}", token) else []
        return numbers or [tuple(filter(None, token.split("-")))]
    if token in ("-", "\N{MINUS SIGN}") or re.match(r"-\d", token):
        return [("minus", *rest) for rest in readings(token[1:])]
    if look_up(token) or not re.search(r"[\d\W_]", _in_latin_letters(token)):
        return [(token,)] if token else [()]
    if re.fullmatch(r"[a-z]([./][a-z])+", token):  # Letters, as in "a/c" and "p.m".
        return [tuple(re.findall("[a-z]", token))]
    if "-" in token and look_up(joined := token.replace("-", "")):
        return [(joined,)]
    return _joined(map(_piece_readings, _PIECE.findall(token)))


def number_words(number: float, language: str) -> list[Words]:
    """Return the ways to say a number, or none if the language's are not known."""
    whole, _, decimals = f"{abs(number):.6f}".rstrip("0").partition(".")
    if not (engine := _engine(language)):
        return []
    if not _is_english(language):
        forms = engine.format_number(number if decimals else int(number)).text_by_ruleset.values()
        return [*dict.fromkeys(_split(form) for form in forms)]
    plain = _split(engine.format_number(int(whole)).text)
    ways = [plain]
    if int(whole) > 100 and (rest := int(whole) % 100) > 0:
        tail = len(_split(engine.format_number(rest).text))
        ways.append((*plain[:-tail], "and", *plain[-tail:]))
    ways += [("a", *way[1:]) for way in ways if way[0] == "one" and len(way) > 1]
    if 1000 < int(whole) < 10_000 and int(whole) % 1000 and not int(whole) % 100:
        ways.append((*number_words(int(whole) // 100, language)[0], "hundred"))
    if decimals:
        ends = [("point", *_digits(decimals)), *[("and", "a", "half")] * (decimals == "5")]
        ways = _joined([ways, ends])
    return [("minus",) * (number < 0) + way for way in ways]


def pronounce_word(word: str) -> Pronunciation:
    """Return how a word of `readings` sounds in English."""
    letters = _in_latin_letters(word)
    if variants := look_up(word) or look_up(letters):
        return Pronunciation(tuple(variants), guessed=False)
    if not re.fullmatch(rf"[a-z']{{1,{MAX_LETTERS}}}", letters):
        raise OptionError(f"{word!r} cannot be read as English: give its phonemes, or record takes")
    sounds = guess(letters)
    spelt = tuple(sound for letter in letters if letter != "'" for sound in _letter(letter))
    if not sounds or not re.search("[aeiouy]", letters):
        return Pronunciation((spelt,), guessed=True)
    return Pronunciation((sounds, spelt) if len(letters) <= 3 else (sounds,), guessed=True)


def pronounce(text: str) -> Pronunciation:
    """Return the likeliest ways in which a whole English text sounds."""
    if found := re.search(r"[|;]|[(\[{<].*[)\]}>]", text):
        raise OptionError(
            f"{found[0]!r} belongs in a grammar, and a word is said as it is written:"
            " type each sentence by itself, or use --grammar"
        )
    ways = _joined(map(readings, normalised(text).split()))
    if not any(ways):
        raise OptionError(f"{text!r} has nothing to say in it: give its phonemes, or record takes")
    variants, guessed = [], False
    for words in ways:
        parts = [*map(pronounce_word, words)]
        guessed |= any(part.guessed for part in parts)
        usual = [part.variants[0] for part in parts]
        variants.append(((False, 0), sum(usual, ())))
        # Other ways differ in one word. Those that only change a weak vowel matter least.
        for place, part in enumerate(parts):
            for rank, other in enumerate(part.variants[1:], 1):
                weak = (
                    _WEAK_VOWELS.issuperset(set(other) ^ set(usual[place]))
                    or words[place] in _SMALL_WORDS
                )
                variants.append(
                    ((weak, rank), sum([*usual[:place], other, *usual[place + 1 :]], ()))
                )
    variants.sort(key=lambda variant: variant[0])
    return Pronunciation(tuple(dict.fromkeys(sounds for _, sounds in variants)), guessed)


def _piece_readings(piece: str) -> list[Words]:
    if piece in _SYMBOLS or piece in _FRACTIONS:
        return [*map(_split, _FRACTIONS.get(piece) or [_SYMBOLS[piece]])]
    if piece[0] in _CURRENCIES and piece[1:]:
        unit = _CURRENCIES[piece[0]] + "s" * (piece[1:] != "1")
        return [(*way, unit) for way in _piece_readings(piece[1:])]
    if not piece[0].isdecimal():
        return [()] if piece in f"-_/\N{EN DASH}{_PUNCTUATION}" else [(piece,)]
    digits = re.sub(r"\D", "", piece)
    if "/" in piece:
        return _joined(map(_piece_readings, piece.split("/")))
    if ":" in piece:
        hours, minutes = map(_piece_readings, piece.split(":"))
        return _joined([hours, [("o'clock",), ()] if piece.endswith(":00") else minutes])
    if len(digits) > _MAX_NUMBER_DIGITS or re.match(r"0\d", piece):
        return [*dict.fromkeys(_digits(digits, zero) for zero in ("zero", "oh"))]
    if piece[-1].isalpha():
        from unicode_rbnf import FormatPurpose

        engine = _engine("en")
        assert engine
        return [_split(engine.format_number(int(digits), FormatPurpose.ORDINAL).text)]
    ways = number_words(float(piece.replace(",", "")), "en")
    if piece == digits and len(digits) > 2:  # As in "room 101" and "1984".
        if len(digits) <= 4 and digits[-2:] != "00":
            ways += _joined([_piece_readings(digits[:-2]), _piece_readings(digits[-2:])[-1:]])
        ways.append(_digits(digits))
    return ways


def _joined(parts: Iterable[Iterable[Words]]) -> list[Words]:
    """Return the first few ways to take one of each part."""
    choices: Iterator[tuple[Words, ...]] = islice(product(*parts), MAX_READINGS)
    return [tuple(word for part in choice for word in part) for choice in choices]


def _digits(digits: str, zero: str = "zero") -> Words:
    return tuple(number_words(int(digit), "en")[0][0] if int(digit) else zero for digit in digits)


def _letter(letter: str) -> Sounds:
    return (look_up(f"{letter}.") or look_up(letter))[0]


def _split(text: str) -> Words:
    return tuple(normalised(text.replace("-", " ").replace("\N{SOFT HYPHEN}", "")).split())


def _in_latin_letters(word: str) -> str:
    """Drop the accents, and the marks that other scripts write their vowels with."""
    letters = unicodedata.normalize("NFKD", word).translate(_LATIN)
    return "".join(letter for letter in letters if unicodedata.category(letter)[0] != "M")


def _is_english(language: str) -> bool:
    return re.split("[-_]", language.lower())[0] == "en"


@cache
def _engine(language: str) -> "RbnfEngine | None":
    from hassil.numbers import get_rbnf_engine  # Slow to import, and most words need no number.

    try:
        return get_rbnf_engine(language)
    except ValueError:
        return None
