"""The events of a grammar's sentences."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from avq.arrays import Seconds
from avq.decoding.detections import Guess, Reading
from avq.recognition.clock import Clock
from avq.recognition.events import Alternative, Partial, Sentence, SentenceWord

if TYPE_CHECKING:
    from avq.grammar.compiled import CompiledGrammar


def sentence_of(
    readings: Sequence[Reading], grammar: "CompiledGrammar", clock: Clock, decided: Seconds
) -> Sentence:
    """Return the first reading, with the others as its alternatives."""
    best, *others = (
        Alternative(*grammar.meaning([word.arc for word in reading.words]), reading.confidence)
        for reading in readings
    )
    words = tuple(
        SentenceWord(grammar.word_on(arc), clock.start_of(start), clock.start_of(end), confidence)
        for arc, start, end, confidence in readings[0].words
    )
    start, end = words[0].start, words[-1].end
    return Sentence(
        best.intent,
        best.slots,
        best.text,
        start,
        end,
        best.confidence,
        words,
        tuple(others),
        decided,
    )


def partial_of(guess: Guess, grammar: "CompiledGrammar", clock: Clock) -> Partial | None:
    if not guess.words:
        return None
    text = " ".join(grammar.word_on(word.arc) for word in guess.words)
    return Partial(text, clock.start_of(guess.words[0].start), clock.start_of(guess.words[-1].end))
