"""Measuring a model on a folder with one subfolder a word."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from avq.arrays import Floats, Seconds
from avq.datasets.folders import TESTING_LIST, Progress, WordFolders, decode_each
from avq.errors import AudioError
from avq.evaluation.measures import ClipResult, Rate, correct, top1_error, unknown_accepted
from avq.recognition.events import Event
from avq.recognition.options import Options
from avq.recognition.recognizer import Recognizer


@dataclass(frozen=True)
class Evaluation:
    clips: list[ClipResult]  # Of the model's words, and of other words.
    noise: list[ClipResult]
    noise_seconds: Seconds
    other_seconds: Seconds  # Of noise and other words together.
    unread: int

    def alarms(self) -> Counter[str]:
        """How often each word was accepted in noise and other words."""
        return Counter(
            w for clip in self.clips + self.noise if clip.word is None for w in clip.accepted
        )

    @property
    def noise_events(self) -> int:
        return sum(len(clip.accepted) for clip in self.noise)

    @cached_property
    def _by_word(self) -> dict[str, list[ClipResult]]:
        clips = defaultdict(list)
        for clip in self.clips:
            if clip.word is not None:
                clips[clip.word].append(clip)
        return clips

    def measures(self) -> dict[str, Rate]:
        return {m.__name__: m(self.clips) for m in (top1_error, correct, unknown_accepted)}

    def measures_by_word(self) -> dict[str, dict[str, Rate]]:
        return {
            word: {m.__name__: m(clips) for m in (top1_error, correct)}
            for word, clips in self._by_word.items()
        }

    def rivals(self, word: str) -> list[tuple[str, int]]:
        """The words that were most often the best candidate in its place."""
        best = (clip.best_word for clip in self._by_word[word])
        return Counter(rival for rival in best if rival and rival != word).most_common(3)

    def worst(self) -> list[ClipResult]:
        """The clips that went wrong, the worst first."""
        wrong = (clip for clip in self.clips + self.noise if not clip.is_right)
        return sorted(wrong, key=lambda clip: -clip.badness)


def evaluate_folders(
    recognizer: Recognizer,
    folders: WordFolders,
    options: Mapping[str, Any],
    warn: Callable[[str], None],
    progress: Progress | None = None,
) -> Evaluation:
    """Hear each file as a stream of its own, with these options."""

    def hear(samples: Floats) -> tuple[list[Event], int]:
        return recognizer.recognize(samples, rate, rejections=True, **options), len(samples)

    Options(**options)  # A bad option is no fault of the first file.
    vocabulary, rate = recognizer.vocabulary, recognizer.model.encoder.front_end.rate
    spoken = dict.fromkeys(folders.other_words) | {
        path: word if word in vocabulary else None
        for word, paths in folders.words.items()
        for path in paths
    }
    if listed := folders.listed_in(TESTING_LIST):
        warn(f"using only the {len(listed)} files that {TESTING_LIST} names")
        spoken = {path: word for path, word in spoken.items() if path in listed}
    if strangers := [word for word in folders.words if word not in vocabulary]:
        warn(f"not in the model, so counted as other words: {', '.join(strangers)}")

    paths, clips, noise, seconds = [*spoken, *folders.noise], [], [], 0.0
    other_seconds = 0.0
    for path, (events, length) in decode_each(paths, rate, hear, warn, progress):
        result = ClipResult.from_events(str(path), spoken.get(path), events)
        other_seconds += length / rate * (result.word is None)
        if path in spoken:
            clips.append(result)
        else:
            noise.append(result)
            seconds += length / rate
    if not (clips or noise):
        raise AudioError(f"{folders.root} holds no recording that can be read")
    return Evaluation(clips, noise, seconds, other_seconds, len(paths) - len(clips) - len(noise))
