"""Training batches: short excerpts laid end to end, each in its own noise and channel."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from avq.arrays import Floats, Ints
from models.recipe.channel import equaliser, mean_power, transmit
from models.recipe.recording import (
    COMMANDS,
    FRONT_END,
    NOISE,
    SPEECH_SOURCES,
    STACK,
    UNKNOWN,
    WORLD,
    Recording,
)
from models.recipe.rerecord import rerecord
from models.recipe.spelling import Contexts, Transcripts
from models.recipe.units import MAX_WINDOWS, Token, Units, phoneme_run_tokens, word_tokens

FRAMES = 6144
PHONEME, SPOKEN, SPOKEN_AHEAD = range(3)  # The columns of a batch's targets.
AHEAD_FRAMES = 5
_NOISE_EXCERPTS = 12
_NOISE_WINDOWS = 70
_SPEECH_WINDOWS = 4400  # At least this much running speech,
_ENGLISH_SHARE = 0.4  # and this share of it with phonemes.
_SENTENCE_WINDOWS = 200
_EDGE_FRAMES = 3
_TALK_CHANCE = 0.17  # That another voice talks behind an excerpt.
# Other talk is known to be the farther voice only from just before the nearer one until soon after.
_TALK_BEFORE, _TALK_AFTER = 10, 70


class Excerpt(NamedTuple):
    """Where an excerpt lies in the batch, in frames. Excerpts 2i and 2i + 1 are a pair."""

    label: str  # Empty for the excerpts that follow the pairs.
    start: int
    unit_start: int
    unit_end: int
    end: int


@dataclass(frozen=True)
class Batch:
    powers: Floats  # (STACK * FRAMES, bands)
    windows: Ints  # Where each came from, counting through all the recordings from 1.
    targets: NDArray[np.int8]  # (FRAMES, 3). Any may be UNKNOWN.
    contexts: Contexts
    excerpts: list[Excerpt]

    @property
    def labels(self) -> tuple[NDArray[np.int8], Contexts, list[Excerpt]]:
        return self.targets, self.contexts, self.excerpts


class _Cut(NamedTuple):
    windows: Ints  # 0 is digital silence.
    label: str
    unit_start: int
    unit_end: int
    talk: bool = False
    kept: tuple[int, int] = (0, 2**62)  # The windows beyond which its recording was cut off.


class Batches:
    """Holds the band powers of all recordings, and cuts batches from them."""

    def __init__(
        self, recordings: Sequence[Recording], rooms: Sequence[Floats], rng: np.random.Generator
    ) -> None:
        self._recordings, self._rooms, self._rng = recordings, rooms, rng
        targets = [np.zeros((1, 2), np.int8), *(recording.targets() for recording in recordings)]
        self._targets = np.concatenate(targets)
        self._starts = np.cumsum([len(part) for part in targets])
        self._powers = np.zeros((len(self._targets), FRONT_END.bands), np.float32)
        self.transcripts = Transcripts(recordings)
        self._turns, self._turn = rng.permutation(len(recordings)), 0
        self.refresh(len(recordings))

        def units(tokens: Iterable[Token], skew: float) -> Units:
            return Units(list(tokens), recordings, skew)

        english = word_tokens(recordings, {"commands-en", "digits-en"})
        # Each kind of unit, its pairs in a batch, and how often one is cut out of its context.
        # Every command is in every batch, so that each always meets those that sound like it.
        self._menu = [
            *((units((t for t in english if t.span.label == w), 0), 1, 0.1) for w in COMMANDS),
            (units((t for t in english if t.span.label not in COMMANDS), 0.3), 4, 0.25),
            (units(word_tokens(recordings, {"commands-ar"}), 0), 4, 0.1),
            (units(word_tokens(recordings, {"made-up"}), 0), 4, 0.1),
            (units(word_tokens(recordings, SPEECH_SOURCES), 0.4), 10, 0.5),
            (units(phoneme_run_tokens(recordings, SPEECH_SOURCES - {"an4"}), 0.3), 8, 0.15),
        ]
        # The quiet around real commands, with its breaths and its codec's chirps, is noise too.
        quiet = self._windows_of({"commands-en", "commands-ar", "librispeech", "speechocean"})
        busy = np.convolve(self._targets[:, SPOKEN] != 0, np.ones(21), "same") > 0
        self._quiet = quiet[~busy[quiet]]
        # The real noises are few, and count as often as the many made-up ones.
        real = [i for i, r in enumerate(recordings) if r.source == NOISE and r.speaker != "music"]
        self._noise = np.concatenate([self._windows_of({NOISE}), self._windows_in(real)])
        self._english = self._windows_of({"librispeech", "common-voice-en", "arctic"})
        self._world = self._windows_of({WORLD})

    def _windows_of(self, sources: set[str]) -> Ints:
        return self._windows_in([i for i, r in enumerate(self._recordings) if r.source in sources])

    def _windows_in(self, recordings: Sequence[int]) -> Ints:
        return np.concatenate([np.arange(*self._starts[i : i + 2]) for i in recordings])

    def refresh(self, count: int) -> None:
        """Give the `count` recordings that have waited longest a new voice and room."""
        for _ in range(count):
            index, self._turn = self._turns[self._turn], (self._turn + 1) % len(self._turns)
            powers = rerecord(self._recordings[index].samples, self._rooms, self._rng)
            self._powers[slice(*self._starts[index : index + 2])] = powers / mean_power(powers)

    def draw(self, *, disturbed: bool = True) -> Batch:
        cuts = self._cuts()
        starts = np.cumsum([0, *(len(cut.windows) for cut in cuts)]).tolist()
        excerpts = [
            Excerpt(cut.label, *((start + at) // STACK for at in (0, *cut[2:4], len(cut.windows))))
            for cut, start in zip(cuts, starts, strict=False)
        ]
        windows = np.concatenate([cut.windows for cut in cuts])
        powers = np.concatenate([*map(self._disturb, cuts)]) if disturbed else self._powers[windows]
        targets = np.concatenate([*map(self._targets_of, cuts)])[1::STACK]
        for excerpt in excerpts:  # Too little can be heard around these to name their phonemes.
            edge = slice(max(excerpt.start - _EDGE_FRAMES, 0), excerpt.start + _EDGE_FRAMES)
            targets[edge, PHONEME] = UNKNOWN
        kept = np.repeat([cut.kept for cut in cuts], np.diff(starts) // STACK, axis=0)
        contexts = self.transcripts.of(windows[1::STACK] * (targets[:, PHONEME] > 0), *kept.T)
        return Batch(powers, windows, _with_speech_ahead(targets), contexts, excerpts)

    def _cuts(self) -> list[_Cut]:
        rng = self._rng
        pairs = [
            (pair, cut_out)
            for units, count, cut_out in self._menu
            for pair in units.pairs(count, rng)
        ]
        cuts: list[_Cut] = []
        room = STACK * FRAMES - _NOISE_WINDOWS * _NOISE_EXCERPTS - _SPEECH_WINDOWS
        for index in rng.permutation(len(pairs)):
            (first, second), cut_out = pairs[index]
            drawl = rng.uniform(1.3, 2) if rng.random() < 0.06 else 1.04
            length = (first.span.end - first.span.start) * drawl * np.exp(rng.normal(0, 0.15))
            natural = (second.span.end - second.span.start) * np.exp(rng.normal(0.04, 0.15))
            # DTW cannot bridge a pair whose lengths differ by a factor near two.
            other_length = np.clip(natural, length / 1.5, length * 1.5)
            both = [self._cut(first, length, cut_out), self._cut(second, other_length, cut_out)]
            needed = sum(len(cut.windows) for cut in both)
            if needed <= room:
                cuts += both
                room -= needed
        for source in (self._noise, self._noise, self._quiet) * (_NOISE_EXCERPTS // 3):
            windows = self._stretch(source, _NOISE_WINDOWS)
            windows[: rng.choice([0, 12])] = 0  # Streams start in noise.
            cuts.append(_Cut(windows, "", 0, _NOISE_WINDOWS))
        for left in range(room + _SPEECH_WINDOWS, 0, -_SENTENCE_WINDOWS):
            source = self._english if rng.random() < _ENGLISH_SHARE else self._world
            windows = self._stretch(source, min(left, _SENTENCE_WINDOWS))
            cuts.append(_Cut(windows, "", 0, len(windows), rng.random() < _TALK_CHANCE / 2))
        return cuts

    def _cut(self, token: Token, length: float, cut_out: float) -> _Cut:
        """Cut a token and some context from its recording, stretched to `length` windows."""
        rng, span = self._rng, token.span
        talk = rng.random() < _TALK_CHANCE
        before, after = STACK * rng.integers((5, 5), (20, 30) if talk else (13, 11))
        inside = STACK * round(min(length, MAX_WINDOWS) / STACK)
        position = np.arange(-before, inside + after) / inside
        # Speakers do not slow all their sounds alike.
        bend = np.sin(np.pi * rng.integers(1, 3) * position.clip(0, 1))
        position += rng.uniform(-0.1, 0.1) * bend
        windows = np.floor(span.start + position * (span.end - span.start)).astype(np.int64)
        first, end = self._starts[token.recording : token.recording + 2]
        start, stop = 0, int(end - first)
        if rng.random() < cut_out:
            late = rng.integers(1, 7) if rng.random() < 0.25 else -rng.integers(3)  # A noise gate.
            start, stop = max(span.start + late, start), min(span.end + rng.integers(3), stop)
        windows = np.where((windows >= start) & (windows < stop), first + windows, 0)
        return _Cut(
            windows,
            span.label,
            int(before),
            int(before + inside),
            talk,
            (first + start, first + stop),
        )

    def _stretch(self, source: Ints, length: int) -> Ints:
        steps = (np.arange(length) * np.exp(self._rng.normal(0, 0.12))).astype(np.int64)
        return np.asarray(source[(self._rng.integers(len(source)) + steps) % len(source)])

    def _targets_of(self, cut: _Cut) -> NDArray[np.int8]:
        targets = self._targets[cut.windows]
        if cut.talk:
            reach = np.ones(_TALK_BEFORE + _TALK_AFTER)
            near = np.convolve(targets[:, SPOKEN] == 1, reach)[_TALK_BEFORE:][: len(targets)]
            targets[near == 0] = UNKNOWN
        return targets

    def _disturb(self, cut: _Cut) -> Floats:
        rng = self._rng
        powers = self._powers[cut.windows]
        level = mean_power(powers[cut.unit_start : cut.unit_end])
        silent = cut.windows == 0
        # A window overlaps its neighbours, so even an abrupt end fades over the next two.
        fading = np.flatnonzero(silent[1:] & ~silent[:-1])[:1] + 1
        for lag, share in (0, 0.3), (1, 0.01):
            powers[np.minimum(fading + lag, len(powers) - 1)] += share * powers[fading - 1]
        # Excerpts follow each other at about one level, as what one microphone hears does.
        gain = np.float32(10 ** rng.normal(0, 0.5) / (level + 0.05))
        if not cut.talk and rng.random() < 0.22:  # Fine detail in clean audio is worth learning.
            return powers * (gain * equaliser(2, rng))
        for source, chance, lowest, highest in (
            (self._noise, 0.25 if cut.talk else 0.55, 2, 24),
            (self._quiet, 0.3, 12, 45),
            (self._world, cut.talk, 7, 32),
        ):
            if rng.random() < chance:
                noise = self._powers[self._stretch(source, len(powers))] * equaliser(5, rng)
                wanted = level * 10 ** (-rng.uniform(lowest, highest) / 10)
                powers += noise * np.float32(wanted / (mean_power(noise) + 1e-3 * cut.talk))
        if not cut.talk and rng.random() < 0.25:  # As at a stream's edges, or behind a noise gate.
            powers[silent] *= np.float32(10 ** rng.uniform(-12, -2))
        return transmit(powers * gain, rng)


def _with_speech_ahead(targets: NDArray[np.int8]) -> NDArray[np.int8]:
    following = np.pad(targets[1:, SPOKEN], (0, AHEAD_FRAMES), constant_values=UNKNOWN)
    windows = np.lib.stride_tricks.sliding_window_view(following, AHEAD_FRAMES)
    ahead = np.where(windows.max(1) == 1, 1, windows.min(1))
    return np.column_stack([targets, ahead]).astype(np.int8)
