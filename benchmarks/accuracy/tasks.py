"""The audio of each accuracy task: which takes teach the words, and which clips test them.

Clips reach the recogniser as the corpora hold them, neither padded nor trimmed.
"""

import io
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import cycle

import numpy as np
import soundfile
import soxr

from avq.arrays import Floats, Hertz, Seconds
from avq.datasets.corpora import find_corpora
from avq.datasets.labels import read_ctm
from avq.evaluation.measures import ClipResult, TimedWord
from avq.recognition.events import Word
from benchmarks.datasets import DIGITS, Clip, load_clips

COMMANDS = ("yes", "no", "up", "down", "left", "right", "on", "off", "stop", "go")
PHRASES = ("alexa", "computer", "view glass")
MANDARIN = ("数字", "语音", "语言", "中国", "北京", "背景")
# The speakers of digits-8k say nothing else, so each half stands for other words beside the other.
DIGIT_HALVES = DIGITS[:5], DIGITS[5:]
DRAWS = 3  # Of takes, for each speaker.
RATE: Hertz = 16_000
GAP: Seconds = 0.5
QUIET = 10 ** (-70 / 20)  # The hiss in a gap: a microphone never gives digital silence.
WORD_SECONDS: Seconds = 0.4  # A clip's speech level is that of its loudest stretch this long.


@dataclass(frozen=True)
class Trial:
    """One user's words, and the clips then heard. Clips of any other label are other words."""

    takes: dict[str, list[Clip]]
    clips: list[Clip]


def own_takes(folder: str, count: int = 3, words: Sequence[str] = DIGITS) -> Iterator[Trial]:
    """Each speaker teaches the words by their first takes, and then says everything else."""
    for clips in by_speaker(folder).values():
        takes = {word: of_word(clips, word)[:count] for word in words}
        yield Trial(takes, _without(clips, takes))


def others_takes(
    folder: str, count: int = 5, draws: int = DRAWS, words: Sequence[str] = DIGITS
) -> Iterator[Trial]:
    """Each speaker is heard with words taught by the others, who give takes in turn."""
    speakers = by_speaker(folder)
    for seed in range(draws):
        random = np.random.default_rng(seed)
        for heard, clips in speakers.items():
            others = [speaker for speaker in speakers if speaker != heard]
            takes = {}
            for word in words:
                pools = [shuffled(of_word(speakers[other], word), random) for other in others]
                turns = zip(*shuffled(pools, random), strict=False)
                takes[word] = [clip for turn in turns for clip in turn][:count]
            yield Trial(takes, clips)


def phrase_takes(count: int = 5, draws: int = DRAWS) -> Iterator[Trial]:
    """Takes of each phrase drawn at random, since this corpus names no speakers."""
    clips = load_clips("phrases-en/dev")
    for seed in range(draws):
        random = np.random.default_rng(seed)
        takes = {word: shuffled(of_word(clips, word), random)[:count] for word in PHRASES}
        yield Trial(takes, _without(clips, takes))


@dataclass(frozen=True)
class Recording:
    """Clips joined into one stream, with a quiet gap after each."""

    clips: list[Clip]
    starts: list[Seconds]
    samples: Floats
    rate: Hertz = RATE

    def clip_at(self, word: Word) -> int:
        """The clip nearest to a word heard in the stream."""
        return max(bisect(self.starts, (word.start + word.end + GAP) / 2) - 1, 0)

    def cut(self) -> list[Clip]:
        """The stream's audio, cut back into its clips."""
        pieces = []
        for clip, start in zip(self.clips, self.starts, strict=True):
            span = slice(round(start * self.rate), round((start + clip.seconds) * self.rate))
            pieces.append(Clip(clip.path, self.samples[span], self.rate))
        return pieces

    def results(self, words: Iterable[Word]) -> list[ClipResult]:
        heard: list[list[Word]] = [[] for _ in self.clips]
        for word in words:
            heard[self.clip_at(word)].append(word)
        return [
            clip_result(clip, COMMANDS, words)
            for clip, words in zip(self.clips, heard, strict=True)
        ]


