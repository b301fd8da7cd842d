"""From hassil's sentence templates to automata over words and slots.

A template may split a word, as in "light[s]". So what follows a point in it is kept as a `Rest`:
for each piece of a word that may come next, the state that follows that word.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import TypeAlias

from hassil.expression import (
    Alternative,
    Expression,
    Group,
    ListReference,
    Permutation,
    RuleReference,
    TextChunk,
)

from avq.errors import LimitError
from avq.grammar.automaton import Automata
from avq.grammar.document import MAX_NESTING, Entry
from avq.grammar.text import Words, normalised, readings, without_punctuation

Rest: TypeAlias = tuple[tuple[str, int], ...]


class Wording:
    """Puts words before a state. A `recorded` word or phrase stays whole, as one symbol."""

    def __init__(self, automata: Automata, language: str, recorded: Collection[str]) -> None:
        self.automata, self.language, self.recorded = automata, language, recorded
        self.lines: dict[str, int] = {}  # Where each word first stood.
        self._readings: dict[str, list[Words]] = {}
        self._phrases = defaultdict(list)
        for name in sorted(recorded, key=lambda name: (-len(name), name)):
            if " " in name:
                self._phrases[name.split()[0]].append(name)

    def token(self, token: str, state: int, line: int) -> int:
        """Put each way to say a piece of text before the state."""
        if token not in self._readings:
            self.automata.spend(len(token))
            self._readings[token] = self._recorded_parts(token) or readings(token, self.language)
        return self.automata.union(self.words(way, state, line) for way in self._readings[token])

    def words(self, words: Words, state: int, line: int) -> int:
        automata = self.automata
        for word in reversed(words):
            self.lines.setdefault(word, line)
            arcs: dict[Hashable, int] = {}
            for phrase in self._phrases.get(word, ()):
                arcs[phrase] = automata.follow(state, phrase.split()[1:])
                state = automata.without(state, phrase.split()[1:])
            state = automata.state(None, arcs | {word: state})
        return state

    def _recorded_parts(self, token: str) -> list[Words]:
        """Some scripts put no spaces between words, so their text may be several recorded ones."""
        for whole in token, without_punctuation(token):
            if whole in self.recorded:
                return [(whole,)]
        if whole.isascii():
            return []
        splits: dict[int, Words] = {0: ()}
        for end in range(1, len(whole) + 1):
            for start, parts in splits.items():
                if whole[start:end] in self.recorded:
                    splits[end] = *parts, whole[start:end]
                    break
        return [splits[len(whole)]] if len(whole) in splits else []


class Expander:
    """`slot` gives the symbol of a list, or None if its sentences must be left out."""

    def __init__(
        self,
        wording: Wording,
        rules: Mapping[str, Entry],
        slot: Callable[[ListReference, Entry], Hashable],
    ) -> None:
        self._wording, self._automata, self._rules, self._slot = (
            wording,
            wording.automata,
            rules,
            slot,
        )
        self._bodies: dict[str, Expression] = {}
        self._expanded: dict[tuple[str, Rest], Rest] = {}
        self._open_rules: list[str] = []

    def state(self, template: Expression, end: int, entry: Entry) -> int:
        """Return the template's sentences, each followed by those of `end`."""
        return self._closed(self._expand(template, (("", end),), entry), entry)

    def _expand(self, part: Expression, rest: Rest, entry: Entry) -> Rest:
        self._automata.spend(1 + len(rest))
        if isinstance(part, TextChunk):
            return self._text(part.text, rest, entry)
        if isinstance(part, Alternative):
            return self._merged(
                pair for item in part.items for pair in self._expand(item, rest, entry)
            )
        if isinstance(part, Permutation):
            return self._permuted(part.items, rest, entry)
        if isinstance(part, Group):
            for item in reversed(part.items):
                rest = self._expand(item, rest, entry)
            return rest
        if isinstance(part, RuleReference):
            return self._rule(part.rule_name, rest, entry)
        assert isinstance(part, ListReference)
        symbol = self._slot(part, entry)
        return (
            (("", self._automata.state(None, {symbol: self._closed(rest, entry)})),)
            if symbol
            else ()
        )

    def _text(self, text: str, rest: Rest, entry: Entry) -> Rest:
        pairs = []
        for piece, state in rest:
            first, *tokens = (text + piece).split(" ")
            for token in filter(None, reversed(tokens)):
                state = self._wording.token(normalised(token), state, entry.line)
            pairs.append((first, state))
        return self._merged(pairs)

    def _permuted(self, items: list[Expression], rest: Rest, entry: Entry) -> Rest:
        # For each subset of the items, by its bits, all their orders.
        self._automata.spend(len(items) << min(len(items), 64))
        orders = [rest]
        for subset in range(1, 1 << len(items)):
            orders.append(
                self._merged(
                    pair
                    for index, item in enumerate(items)
                    if subset >> index & 1
                    for pair in self._expand(item, orders[subset ^ 1 << index], entry)
                )
            )
        return orders[-1]

    def _rule(self, name: str, rest: Rest, entry: Entry) -> Rest:
        if (name, rest) not in self._expanded:
            if name not in self._rules:
                entry.refuse(f"there is no rule <{name}>: add it to expansion_rules")
            if name in self._open_rules:
                entry.refuse(f"the rule <{name}> uses itself, so its sentences have no end")
            if len(self._open_rules) == MAX_NESTING:
                raise LimitError(f"line {entry.line}: rules may nest {MAX_NESTING} deep")
            if name not in self._bodies:
                self._bodies[name] = self._rules[name].template
            self._open_rules.append(name)
            self._expanded[name, rest] = self._expand(self._bodies[name], rest, self._rules[name])
            self._open_rules.pop()
        return self._expanded[name, rest]

    def _closed(self, rest: Rest, entry: Entry) -> int:
        return self._automata.union(state for _, state in self._text(" ", rest, entry))

    def _merged(self, pairs: Iterable[tuple[str, int]]) -> Rest:
        states = defaultdict(list)
        for piece, state in pairs:
            states[piece].append(state)
        return tuple((piece, self._automata.union(states[piece])) for piece in sorted(states))
