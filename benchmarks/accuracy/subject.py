"""avq as the subject of the accuracy tasks: taught and heard through its public calls."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from avq.arrays import Floats
from avq.audio.resample import resample
from avq.enrollment.takes import Take, TakeFinder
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

    def enrolled(self, trial: Trial, *, beside_own: bool = False) -> Recognizer:
        """With `beside_own`, the model keeps the words that it has."""
        audio = {
            word: [resample(clip.samples, clip.rate, self._finder.rate) for clip in clips]
            for word, clips in trial.takes.items()
        }
        return self.taught(audio, beside_own=beside_own)

    def taught(
        self, audio: Mapping[str, Iterable[Floats]], *, beside_own: bool = False
    ) -> Recognizer:
        takes: dict[str, list[Take]] = {word: [] for word in audio}
        for word, recordings in audio.items():
            for samples in recordings:
                try:
                    takes[word].append(self._finder.take(samples))
                except AudioError as error:  # As in `avq train`, the other takes must do.
                    print(f"a take of {word}: {error}", file=sys.stderr)
        base = self.model if beside_own else self._wordless
        return Recognizer(fit_words(base, takes), second_look=self.second_look)

    def hear_trials(self, trials: Iterable[Trial]) -> list[ClipResult]:
        return [r for trial in trials for r in hear_clips(self.enrolled(trial), trial.clips)]

    def typed(
        self, words: Iterable[str], phonemes: Sequence[str] = (), *, beside_own: bool = False
    ) -> Recognizer:
        model = self.model if beside_own else self._wordless
        for word in words:
            model = model.with_word(typed_word(model, word, phonemes))
        return Recognizer(model, second_look=self.second_look)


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
