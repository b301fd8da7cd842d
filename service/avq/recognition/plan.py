"""From a stream's options to what its decoder listens for."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from avq.arrays import Seconds
from avq.decoding.decoder import Reader, Task
from avq.decoding.endpointer import NEVER
from avq.decoding.matcher import Matcher
from avq.decoding.second_look import Reviewer
from avq.decoding.typed import TypedFrames
from avq.decoding.vocabulary import Vocabulary
from avq.decoding.words import WordReader
from avq.errors import OptionError
from avq.families import require_learned
from avq.model.model import Model
from avq.recognition.grammars import Grammars
from avq.recognition.options import Options, known_words

if TYPE_CHECKING:
    from avq.adaptation.adapter import Adapter
    from avq.grammar.compiled import CompiledGrammar

_BETWEEN_PARTIALS: Seconds = 0.3


class Plan(NamedTuple):
    options: Options
    task: Task
    wanted: set[str] | None  # The words to report, if not all.
    grammar: "CompiledGrammar | None"


Planner: TypeAlias = Callable[[Options], Plan]


class Shared(NamedTuple):
    """What all the streams of a recogniser share."""

    model: Model
    vocabulary: Vocabulary
    typed: TypedFrames | None
    reviewer: Reviewer | None
    grammars: Grammars


def make_plan(shared: Shared, adapter: "Adapter | None", options: Options) -> Plan:
    model, vocabulary, typed, reviewer, grammars = shared
    _check(model, options)
    vocabulary = adapter.vocabulary if adapter else vocabulary
    wanted = known_words(options.words, vocabulary.names) if options.words else None
    contest = None
    if options.exclusive:
        contest = wanted or set(adapter.own_words if adapter else ())
        if not contest:
            raise OptionError("exclusive needs words, or a profile that has words of its own")
    rescore = adapter.templates.rescore if adapter else None
    matcher = Matcher(vocabulary, typed, reviewer, options.sensitivity, contest, rescore)
    wake = None
    if options.wake is not None:
        names = known_words([options.wake], vocabulary.names)
        wake = replace(matcher, sensitivity=options.wake_sensitivity, contest=names)
        matcher.contest = set(contest or vocabulary.names) - names

    reader: Reader | None = None
    compiled = None
    if options.grammar:
        prepared = grammars.get(options.grammar, adapter.uncorrected_words if adapter else None)
        reader, compiled = grammars.reader(prepared, options.sensitivity), prepared.compiled
    elif options.mode == "isolated":
        reader = WordReader(matcher)

    def frames(seconds: Seconds | None) -> int:
        return max(round(seconds / model.space.frame_seconds), 1) if seconds else NEVER

    times = options.wake_window, options.end_of_speech_timeout, options.partials * _BETWEEN_PARTIALS
    return Plan(options, Task(matcher, reader, wake, *map(frames, times)), wanted, compiled)


def _check(model: Model, options: Options) -> None:
    turns = options.speech_events or options.no_input_timeout or options.end_of_speech_timeout
    for asked, ability in (
        (options.mode == "spot", "spot, and hears isolated words only"),
        (options.wake is not None, "listen for a wake word"),
        (options.grammar, "hear sentences"),
        (turns, "tell when speech starts and ends"),
    ):
        if asked:
            require_learned(model, ability)
    if options.phonemes and len(model.codebook.labels) == 1:
        raise OptionError("this model has no phoneme codebook: fit one with `avq codebook`")
