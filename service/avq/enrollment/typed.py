"""Words that were typed, not said: a template strung together from its phonemes."""

import lzma
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray

from avq.arrays import Floats
from avq.decoding.second_look import side_by_side
from avq.errors import LimitError, OptionError
from avq.features.encoder import unit_length
from avq.model.model import SILENCE, Model, Space, Spelling
from avq.model.words import MAX_TEMPLATES, WordModel, word_name

MAX_PHONEMES = 40
_MANNERS = 2  # Templates of a typed word: one careful and one hasty.
# Haste, a telephone and a noise gate all swallow these at the edges of a word.
_FAINT = {"F", "HH", "K", "P", "S", "T", "TH", "V", "Z"}


def typed_word(model: Model, text: str, phonemes: Sequence[str] | None = None) -> WordModel:
    """Make a word from its English spelling, or from the given ARPAbet phonemes.

    If the model has the word from takes, it keeps what they taught.
    """
    name = word_name(text)
    if model.spelling is None:
        raise OptionError("this model cannot take typed words: start from the shipped model")
    # CMUdict marks stress with digits, which the codebook does not tell apart.
    sounds = tuple(sound.upper().rstrip("012") for sound in phonemes or pronounce(name))
    if len(sounds) > MAX_PHONEMES:
        raise LimitError(
            f"a typed word may have at most {MAX_PHONEMES} phonemes, not {len(sounds)}"
        )
    typeable = np.array(model.spelling.phonemes)[model.spelling.centres.any(1)].tolist()
    known = sorted(set(typeable) - {SILENCE})
    for sound in sounds:
        if sound not in known:
            raise OptionError(
                f"the model has no phoneme {sound!r}; it has {' '.join(known) or 'no ARPAbet ones'}"
            )
    typed = typed_forms(model, name, sounds)
    if name not in model.vocabulary:
        return typed
    old = model.word(name)
    if len(old.templates) == typed_templates(old):
        return replace(typed, sensitivity=old.sensitivity)
    second = old.second_look and typed.second_look and _retyped(old.second_look, typed.second_look)
    return replace(_retyped(old, typed), second_look=second)


def typed_forms(model: Model, name: str, sounds: tuple[str, ...]) -> WordModel:
    """Return a word that is only typed, with its second look if the model has one."""
    assert model.spelling
    rule, look = model.calibration.typing, model.second_look
    manners = (1.0, 1.0), (rule.hasty_pace, rule.hasty_edge)
    timings = [_places(model.spelling, model.space, sounds, *manner) for manner in manners]

    def form(space: Space, templates: Iterable[Floats]) -> WordModel:
        thresholds = (space.calibration.thresholds.typed,) * _MANNERS
        return WordModel(name, tuple(templates), thresholds, phonemes=sounds)

    word = form(model.space, (_frames(model.spelling, sounds, places) for places in timings))
    if not look:
        return word
    pairs = zip(word.templates, timings, strict=True)
    joint = (side_by_side(own, _frames(look.spelling, sounds, at), look.share) for own, at in pairs)
    return replace(word, second_look=form(model.second_space, joint))


def _retyped(old: WordModel, typed: WordModel) -> WordModel:
    """Put the typed templates before a word's recorded ones."""
    recorded = range(typed_templates(old), len(old.templates))[: MAX_TEMPLATES - _MANNERS]
    return replace(
        old,
        templates=typed.templates + old.templates[recorded.start : recorded.stop],
        thresholds=typed.thresholds + old.thresholds[recorded.start : recorded.stop],
        phonemes=typed.phonemes,
        personal=tuple(_MANNERS + recorded.index(i) for i in old.personal if i in recorded),
    )


def typed_templates(word: WordModel) -> int:
    """Return how many of a word's templates, the first ones, were typed."""
    return _MANNERS if word.phonemes else 0


def pronounce(text: str) -> list[str]:
    """Look up each word of `text` in CMUdict."""
    sounds = []
    for word in re.findall(
        r"\w+(?:'\w+)*",
        text.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").replace("_", " "),
    ) or [text]:
        entry = _dictionary().partition(f"\n{word} ")[2].partition("\n")[0]
        if not entry:
            raise OptionError(
                f"the English dictionary lacks {word!r}: spell out any numbers, give the phonemes"
                " (as in --phonemes 'F UH N F'), or record takes"
            )
        sounds += entry.split()
    return sounds


@cache
def _dictionary() -> str:
    return (
        "\n"
        + lzma.decompress(
            (files("avq.enrollment") / "cmudict" / "cmudict.txt.xz").read_bytes()
        ).decode()
    )


def _places(
    spelling: Spelling, space: Space, sounds: Sequence[str], pace: float, edge: float
) -> NDArray[np.float64]:
    """Return where in the word each frame lies. 2.5 is halfway through sounds[2]."""
    rule, usual = space.calibration.typing, spelling.frames[[*map(spelling.phonemes.index, sounds)]]
    # A short word is drawled when said alone; a long phrase keeps the pace of running speech.
    lengths = usual * (1 + rule.drawl / len(sounds)) * pace
    strong = np.array([sound not in _FAINT for sound in sounds])
    lengths[(strong.cumsum() == 0) | (strong[::-1].cumsum()[::-1] == 0)] *= edge
    edges = np.concatenate([[0], np.cumsum(lengths.clip(1, space.frames(rule.max_phoneme)))])
    return np.asarray(np.interp(np.arange(0.5, edges[-1]), edges, np.arange(len(edges))))


def _frames(spelling: Spelling, sounds: Sequence[str], places: NDArray[np.float64]) -> Floats:
    between_silences = np.pad([*map(spelling.phonemes.index, sounds)], Spelling.CONTEXT // 2)
    own = places.astype(int)
    contexts = between_silences[own[:, None] + np.arange(Spelling.CONTEXT)]
    inputs = Spelling.inputs(contexts, (places - own).astype(np.float32), len(spelling.phonemes))
    offsets = np.maximum(inputs @ spelling.hidden, 0) @ spelling.output
    return unit_length(spelling.centres[contexts[:, Spelling.CONTEXT // 2]] + offsets)
