"""Real speech, spliced and mixed into what people say in a room."""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import soundfile

from avq.arrays import Floats, Seconds
from avq.datasets.corpora import find_corpora
from benchmarks.accuracy import tasks
from benchmarks.accuracy.tasks import COMMANDS, QUIET, RATE, speech_level
from benchmarks.datasets import Clip, load_clips

LEVEL = 0.05  # Of every spliced word.
AROUND: Seconds = 1.5  # The background runs on for this long before and after.
TWO_WORDS = ("go left", "go right", "go up", "go down")
_FADE = 80  # Samples at each end of a word that is cut out.
_KITCHEN_SAMPLES = 2048  # 128 ms.


class Scene(NamedTuple):
    name: str
    samples: Floats
    said: tuple[str, ...]  # What should be heard, in order.


def over_talk(decibels: float) -> Iterator[Scene]:
    """Each shipped word, with someone else talking that far under it."""
    random = np.random.default_rng(0)
    for clip in _commands():
        yield Scene(_name(clip), with_talk(clip.samples, decibels, random), (clip.label,))


def after_prompt(gap: Seconds, decibels: float) -> Iterator[Scene]:
    """Each shipped word, `gap` after a sentence that the microphone heard that far under it."""
    sentences = [clip for clip in load_clips("speech-en/dev") if clip.label == "arctic"]
    for clip, sentence, room in zip(_commands(), cycle(sentences), cycle(load_clips("rooms/dev"))):
        end = round(tasks.transcript(sentence)[-1][1] * RATE)
        echo = tasks.in_room(sentence.samples[:end], room)
        echo *= LEVEL * 10 ** (-decibels / 20) / echo.std()
        samples = spliced([np.zeros(end, np.float32), word_of(clip)], gap)
        samples[round(tasks.GAP * RATE) :][: len(echo)] += echo
        yield Scene(_name(clip), samples, (clip.label,))


def two_word_commands(gap: Seconds, folder: str = "commands-en/dev") -> Iterator[Scene]:
    for clips in tasks.by_speaker(folder).values():
        for phrase in TWO_WORDS:
            for parts in zip(
                *(tasks.of_word(clips, word) for word in phrase.split()), strict=False
            ):
                yield Scene(_name(*parts), spliced([*map(word_of, parts)], gap), (phrase,))


def two_word_takes(count: int = 5) -> dict[str, list[Floats]]:
    """Takes of each two-word command, with no pause, from as many training speakers."""
    takes: dict[str, dict[str, Floats]] = {phrase: {} for phrase in TWO_WORDS}
    for scene in two_word_commands(0.05, "commands-en/train"):
        if len(by_speaker := takes[scene.said[0]]) < count:
            by_speaker[scene.name.split("/")[1].split("_")[0]] = scene.samples
    return {phrase: [*by_speaker.values()] for phrase, by_speaker in takes.items()}


def runs(gap: Seconds, length: int = 3) -> Iterator[Scene]:
    """Each speaker's commands, shuffled and said `length` at a time."""
    random = np.random.default_rng(0)
    for clips in tasks.by_speaker("commands-en/dev").values():
        said = iter(tasks.shuffled([clip for clip in clips if clip.label in COMMANDS], random))
        for run in zip(*[said] * length, strict=False):
            labels = tuple(clip.label for clip in run)
            yield Scene(_name(*run), spliced([*map(word_of, run)], gap), labels)


