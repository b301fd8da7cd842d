"""What adaptation gains on words, what each of its parts adds, and whether it ever harms."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate, cycle, islice, takewhile
from pathlib import Path

from avq.evaluation.measures import Rate, missed
from avq.evaluation.plots import new_figure, save_figure
from avq.recognition.recognizer import Recognizer
from benchmarks.accuracy.subject import Subject
from benchmarks.accuracy.tasks import clip_result, phrase_takes
from benchmarks.adaptation.trials import SETS, Lesson, Player, Scores, User, shuffled
from benchmarks.datasets import Clip, load_clips
from benchmarks.report import markdown_table

Users = Mapping[str, Sequence[User]]

LESSON = 50
CURVE = (5, 10, 20, 35, 50)
LONG_LESSON = 200
UCL = {"fading": 1e9}  # The win rate stays at 0, so the velocity is the win itself.
NO_SAFEGUARDS = {
    "replayed": 0.0, "anchor": 0.25, "rise": 0.0, "min_rise": 0.0, "conscience": 0.0,
    "handicap": 0.0, "learning_weight": 0.0, "trust_weight": 0.0, "unlike": 0.0,
}  # fmt: skip
VARIANTS: dict[str, Mapping[str, float]] = {
    "UCL, with none of the parts below but variety": UCL | NO_SAFEGUARDS,
    "UCL, with all of them": UCL,
    "**DCL, with all of them**": {},
    "without replay": {"replayed": 0.0},
    "with a sixth of the anchor": {"anchor": 0.25},
    "without thresholds that follow": {"rise": 0.0, "min_rise": 0.0},
    "without the conscience": {"conscience": 0.0, "handicap": 0.0},
    "without the exemplar": {"unlike": 0.0},
    "without context": {"learning_weight": 0.0, "trust_weight": 0.0},
}


def commands(count: int = LESSON) -> Lesson:
    return lambda user, _: (user.commands[:count], user.commands[LESSON:] + user.other_words)


def few_words(user: User, number: int) -> tuple[list[Clip], list[Clip]]:
    """Half the takes of one word or of two, over and over."""
    words = (2 * user.recognizer.vocabulary)[3 * number % 10 :][: 1 + number % 2]
    takes = [clip for clip in user.commands if clip.label in words][::2]
    rest = [clip for clip in user.commands if clip not in takes]
    return list(islice(cycle(takes), LONG_LESSON)), rest + user.other_words


def an_hour_of(*folders: str) -> Lesson:
    clips = [clip for folder in folders for clip in load_clips(folder)]
    starts = accumulate((clip.seconds for clip in cycle(clips)), initial=0)
    hour = list(islice(cycle(clips), len(list(takewhile(lambda start: start < 3600, starts)))))
    return lambda user, _: (hour, user.commands + user.other_words)


def other_words(user: User, _: int) -> tuple[list[Clip], list[Clip]]:
    heard = user.other_words[: min(LONG_LESSON, 2 * len(user.other_words) // 3)]
    return list(islice(cycle(heard), LONG_LESSON)), user.commands + user.other_words[len(heard) :]


def half_other_words(user: User, number: int) -> tuple[list[Clip], list[Clip]]:
    heard = shuffled(user.commands[:LESSON] + user.other_words[:LESSON], number)
    return heard, user.commands[LESSON:] + user.other_words[LESSON:]


def change_of_speaker(user: User, _: int) -> tuple[list[Clip], list[Clip]]:
    return user.stranger[:100], user.commands + user.other_words


def only_the_rhyme(user: User, _: int) -> tuple[list[Clip], list[Clip]]:
    heard = user.other_words[::2]
    return list(islice(cycle(heard), LESSON)), user.commands + user.other_words[1::2]


def rhyme_among_commands(user: User, number: int) -> tuple[list[Clip], list[Clip]]:
    heard = shuffled([*user.commands[:LESSON], *islice(cycle(user.other_words[::2]), 15)], number)
    return heard, user.commands[LESSON:] + user.other_words[1::2]


def rhyme_table(player: Player, users: Users) -> str:
    lessons = {
        "the tenth digit, 50 times": only_the_rhyme,
        "15 times among 50 commands": rhyme_among_commands,
    }
    rows = []
    for title, lesson in lessons.items():
        for index, (name, group) in enumerate(users.items()):
            before, after = player.compare(group, lesson)
            met = yes_or_no(rise(before, after, 1) <= 1)
            rows.append(["" if index else title, name, before.accepted, after.accepted, met])
    return markdown_table(["After", "Words", "The tenth accepted without", "With", "Met"], rows)


def gain_table(player: Player, users: Users) -> str:
    rows = []
    for name, group in users.items():
        before, after = player.compare(group, commands())
        met = 2 * after.misses.count <= before.misses.count and rise(before, after, 1) <= 1
        verdict = yes_or_no(met) if name in SETS else "no target"
        rows.append([name, before.misses, after.misses, before.accepted, after.accepted, verdict])
    header = ["Words", "Misses without", "After 50", "Other words accepted without", "After 50"]
    return markdown_table([*header, "Met"], rows)


def draw_curve(player: Player, users: Users, path: Path) -> None:
    figure = new_figure(8, 3.2)
    misses, accepted = figure.subplots(1, 2)
    for name, group in users.items():
        pairs = [player.compare(group, commands(count)) for count in CURVE]
        scores = [pairs[0][0], *(after for _, after in pairs)]
        misses.plot([0, *CURVE], [percent(s.misses) for s in scores], "o-", label=name)
        accepted.plot([0, *CURVE], [percent(s.accepted) for s in scores], "o-")
    for axes, title in ((misses, "Misses"), (accepted, "Other words accepted")):
        axes.set(title=title, xlabel="unlabelled utterances heard", ylabel="%", ylim=0)
        axes.grid(alpha=0.3)
    accepted.set_ylim(misses.get_ylim())
    misses.legend()
    save_figure(figure, path)


def ablation_table(player: Player, users: Users) -> str:
    digits, arabic = (users[name] for name in SETS)
    cases = [(digits, commands()), (arabic, commands())]
    cases.append((one_draw(arabic), half_other_words))

    def cells(scores: Sequence[Scores]) -> list[str]:
        rates = [s.misses for s in scores[:2]] + [s.accepted for s in scores[1:]]
        return [f"{percent(rate):.1f}%" for rate in rates]

    rows = []
    for name, changes in VARIANTS.items():
        results = (
            player.compare([_with_rule(u, changes) for u in group], lesson)
            for group, lesson in cases
        )
        before, after = zip(*results, strict=True)
        rows.append([name, *cells(after)])
    header = ["Rule", "Misses, digits-8k", "Misses, Arabic", "Other words accepted, Arabic"]
    header.append("The same, if half were other words")
    return markdown_table(header, [["No adaptation", *cells(before)], *rows])


def _with_rule(user: User, changes: Mapping[str, float]) -> User:
    model = user.recognizer.model
    changed = replace(model, calibration=model.calibration.changed(adapting=changes))
    return replace(user, recognizer=Recognizer(changed))


def harm_table(player: Player, users: Users) -> str:
    lessons = {
        "200 utterances of one or two words": few_words,
        "an hour of running speech": an_hour_of("speech-en/dev"),
        "an hour of noise": an_hour_of("noise/dev", "noise/train"),
        "200 other words": other_words,
        "another speaker": change_of_speaker,
        "50 commands among 50 other words": half_other_words,
    }
    unadapted = cache(player.alarms_per_hour)

    def rows(title: str, lesson: Lesson) -> Iterator[list[str]]:
        for index, (name, group) in enumerate(users.items()):
            # An hour takes a while, and is the same for everyone.
            group = one_draw(group)[: 2 if "hour" in title else None]
            before, after = player.compare(group, lesson)
            alarms = sum(
                player.alarms_per_hour(user.recognizer, profile=profile)
                - unadapted(user.recognizer)
                for user, profile in zip(group, player.profiles, strict=True)
            ) / len(group)
            changes = -rise(before, after, 0), rise(before, after, 1), alarms
            met = yes_or_no(max(-changes[0], *changes[1:]) <= 1)
            yield ["" if index else title, name, *(f"{round(c, 1) + 0:+.1f}" for c in changes), met]

    header = ["After", "Words", "Correct, points", "Other words accepted, points"]
    lines = [row for title, lesson in lessons.items() for row in rows(title, lesson)]
    return markdown_table([*header, "False alarms an hour", "Met"], lines)


def spot_table(subject: Subject, player: Player) -> str:
    trial = next(phrase_takes())
    recognizer, clips = subject.enrolled(trial), shuffled(trial.clips, 0)
    lessons = {"nothing": [], "50 phrases": clips[:LESSON]}
    lessons["those, then running speech"] = clips[:LESSON] + load_clips("speech-en/dev")
    rows = []
    for title, heard in lessons.items():
        options = {"mode": "spot", "profile": player.learn(recognizer, heard, mode="spot")}
        results = [
            clip_result(clip, recognizer.vocabulary, player.play(recognizer, clip, **options)[0])
            for clip in clips[LESSON:]
        ]
        rows.append(
            [title, missed(results), f"{player.alarms_per_hour(recognizer, **options):.1f}"]
        )
    return markdown_table(["After", "Phrases missed", "Words accepted an hour"], rows)


def one_draw(users: Sequence[User]) -> Sequence[User]:
    """Each speaker once."""
    return users[: max(len(users) // 3, 3)]


def percent(rate: Rate) -> float:
    return 100 * rate.count / rate.total


def rise(before: Scores, after: Scores, measure: int) -> float:
    """In points: of misses (0) or of other words accepted (1)."""
    return percent(after[measure]) - percent(before[measure])


def yes_or_no(met: bool) -> str:
    return "yes" if met else "**no**"