def clip_result(clip: Clip, vocabulary: Iterable[str], events: Iterable) -> ClipResult:
    word = clip.label if clip.label in vocabulary else None
    return ClipResult.from_events(f"{clip.label}/{clip.path.stem}", word, events)


def quiet_stream() -> Recording:
    return _joined(shuffled(load_clips("commands-en/dev"), np.random.default_rng(0)))


def noisy_stream(snr_decibels: float = 10) -> Recording:
    """Every word at one level, over all the noise recordings in turn, each at one lower level."""
    random = np.random.default_rng(0)
    level = 0.05
    clips = shuffled(load_clips("commands-en/dev"), random)
    speech = _joined(
        [replace(c, samples=c.samples * (level / speech_level(c.samples))) for c in clips]
    )
    noises = [clip.samples / clip.samples.std() for clip in load_clips("noise/dev")]
    noise = np.resize(np.concatenate(shuffled(noises, random)), len(speech.samples))
    return replace(speech, samples=speech.samples + noise * (level * 10 ** (-snr_decibels / 20)))


def room_stream() -> Recording:
    """Every clip in one of the measured rooms, in turn. Each keeps half a second of its echo."""
    pairs = zip(quiet_stream().clips, cycle(load_clips("rooms/dev")))
    return _joined([replace(clip, samples=in_room(clip.samples, room)) for clip, room in pairs])


def in_room(samples: Floats, room: Clip) -> Floats:
    direct = int(np.argmax(np.abs(room.samples) > np.abs(room.samples).max() / 3))
    response = room.samples[max(direct - 32, 0) :] / np.linalg.norm(room.samples)
    size = len(samples) + len(response)
    heard = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(response, size), size)
    return heard[: len(samples) + round(GAP * RATE)]


def telephone_stream() -> Recording:
    """The quiet stream at 8 kHz, coded as µ-law and decoded."""
    stream, line = quiet_stream(), io.BytesIO()
    narrow = soxr.resample(stream.samples, RATE, 8000).clip(-1, 1)
    soundfile.write(line, narrow, 8000, "ULAW", format="WAV")
    line.seek(0)
    return replace(stream, samples=soundfile.read(line, dtype="float32")[0], rate=8000)


@cache
def reference(ctm: str) -> dict[str, list[TimedWord]]:
    """The model-labelled times of a file such as "commands-en/dev.ctm", by utterance."""
    return {
        utterance: [(segment.start, segment.end, segment.label) for segment in segments]
        for utterance, segments in read_ctm(find_corpora() / ctm).items()
    }


def transcript(clip: Clip) -> list[TimedWord]:
    """The words of a background clip: none for noise."""
    if not clip.path.with_name("words.ctm").exists():
        return []
    return reference(f"speech-en/dev/{clip.label}/words.ctm").get(clip.path.stem, [])


def _joined(clips: list[Clip]) -> Recording:
    gap = np.random.default_rng(0).normal(0, QUIET, round(GAP * RATE)).astype(np.float32)
    starts = np.cumsum([0] + [len(clip.samples) + len(gap) for clip in clips[:-1]]) / RATE
    samples = np.concatenate([part for clip in clips for part in (clip.samples, gap)])
    return Recording(clips, starts.tolist(), samples)


def speech_level(samples: Floats) -> float:
    span = round(WORD_SECONDS * RATE)
    energy = np.cumsum(np.square(np.pad(samples - samples.mean(), span)), dtype=np.float64)
    return float(np.sqrt((energy[span:] - energy[:-span]).max() / span))


def by_speaker(folder: str) -> dict[str, list[Clip]]:
    speakers: dict[str, list[Clip]] = {}
    for clip in load_clips(folder):
        speakers.setdefault(clip.speaker, []).append(clip)
    return speakers


def of_word(clips: list[Clip], word: str) -> list[Clip]:
    return [clip for clip in clips if clip.label == word]


def _without(clips: list[Clip], takes: dict[str, list[Clip]]) -> list[Clip]:
    return [clip for clip in clips if clip not in takes.get(clip.label, ())]


def shuffled(items: Sequence, random: np.random.Generator) -> list:
    return [items[index] for index in random.permutation(len(items))]