def wake_and_command(phrases: Sequence[Clip], gap: Seconds, decibels: float) -> Iterator[Scene]:
    """A wake phrase and a command, in a room over talk. With no phrases, the word alone."""
    random, rooms = np.random.default_rng(0), cycle(load_clips("rooms/dev"))
    commands = tasks.shuffled(_commands(), random)
    for index, command in enumerate(commands[: 2 * len(phrases)] or commands):
        parts = (phrases[index // 2], command) if phrases else (command,)
        samples = tasks.in_room(spliced([*map(word_of, parts)], gap), next(rooms))
        said = tuple(clip.label for clip in parts) if phrases else ()
        yield Scene(_name(*parts), with_talk(samples, decibels, random), said)


def strings(clips: Sequence[Clip], count: int, random: np.random.Generator) -> Iterator[Scene]:
    """Four to seven of one speaker's lone words, spliced with no gap."""
    for _ in range(count):
        parts = [clips[index] for index in random.integers(len(clips), size=random.integers(4, 8))]
        labels = tuple(clip.label for clip in parts)
        yield Scene(_name(*parts), spliced([*map(word_of, parts)], 0), labels)


def orders(decibels: float | None = None) -> Iterator[tuple[Clip, dict[str, Any]]]:
    """Each coffee order, with the kitchen that far under it, and its slots."""
    folder, random = find_corpora() / "orders-en", np.random.default_rng(0)
    slots = json.loads((folder / "dev.json").read_text())
    kitchen = soundfile.read(folder / "kitchen.opus", dtype="float32")[0]
    for clip in load_clips("orders-en/dev"):
        samples = clip.samples
        if decibels is not None:
            noise = kitchen[random.integers(len(kitchen) - len(samples)) :][: len(samples)]
            gain = _loudest_block(samples) / _loudest_block(noise) * 10 ** (-decibels / 20)
            samples = samples + noise * np.float32(gain)
        yield Clip(clip.path, samples, RATE), slots[clip.path.stem]


def with_talk(samples: Floats, decibels: float, random: np.random.Generator) -> Floats:
    padded = np.pad(samples, round(AROUND * RATE))
    talk = _talk()[random.integers(len(_talk()) - len(padded)) :][: len(padded)]
    return padded + talk * np.float32(speech_level(samples) / talk.std() * 10 ** (-decibels / 20))


def spliced(parts: Sequence[Floats], gap: Seconds) -> Floats:
    """Join parts `gap` apart, in a microphone's hiss."""
    between = np.zeros(round(gap * RATE), np.float32)
    joined = np.concatenate([piece for part in parts for piece in (between, part)][1:])
    samples = np.pad(joined, round(tasks.GAP * RATE))
    return samples + np.random.default_rng(0).normal(0, QUIET, len(samples)).astype(np.float32)


@cache
def word_of(clip: Clip) -> Floats:
    """Cut a clip's word out, by its model-labelled times or else by loudness, at the one level."""
    folder = clip.path.parents[1]
    times = folder.match("commands-en/dev") and tasks.reference("commands-en/dev.ctm")
    if times and (spoken := times.get(_name(clip))):
        start, end = (round(seconds * RATE) for seconds in spoken[0][:2])
    else:
        start, end = _loud_span(clip.samples)
    word = clip.samples[start:end] * np.float32(LEVEL / speech_level(clip.samples[start:end]))
    word[:_FADE] *= np.linspace(0, 1, _FADE, dtype=np.float32)
    word[-_FADE:] *= np.linspace(1, 0, _FADE, dtype=np.float32)
    return word


def _loud_span(samples: Floats) -> tuple[int, int]:
    """What lies within 30 dB of the peak and 10 dB over the background, with gaps up to 0.3 s."""
    hop = RATE // 100
    # Differences lift a fricative toward the vowels, and leave out hum.
    blocks = samples[: len(samples) // hop * hop].reshape(-1, hop)
    power = np.square(blocks[:, 1:] - 0.9 * blocks[:, :-1]).mean(1)
    floor = min(max(power.max() / 1000, 10 * np.percentile(power, 10)), power.max() / 10)
    loud = np.flatnonzero(power >= floor)
    stretches = np.split(loud, np.flatnonzero(np.diff(loud) > 30) + 1)
    word = max(stretches, key=lambda stretch: power[stretch].sum())
    return max(int(word[0]) - 1, 0) * hop, (int(word[-1]) + 2) * hop


def _loudest_block(samples: Floats) -> float:
    blocks = samples[: len(samples) // _KITCHEN_SAMPLES * _KITCHEN_SAMPLES]
    return float(np.sqrt(np.square(blocks).reshape(-1, _KITCHEN_SAMPLES).mean(1).max()))


@cache
def _talk() -> Floats:
    """The dev sentences at one level, end to end, without the quiet around each."""
    parts = []
    for clip in tasks.shuffled(load_clips("speech-en/dev"), np.random.default_rng(0)):
        if words := tasks.transcript(clip):
            part = clip.samples[round(words[0][0] * RATE) : round(words[-1][1] * RATE)]
            parts.append(part / part.std())
    return np.concatenate(parts)


def _commands() -> list[Clip]:
    return [clip for clip in load_clips("commands-en/dev") if clip.label in COMMANDS]


def _name(*clips: Clip) -> str:
    return " ".join(f"{clip.label}/{clip.path.stem}" for clip in clips)
