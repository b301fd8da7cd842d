"""The templates of a grammar's words, as they sound inside fluent speech."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from avq.arrays import Floats
from avq.decoding.graph import Lexicon
from avq.decoding.typed import UNKNOWN, TypedFrames, Way
from avq.dtw.match import align
from avq.model.model import Space
from avq.model.words import WordModel, variants_of

Sounds = tuple[str, ...]
_MAX_TEMPLATES = 16  # Of a word, since the search has a bit for each.
_NEARLY_ALL = 0.75


class SentenceWords(NamedTuple):
    """In one space."""

    lexicon: Lexicon
    thresholds: Floats
    sounds: list[Sounds]  # Of each template. A recorded one has none.

    @classmethod
    def of(
        cls,
        recorded: Sequence[WordModel | None],
        typed: Sequence[Sequence[Sounds]],
        maker: TypedFrames | None,
        space: Space,
    ) -> Self:
        """Each word has its model, if it was recorded, and the pronunciations to type it by."""
        ways = [fluent(sounds, maker) for variants in typed for sounds in variants if maker]
        made = iter(maker.templates(ways) if maker else ())
        rule, words, sounds = space.calibration.sentences, [], list[Sounds]()
        for word, variants in zip(recorded, typed, strict=True):
            slow = word.templates[word.typed_templates :] if word else ()
            own = [*slow, *(_hurried(t, rule.pace) for t in slow)][: _MAX_TEMPLATES - len(variants)]
            words.append([*(next(made) for _ in variants), *own])
            sounds += [*variants, *[()] * len(own)]
        thresholds = np.where([*map(bool, sounds)], rule.typed, rule.recorded).astype(np.float32)
        return cls(Lexicon.of(words, space.dimensions), thresholds, sounds)

    def template(self, index: int) -> Floats:
        return self.lexicon.vectors[slice(*self.lexicon.first_rows[index : index + 2])]


def _hurried(template: Floats, pace: float) -> Floats:
    count = max(round(pace * len(template)), 1)
    return template.take((2 * np.arange(count) + 1) * len(template) // (2 * count), 0)


def fluent(sounds: Sounds, maker: TypedFrames) -> Way:
    """A word at the pace of running speech, between any others."""
    lengths = maker.spelling.frames[[*map(maker.numbers.__getitem__, sounds)]]
    return Way(
        sounds,
        lengths.clip(1, maker.space.frames(maker.space.calibration.typing.max_phoneme)),
        UNKNOWN,
        UNKNOWN,
    )


def pronunciations_to_type(
    words: Sequence[WordModel | None], listed: Sequence[Sequence[Sounds]], maker: TypedFrames | None
) -> list[Sequence[Sounds]]:
    """Return the pronunciations of each word of a grammar, where `listed` are the dictionary's.

    Lone takes are slow and careful, so a recorded word gains from being typed as well. But names
    may be English while the takes are not, and a few of those then sound alike by chance. So the
    takes must sound very like the pronunciation, or fairly like it for nearly all the words.
    """
    if not maker:
        return [()] * len(words)
    rule, ways = maker.space.calibration.sentences, list[Sequence[Sounds]]()
    likeness = {}
    for place, (word, own) in enumerate(zip(words, listed, strict=True)):
        ways.append([sounds for sounds in own if maker.spelling.typeable.issuperset(sounds)])
        if word and word.phonemes:
            ways[place] = variants_of(word.phonemes)
        elif word and ways[place]:
            likeness[place] = max(
                _likeness(s, t, maker) for s in ways[place] for t in word.templates
            )
    alike = sum(score > rule.like_word for score in likeness.values())
    least = rule.like_word if alike >= _NEARLY_ALL * len(likeness) else rule.same_word
    return [own if likeness.get(place, 1) > least else () for place, own in enumerate(ways)]


def _likeness(sounds: Sounds, template: Floats, maker: TypedFrames) -> float:
    lengths = fluent(sounds, maker).lengths
    (typed,) = maker.templates([Way(sounds, lengths * (len(template) / lengths.sum()))])
    return align(typed, template)[0]
