"""avq as the subject of the accuracy tasks: taught and heard through its public calls."""

import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from avq.audio.resample import resample
from avq.enrollment.takes import TakeFinder
from avq.enrollment.typed import typed_word
from avq.enrollment.words import fit_words
from avq.errors import AudioError, OptionError
from avq.evaluation.measures import ClipResult, false_alarms
from avq.model.file import load_model
from avq.model.whisper_file import MISSING, is_missing
from avq.recognition.events import Word
from avq.recognition.recognizer import Recognizer
from benchmarks.accuracy.tasks import Recording, Trial, clip_result, transcript
from benchmarks.datasets import Clip


class Subject:
    """A model under test, and the recognisers that users would make from it."""

    def __init__(self, path: Path | None, *, second_look: bool = True) -> None:
        self.path, self.second_look = path, second_look
        self.model = load_model(path)
        if second_look and is_missing(self.model):
            raise OptionError(MISSING)
        self.recognizer = Recognizer(self.model, second_look=second_look)
        self._wordless = replace(
            self.model, words=(), second_look=self.model.second_look if second_look else None
        )
        self._finder = TakeFinder(self.model)

    def enrolled(self, trial: Trial) -> Recognizer:
        takes: dict[str, list] = {word: [] for word in trial.takes}
        for word, clips in trial.takes.items():
            for clip in clips:
                try:
                    takes[word].append(
                        self._finder.take(resample(clip.samples, clip.rate, self._finder.rate))
                    )
                except AudioError as error:  # As in `avq train`, the other takes must do.
                    print(f"{clip.path}: {error}", file=sys.stderr)
        return Recognizer(fit_words(self._wordless, takes))

    def hear_trials(self, trials: Iterable[Trial]) -> list[ClipResult]:
        return [r for trial in trials for r in hear_clips(self.enrolled(trial), trial.clips)]

    def typed(self, words: Iterable[str]) -> Recognizer:
        model = self._wordless
        for word in words:
            model = model.with_word(typed_word(model, word))
        return Recognizer(model)


def hear_clips(
    recognizer: Recognizer, clips: Iterable[Clip], mode: str = "isolated"
) -> list[ClipResult]:
    """Hear each clip as a stream of its own."""
    return [
        clip_result(
            clip,
            recognizer.vocabulary,
            recognizer.recognize(clip.samples, clip.rate, mode=mode, rejections=True),
        )
        for clip in clips
    ]


def hear_stream(recognizer: Recognizer, recording: Recording) -> list[ClipResult]:
    return recording.results(recognizer.recognize(recording.samples, recording.rate))


def hear_background(
    recognizer: Recognizer, clips: Iterable[Clip], mode: str = "isolated", **options: float
) -> list[tuple[Clip, Word]]:
    """The false alarms in running speech and noise."""
    return [
        (clip, word)
        for clip in clips
        for word in false_alarms(
            recognizer.recognize(clip.samples, clip.rate, mode=mode, **options),
            transcript(clip),
            isolated=mode == "isolated",
        )
    ]
