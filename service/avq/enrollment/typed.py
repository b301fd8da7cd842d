"""Words that were typed, not said: a template strung together from its phonemes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from avq.arrays import Floats
from avq.decoding.typed import TypedFrames, Way
from avq.errors import OptionError
from avq.grammar.dictionary import Sounds, checked_phonemes
from avq.grammar.text import pronounce
from avq.model.model import Model, Space, Spelling
from avq.model.words import MAX_TEMPLATES, MAX_VARIANTS, OR, WordModel, variants_of, word_name

# Haste, a telephone and a noise gate all swallow these at the edges of a word.
_FAINT = {"F", "HH", "K", "P", "S", "T", "TH", "V", "Z"}


def typed_word(model: Model, text: str, phonemes: Sequence[str] | None = None) -> WordModel:
    """Make a word from its English spelling, or from ARPAbet phonemes with OR between variants.

    If the model has the word from takes, it keeps what they taught.
    """
    name = word_name(text)
    if model.spelling is None:
        raise OptionError("this model cannot take typed words: start from the shipped model")
    variants = variants_of(phonemes) if phonemes else pronounce(name).variants
    checked = (
        checked_phonemes(sounds, model.spelling.typeable) for sounds in variants[:MAX_VARIANTS]
    )
    typed = typed_forms(model, name, [*checked])
    if name not in model.vocabulary:
        return typed
    old = model.word(name)
    if len(old.templates) == old.typed_templates:
        return replace(typed, sensitivity=old.sensitivity)
    second = old.second_look and typed.second_look and _retyped(old.second_look, typed.second_look)
    return replace(_retyped(old, typed), second_look=second)


def guess_warnings(text: str) -> list[str]:
    """Say so if the dictionary lacks a word of a typed text."""
    variants, guessed = pronounce(text)
    warning = (
        f"guessed that {text!r} sounds like {' '.join(variants[0])}: if not, give its phonemes"
    )
    return [warning] * guessed


def typed_forms(model: Model, name: str, variants: Sequence[Sounds]) -> WordModel:
    """Return a word that is only typed, with its second look if the model has one."""
    assert model.spelling
    rule = model.calibration.typing
    ways = [
        Way(sounds, _lengths(model.spelling, model.space, sounds, *manner))
        for sounds in variants
        for manner in ((1.0, 1.0), (rule.hasty_pace, rule.hasty_edge))
    ]
    phonemes = sum(((OR, *sounds) for sounds in variants), ())[1:]

    def form(maker: TypedFrames) -> WordModel:
        thresholds = (maker.space.calibration.thresholds.typed,) * len(ways)
        return WordModel(name, tuple(maker.templates(ways)), thresholds, phonemes=phonemes)

    second = form(TypedFrames(model, second_look=True)) if model.second_look else None
    return replace(form(TypedFrames(model, second_look=False)), second_look=second)


def _retyped(old: WordModel, typed: WordModel) -> WordModel:
    """Put the typed templates before a word's recorded ones."""
    count = len(typed.templates)
    recorded = range(old.typed_templates, len(old.templates))[: MAX_TEMPLATES - count]
    return replace(
        old,
        templates=typed.templates + old.templates[recorded.start : recorded.stop],
        thresholds=typed.thresholds + old.thresholds[recorded.start : recorded.stop],
        phonemes=typed.phonemes,
        personal=tuple(count + recorded.index(i) for i in old.personal if i in recorded),
    )


def _lengths(spelling: Spelling, space: Space, sounds: Sounds, pace: float, edge: float) -> Floats:
    """Return the frames of each phoneme, in a word that is said alone."""
    rule, usual = space.calibration.typing, spelling.frames[[*map(spelling.phonemes.index, sounds)]]
    # A short word is drawled when said alone; a long phrase keeps the pace of running speech.
    lengths = usual * (1 + rule.drawl / len(sounds)) * pace
    strong = np.array([sound not in _FAINT for sound in sounds])
    lengths[(strong.cumsum() == 0) | (strong[::-1].cumsum()[::-1] == 0)] *= edge
    return np.asarray(lengths.clip(1, space.frames(rule.max_phoneme)))
