"""Near twins: one of a pair is enrolled, and both are then said."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import cycle

import numpy as np

from avq.arrays import Floats, Seconds
from avq.evaluation.measures import TimedWord
from avq.grammar.dictionary import Sounds, look_up
from benchmarks.accuracy import tasks
from benchmarks.accuracy.scenes import LEVEL, spliced, word_of
from benchmarks.accuracy.tasks import RATE
from benchmarks.datasets import DIGITS, load_clips

MANDARIN = ("语音", "语言"), ("北京", "背景"), ("上海", "商行"), ("复旦", "饭店"), ("中国", "总工")
_WORDS = range(3, 8)  # In a phrase that is cut from running speech.
_PHONEMES = 32
_PREFIX: Sounds = "AH", "N"
_PREFIX_SECONDS: Seconds = 0.16
_BREATH: Seconds = 0.1  # A phrase is cut at pauses of this length.


@dataclass(frozen=True)
class Trial:
    """A command, by its phonemes or its takes; and audio in which it is and is not said."""

    name: str
    phonemes: Sounds = ()
    takes: Sequence[Floats] = field(default=(), repr=False)
    right: Sequence[Floats] = field(default=(), repr=False)
    wrong: Sequence[Floats] = field(default=(), repr=False)


def typed_sentences() -> Iterator[Trial]:
    """Each phrase of native running speech, typed as it is and with one change.

    The changes take turns: another word of as many phonemes, "un" before a word, and a long word
    without its first two phonemes, so that what is said has the prefix.
    """
    random, phrases = np.random.default_rng(0), [*_phrases()]
    vocabulary = sorted({look_up(word)[0] for words, _ in phrases for word in words})
    for (words, samples), change in zip(phrases, cycle(("word", "un", "word", "stem"))):
        sounds, text = [look_up(word)[0] for word in words], " ".join(words)
        yield Trial(text, sum(sounds, ()), right=[samples])
        place = int(random.integers(len(words)))
        if change == "word":
            own = sounds[place]
            others = [
                s
                for s in vocabulary
                if len(s) == max(len(own), 2) and s not in look_up(words[place])
            ]
            sounds[place] = others[random.integers(len(others))] if others else own[::-1]
        else:
            place = int(np.argmax([*map(len, sounds)]))
            sounds[place] = _PREFIX + sounds[place] if change == "un" else sounds[place][2:]
        yield Trial(
            f"{text} ({change}: {' '.join(sounds[place])})", sum(sounds, ()), wrong=[samples]
        )


def recorded_sentences(count: int = 10) -> Iterator[Trial]:
    """Three Arabic digits of one speaker, spliced. The twin has another, or a syllable more."""
    random = np.random.default_rng(0)
    for speaker, clips in tasks.by_speaker("commands-ar/dev").items():
        for _ in range(count):
            *words, other = (tasks.of_word(clips, word) for word in random.permutation(DIGITS)[:4])
            said = [[word_of(word[take]) for word in words] for take in range(9)]
            wrong = []
            for take, parts in enumerate(said[3:], 3):
                place, new = take % 3, word_of(other[take])
                if take >= 6:
                    loudest = int(np.abs(new).argmax()) - round(_PREFIX_SECONDS * RATE / 2)
                    syllable = new[max(loudest, 0) :][: round(_PREFIX_SECONDS * RATE)]
                    new = np.concatenate([syllable, parts[place]])
                wrong.append(spliced([*parts[:place], new, *parts[place + 1 :]], 0))
            right = [spliced(parts, 0) for parts in said]
            name = " ".join([speaker, *(word[0].label for word in words)])
            yield Trial(name, takes=right[:3], right=right[3:], wrong=wrong)


def mandarin_words() -> Iterator[Trial]:
    """Each word of each close pair in turn, from the speaker's first three takes."""
    for speaker, clips in tasks.by_speaker("commands-zh/dev").items():
        for pair in MANDARIN:
            for word, other in pair, pair[::-1]:
                right, wrong = ([c.samples for c in tasks.of_word(clips, w)] for w in (word, other))
                if len(right) > 3:
                    yield Trial(f"{speaker} {word}", takes=right[:3], right=right[3:], wrong=wrong)


def _phrases() -> Iterator[tuple[list[str], Floats]]:
    for clip in load_clips("speech-en/dev"):
        if clip.label == "speechocean":
            continue
        groups: list[list[TimedWord]] = []
        for word in tasks.transcript(clip):
            if not groups or word[0] - groups[-1][-1][1] >= _BREATH:
                groups.append([])
            groups[-1].append(word)
        for group in groups:
            words = [word for _, _, word in group]
            known = len(words) in _WORDS and all(map(look_up, words))
            if known and sum(len(look_up(word)[0]) for word in words) <= _PHONEMES:
                start, end = (
                    round(max(group[0][0] - 0.03, 0) * RATE),
                    round((group[-1][1] + 0.05) * RATE),
                )
                cut = clip.samples[start:end]
                yield words, spliced([cut * np.float32(LEVEL / tasks.speech_level(cut))], 0)
