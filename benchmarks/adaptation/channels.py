"""Adaptation to a changed channel. Each stays the same from clip to clip, as a room does."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import soxr

from avq.features.encoder import VECTOR
from avq.recognition.events import PhonemeFrames
from avq.recognition.recognizer import Recognizer
from avq.vq import DCL, UCL, Gain
from benchmarks.accuracy.subject import Subject
from benchmarks.accuracy.tasks import COMMANDS, RATE, WORD_SECONDS, reference
from benchmarks.adaptation.trials import Player, User, shuffled
from benchmarks.adaptation.words import percent, rise, yes_or_no
from benchmarks.datasets import Clip, load_clips
from benchmarks.report import markdown_table

TELEPHONE_BAND = (300, 3400)
REVERBERATION_SECONDS = 0.6  # To fall by 60 dB.
NOISE_DECIBELS = 10  # Under the clip's loudest stretch.
LESSON_SECONDS = 120
TALKATIVE = 30  # Commands that a speaker must have, to be heard alone.
PLAIN_GAIN = Gain(0.005)


def telephone(clip: Clip, random: np.random.Generator) -> Clip:
    narrow = soxr.resample(clip.samples, clip.rate, 8000)
    size = _fft_size(len(narrow) + 800)
    low, high = TELEPHONE_BAND
    band = np.interp(
        np.fft.rfftfreq(size, 1 / 8000), [low - 100, low, high, high + 200], [0, 1, 1, 0]
    )
    samples = np.fft.irfft(np.fft.rfft(narrow, size) * band)[: len(narrow)]
    return replace(clip, samples=samples.astype(np.float32), rate=8000)


def reverberation(clip: Clip, random: np.random.Generator) -> Clip:
    length = len(clip.samples) + round(REVERBERATION_SECONDS * RATE)
    size = _fft_size(length)
    samples = np.fft.irfft(np.fft.rfft(clip.samples, size) * _room(size))[:length]
    return replace(clip, samples=samples.astype(np.float32))


def steady_noise(clip: Clip, random: np.random.Generator) -> Clip:
    energy = np.cumsum(np.square(clip.samples - clip.samples.mean()), dtype=np.float64)
    span = min(round(WORD_SECONDS * RATE), len(energy) - 1)
    level = np.sqrt((energy[span:] - energy[:-span]).max() / span) * 10 ** (-NOISE_DECIBELS / 20)
    start = random.integers(len(_pink_noise()))
    noise = _pink_noise().take(np.arange(start, start + len(clip.samples)), mode="wrap")
    return replace(clip, samples=clip.samples + np.float32(level) * noise)


CHANNELS: dict[str, Callable[[Clip, np.random.Generator], Clip]] = {
    "telephone band": telephone,
    "reverberation": reverberation,
    "steady noise": steady_noise,
}


def word_table(subject: Subject, player: Player) -> str:
    rows = []
    for name, channel in CHANNELS.items():
        clips = _through(channel, load_clips("commands-en/dev"))
        crowds = [_user(subject, clips, seed) for seed in range(3)]
        speakers = dict.fromkeys(clip.speaker for clip in clips)
        alone = [_user(subject, [c for c in clips if c.speaker == s], 0) for s in speakers]
        cases = {
            "2 minutes of all speakers": (crowds, _first_minutes),
            "half of one speaker's": (
                [user for user in alone if len(user.commands) >= TALKATIVE],
                lambda clips: clips[: len(clips) // 2],
            ),
        }
        for heard, (users, choose) in cases.items():

            def lesson(user: User, _: int, choose: Callable = choose) -> tuple:
                learned = choose(user.commands)
                return learned, user.commands[len(learned) :] + user.other_words

            before, after = player.compare(users, lesson)
            change = after.misses.count / max(before.misses.count, 1) - 1
            cells = [before.misses, f"{percent(after.misses):.1f}%", f"{change:+.0%}"]
            cells += [f"{rise(before, after, 1):+.1f}", yes_or_no(change <= -0.25)]
            rows.append([name, heard, *cells])
    header = ["Channel", "Commands heard", "Misses without", "With", "Change"]
    return markdown_table([*header, "Other words accepted, points", "Met"], rows)


def phoneme_table(subject: Subject, player: Player) -> str:
    labelled = reference("speech-en/dev/librispeech/phones.ctm")
    speech = [clip for clip in load_clips("speech-en/dev") if clip.path.stem in labelled]
    yes = [clip for clip in load_clips("commands-en/dev") if clip.label == "yes"]
    cases = {name: _through(channel, speech) for name, channel in CHANNELS.items()}
    rows = []
    for name, clips in {
        **cases,
        "unchanged": speech,
        'unchanged, after only "yes"': speech,
    }.items():
        counts = np.zeros(5)
        for order in (clips, clips[::-1]):
            heard = _first_minutes(order)
            scored = order[len(heard) :]
            counts += _phoneme_errors(subject, player, 2 * yes if "yes" in name else heard, scored)
        total, before, *after = counts
        changes = [errors / before - 1 for errors in after]
        met = yes_or_no(changes[-1] <= -0.05) if name in CHANNELS else "no target"
        rows.append([name, f"{before / total:.1%}", *(f"{c:+.1%}" for c in changes), met])
    header = ["Channel", "Frames wrong without", "Plain UCL", "Plain DCL", "avq", "Met"]
    return markdown_table(header, rows)


def _phoneme_errors(
    subject: Subject, player: Player, heard: Sequence[Clip], scored: Sequence[Clip]
) -> list[int]:
    """Count the frames, and the errors: unadapted, by each plain rule, and with a profile."""
    model = subject.model
    vectors = np.concatenate(
        [subject.recognizer.frame_encoder.encode(clip.samples)[:, VECTOR] for clip in heard]
    )
    recognizers = [(subject.recognizer, None)]
    for rule in (UCL, DCL):
        moved = rule(model.codebook.vectors, gain=PLAIN_GAIN).partial_fit(vectors).prototypes_
        codebook = replace(model.codebook, vectors=moved)
        recognizers.append((Recognizer(replace(model, codebook=codebook)), None))
    recognizers.append((subject.recognizer, player.learn(subject.recognizer, heard)))
    counts = [0] * (1 + len(recognizers))
    for clip in scored:
        labels = reference("speech-en/dev/librispeech/phones.ctm")[clip.path.stem]
        _, ends, phonemes = zip(*labels, strict=True)
        # Centres fall on the labels' 10 ms grid, so rounding must not pick the side.
        centres = np.arange(0.505, ends[-1] / model.encoder.frame_seconds)
        said = np.array(phonemes)[np.searchsorted(ends, centres * model.encoder.frame_seconds)]
        counts[0] += len(said)
        for place, (recognizer, profile) in enumerate(recognizers, 1):
            events = player.play(recognizer, clip, profile=profile, phonemes=True)[0]
            found = [p for e in events if isinstance(e, PhonemeFrames) for p in e.phonemes]
            counts[place] += int(np.sum(np.array(found[: len(said)]) != said))
    return counts


def _through(channel: Callable, clips: Sequence[Clip]) -> list[Clip]:
    random = np.random.default_rng(0)
    return [channel(clip, random) for clip in clips]


def _user(subject: Subject, clips: Sequence[Clip], seed: int) -> User:
    commands = shuffled([clip for clip in clips if clip.label in COMMANDS], seed)
    return User(subject.recognizer, commands, [c for c in clips if c.label not in COMMANDS], [])


def _first_minutes(clips: Sequence[Clip]) -> Sequence[Clip]:
    return clips[: np.searchsorted(np.cumsum([c.seconds for c in clips]), LESSON_SECONDS, "right")]


@cache
def _room(size: int) -> np.ndarray:
    """The spectrum of a direct sound, and of a fading tail of noise with as much energy."""
    times = np.arange(round(REVERBERATION_SECONDS * RATE)) / RATE
    response = np.random.default_rng(0).normal(size=len(times))
    response *= 10 ** (-3 * times / REVERBERATION_SECONDS)
    response /= np.linalg.norm(response)
    response[0] = 1
    return np.fft.rfft(response.astype(np.float32), size)


@cache
def _pink_noise() -> np.ndarray:
    spectrum = np.fft.rfft(np.random.default_rng(0).normal(size=2**20))
    noise = np.fft.irfft(spectrum / np.sqrt(np.fft.rfftfreq(2**20, 1 / RATE).clip(100)))
    return (noise / noise.std()).astype(np.float32)


def _fft_size(length: int) -> int:
    return 1 << (length - 1).bit_length()
