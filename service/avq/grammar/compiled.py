"""A grammar as a graph of words, and what each path through it means."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from avq.decoding.graph import TARGET, WORD, Graph, Indices
from avq.grammar.dictionary import Sounds


class Meaning(NamedTuple):
    intent: str
    slots: dict[str, Any]
    text: str


class Slot(NamedTuple):
    name: str
    values: tuple[Any, ...]  # None stands for the words that were said.
    digits: dict[str, str] | None  # For a string of digits instead: what each word adds.


SLOT, VALUE = range(2)  # The columns of the tags.


@dataclass(frozen=True, eq=False)
class CompiledGrammar:
    graph: Graph
    words: tuple[str, ...]
    # (arcs, 2): the slot that an arc is part of, and the value if it is that slot's last; or -1.
    tags: Indices
    slots: tuple[Slot, ...]
    intents: dict[int, tuple[str, dict[str, Any]]]  # For each final node, with its fixed slots.
    pronunciations: dict[str, tuple[Sounds, ...]]  # Of the words that can be typed.
    guessed: tuple[str, ...]
    sentences: int  # How many paths it has.
    warnings: tuple[str, ...]

    def word_on(self, arc: int) -> str:
        return self.words[self.graph.arcs.item(arc, WORD)]

    def meaning(self, arcs: Sequence[int]) -> Meaning:
        """`arcs` are those of a whole sentence that have words."""
        said: dict[str, list[Any]] = {}
        words: list[str] = []
        for arc in arcs:
            number, value = self.tags[arc].tolist()
            words += [self.word_on(arc)] * (number >= 0)
            if value >= 0:
                name, values, digits = self.slots[number]
                out = "".join(digits[word] for word in words) if digits else values[value]
                said.setdefault(name, []).append(" ".join(words) if out is None else out)
                words = []
        intent, fixed = self.intents[self.graph.arcs.item(arcs[-1], TARGET)]
        slots = {name: values if len(values) > 1 else values[0] for name, values in said.items()}
        return Meaning(intent, fixed | slots, " ".join(map(self.word_on, arcs)))
