"""Let a recogniser learn from some clips, and then score it on others with learning off."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from avq.adaptation.profile import Profile
from avq.arrays import Floats
from avq.evaluation.measures import ClipResult, Rate, correct, unknown_accepted
from avq.recognition.recognizer import Recognizer
from benchmarks.accuracy.subject import Subject
from benchmarks.accuracy.tasks import COMMANDS, RATE, Trial, clip_result, others_takes
from benchmarks.datasets import DIGITS, Clip, background_clips, load_clips

SETS = {"digits-8k": "digits-8k/dev", "Arabic digits": "commands-ar/dev"}
# The digits that are most often taken for another, when they are not enrolled themselves.
NEAR_RHYMES = {"digits-8k/dev": ("eight", "three"), "commands-ar/dev": ("six", "seven")}
SHIPPED = "shipped model"


@dataclass(frozen=True, eq=False)
class User:
    """A recogniser, and what is said to it, in random order."""

    recognizer: Recognizer
    commands: list[Clip]
    other_words: list[Clip]
    stranger: list[Clip]  # Someone else's commands.


# From a user and their number: the clips to learn from, and those to score.
Lesson = Callable[[User, int], tuple[Sequence[Clip], Sequence[Clip]]]


class Scores(NamedTuple):
    misses: Rate
    accepted: Rate  # Of other words.

    @classmethod
    def of(cls, results: Sequence[ClipResult]) -> "Scores":
        right = correct(results)
        return cls(Rate(right.total - right.count, right.total), unknown_accepted(results))


class Player:
    """Plays each clip as a stream of its own, as `avq recognize --adapt` does."""

    def __init__(self) -> None:
        self.profiles: list[Profile] = []  # What each user of the last comparison learned.
        self._unadapted = cache(self._result)

    def learn(self, recognizer: Recognizer, clips: Iterable[Clip], **options: str) -> Profile:
        profile = Profile.blank(recognizer.model)
        for clip in clips:
            profile = self.play(recognizer, clip, profile=profile, adapt=True, **options)[1].profile
        return profile

    def play(self, recognizer: Recognizer, clip: Clip, **options: object) -> tuple:
        """Return the clip's events, and its finished stream."""
        stream = recognizer.stream(clip.rate, **options)
        return stream.feed(clip.samples) + stream.finish(), stream

    def compare(self, users: Sequence[User], lesson: Lesson) -> tuple[Scores, Scores]:
        """Return the scores without adaptation, and after the lesson."""
        before, after, self.profiles = [], [], []
        for number, user in enumerate(users):
            heard, scored = lesson(user, number)
            profile = self.learn(user.recognizer, heard)
            self.profiles.append(profile)
            before += [self._unadapted(user.recognizer, clip) for clip in scored]
            after += [self._result(user.recognizer, clip, profile) for clip in scored]
        return Scores.of(before), Scores.of(after)

    def alarms_per_hour(self, recognizer: Recognizer, **options: object) -> float:
        """Count every word accepted in running speech and noise, whether or not it was said."""
        samples = _background()
        return len(recognizer.recognize(samples, RATE, **options)) / (len(samples) / RATE / 3600)

    def _result(
        self, recognizer: Recognizer, clip: Clip, profile: Profile | None = None
    ) -> ClipResult:
        events = self.play(recognizer, clip, profile=profile)[0]
        return clip_result(clip, recognizer.vocabulary, events)


@cache
def _background() -> Floats:
    return np.concatenate([np.pad(clip.samples, (0, RATE // 4)) for clip in background_clips()])


def digit_users(subject: Subject, folder: str) -> list[User]:
    """Every speaker in turn, for each draw of 5 takes a digit by the others."""
    trials = list(others_takes(folder))
    return [
        _digit_user(subject.enrolled(trial), trial, trials[number - 1], number)
        for number, trial in enumerate(trials)
    ]


def nine_digit_users(subject: Subject, folder: str) -> list[User]:
    """Each speaker, twice with nine digits. Their other word is a tenth that rhymes with one."""
    users = []
    for number, trial in enumerate(others_takes(folder, draws=1)):
        said = shuffled([clip for clip in trial.clips if clip.label in DIGITS], number)
        for tenth in NEAR_RHYMES[folder]:
            takes = {word: clips for word, clips in trial.takes.items() if word != tenth}
            commands, others = (
                [c for c in said if (c.label == tenth) is own] for own in (False, True)
            )
            users.append(User(subject.enrolled(Trial(takes, [])), commands, others, []))
    return users


def typed_users(subject: Subject, users: Sequence[User]) -> list[User]:
    typed = subject.typed(DIGITS)
    return [User(typed, user.commands, user.other_words, user.stranger) for user in users]


def shipped_users(subject: Subject, count: int = 3) -> list[User]:
    """The dev speakers as a crowd. The stranger is one of those who say the most."""
    clips = load_clips("commands-en/dev")
    commands = [clip for clip in clips if clip.label in COMMANDS]
    speakers = [clip.speaker for clip in commands]
    others = [clip for clip in clips if clip.label not in COMMANDS]
    return [
        User(
            subject.recognizer,
            shuffled([clip for clip in commands if clip.speaker != stranger], seed),
            shuffled(others, seed),
            shuffled([clip for clip in commands if clip.speaker == stranger], seed),
        )
        for seed, stranger in enumerate(
            sorted(dict.fromkeys(speakers), key=speakers.count)[-count:]
        )
    ]


def shuffled(clips: Sequence[Clip], seed: int) -> list[Clip]:
    return [clips[index] for index in np.random.default_rng(seed).permutation(len(clips))]


def _digit_user(recognizer: Recognizer, trial: Trial, previous: Trial, seed: int) -> User:
    others = [clip for clip in trial.clips if clip.label not in DIGITS]
    # The speakers of digits-8k say nothing else.
    others = others or [c for c in load_clips("commands-en/dev") if c.label in COMMANDS][::2]
    return User(
        recognizer,
        shuffled([clip for clip in trial.clips if clip.label in DIGITS], seed),
        shuffled(others, seed),
        shuffled([clip for clip in previous.clips if clip.label in DIGITS], seed),
    )
