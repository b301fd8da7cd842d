"""Compile a grammar: its sentences become one automaton, into which its lists are then spliced."""

from collections.abc import Collection, Hashable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from hassil.expression import ListReference, TextChunk

from avq.decoding.graph import NO_WORD, SOURCE, TARGET, WORD, Graph, Indices
from avq.errors import AvqError, GrammarError, LimitError, OptionError
from avq.grammar.automaton import NOTHING, Automata
from avq.grammar.compiled import CompiledGrammar, Slot
from avq.grammar.dictionary import Sounds, checked_phonemes, look_up
from avq.grammar.document import Entry
from avq.grammar.lists import Lists
from avq.grammar.source import Grammar
from avq.grammar.templates import Expander, Wording
from avq.grammar.text import normalised, pronounce_word

MAX_ARCS = 2_000_000
MAX_WORDS = 5000
MAX_GUESSES = 500
MAX_VARIANTS = 8  # Pronunciations of a word.
_OUT = -1  # In a list's own arcs, the node that follows the list.


class _Call(NamedTuple):
    """The symbol of a slot."""

    list: int
    name: str


def compile_grammar(
    grammar: Grammar, recorded: Collection[str], phonemes: Collection[str]
) -> CompiledGrammar:
    """`recorded` has the normalised names of a model's words, and `phonemes` those it can type."""
    try:
        return _Compiler(Entry.read(grammar.text), recorded, phonemes).compiled()
    except RecursionError as error:
        raise LimitError(f"{grammar.name}: its sentences are too long, or nest too deep") from error
    except AvqError as error:
        joint = ", " if str(error).startswith("line ") else ": "
        raise type(error)(f"{grammar.name}{joint}{error}") from error


class _Compiler:
    def __init__(self, file: Entry, recorded: Collection[str], phonemes: Collection[str]) -> None:
        language = file.get("language")
        self._file, self._phonemes, self._automata = file, phonemes, Automata()
        self._wording = Wording(self._automata, language.text if language else "en", recorded)
        self._lists = Lists(self._wording)
        self._rules, self._shared_lists = file.section("expansion_rules"), file.section("lists")
        self._intents: list[tuple[str, dict[str, Any]]] = []
        self._labels: dict[str, int] = {}
        self._wildcards: dict[str, int] = {}  # The first line that uses each.
        self._words: dict[str, int] = {}
        self._slots: dict[_Call, int] = {}

    def compiled(self) -> CompiledGrammar:
        blocks = [
            (name, block)
            for name, intent in self._file["intents"].items().items()
            for block in intent["data"]
        ]
        said = self._automata.union(self._block(name, block) for name, block in blocks)
        # A sentence of no words cannot be heard.
        start = self._with_skip_words(self._automata.state(None, self._automata.states[said].arcs))
        warnings = tuple(
            f"line {line}: {{{name}}} is a wildcard, and only listed words can be heard:"
            " the sentences that need it are left out"
            for name, line in self._wildcards.items()
        )
        if start == NOTHING:
            raise GrammarError("; ".join([*warnings, "it has no sentence that can be heard"]))
        graph, tags, labels = self._spliced(start)
        lists = self._lists.built
        return CompiledGrammar(
            graph,
            tuple(self._words),
            tags,
            tuple(Slot(call.name, *lists[call.list][1:]) for call in self._slots),
            {node: self._intents[label] for node, label in labels.items()},
            *self._pronunciations(),
            self._count(start),
            warnings,
        )

    def _block(self, intent: str, block: Entry) -> int:
        """Return the sentences of one item of an intent's data."""
        meaning = intent, {name: entry.value for name, entry in block.section("slots").items()}
        label = self._labels.setdefault(repr(meaning), len(self._intents))
        if label == len(self._intents):
            self._intents.append(meaning)
        end = self._with_skip_words(self._automata.state(label, {}))
        rules = self._rules | block.section("expansion_rules")
        lists = self._shared_lists | block.section("lists")
        contexts = [
            {name: entry.value for name, entry in block.section(key).items()}
            for key in ("requires_context", "excludes_context")
        ]
        self._automata.spend(len(rules) + len(lists))

        @cache
        def list_number(name: str) -> int | None:
            return self._lists.number(lists[name], rules, *contexts)

        def slot(reference: ListReference, entry: Entry) -> Hashable:
            name = reference.list_name
            if bounds := reference.get_inline_range():
                return _Call(self._lists.range(*bounds, entry), reference.slot_name)
            if name not in lists:
                entry.refuse(f"there is no list {{{name}}}: add it to lists")
            if (number := list_number(name)) is None:
                self._wildcards.setdefault(name, entry.line)
                return None
            start = self._automata.states[self._lists.built[number].start]
            if start.label is not None:
                lists[name].refuse(f"a value of {{{name}}} may be empty: make the slot optional")
            return _Call(number, reference.slot_name) if start.arcs else None

        expander = Expander(self._wording, rules, slot)
        return self._automata.union(
            expander.state(sentence.template, end, sentence) for sentence in block["sentences"]
        )

    def _with_skip_words(self, state: int) -> int:
        """Let a word such as "please" come before the state's sentences."""
        expander = Expander(self._wording, {}, lambda *_: None)
        entries = self._file.get("skip_words") or ()
        polite = (expander.state(TextChunk(normalised(e.text)), state, e) for e in entries)
        return self._automata.union([state, *polite])

    def _spliced(self, start: int) -> tuple[Graph, Indices, dict[int, int]]:
        """Return the graph, its tags, and the label of each final node."""
        states = self._automata.states
        nodes = {state: node for node, state in enumerate(self._automata.reachable(start))}
        own, copies, entries = [], [], dict[tuple[_Call, int], int]()
        node_count, arc_count, list_arcs = len(nodes), 0, cache(self._list_arcs)
        for state, node in nodes.items():
            for symbol, target in states[state].arcs.items():
                if not isinstance(symbol, _Call):
                    own.append((node, nodes[target], self._word(str(symbol)), -1, -1))
                    continue
                # Slots that the same sentences follow share one copy of their list.
                if (symbol, target) not in entries:
                    arcs = list_arcs(symbol).copy()
                    if (arc_count := arc_count + len(arcs)) + len(own) > MAX_ARCS:
                        raise LimitError(
                            f"its graph would have over {MAX_ARCS:,} arcs:"
                            " use its long lists in fewer sentences"
                        )
                    entries[symbol, target], inner = node_count, int(arcs[-1, SOURCE]) + 1
                    arcs[:, SOURCE] += node_count
                    leaves = arcs[:, TARGET] == _OUT
                    arcs[:, TARGET] = np.where(leaves, nodes[target], arcs[:, TARGET] + node_count)
                    copies.append(arcs)
                    node_count += inner
                own.append((node, entries[symbol, target], NO_WORD, -1, -1))
        own.sort(key=lambda arc: (arc[SOURCE], arc[WORD]))
        arcs = np.concatenate([np.array(own, np.int32), *copies])
        labels = {n: label for s, n in nodes.items() if (label := states[s].label) is not None}
        final = np.isin(np.arange(node_count), [*labels])
        return Graph.of(arcs[:, : WORD + 1], final), arcs[:, WORD + 1 :].copy(), labels

    def _list_arcs(self, call: _Call) -> Indices:
        """Return a list's arcs with their tags, between nodes that count from 0."""
        states, slot = self._automata.states, self._slots.setdefault(call, len(self._slots))
        inner = (
            s
            for s in self._automata.reachable(self._lists.built[call.list].start)
            if states[s].arcs
        )
        nodes, arcs = {state: node for node, state in enumerate(inner)}, []
        for state, node in nodes.items():
            for word, target in states[state].arcs.items():
                if target in nodes:
                    arcs.append((node, nodes[target], self._word(str(word)), slot, -1))
                if (label := states[target].label) is not None:
                    arcs.append((node, _OUT, self._word(str(word)), slot, label))
        self._automata.spend(len(arcs))
        return np.array(arcs, np.int32)

    def _word(self, word: str) -> int:
        if word not in self._words and len(self._words) == MAX_WORDS:
            raise LimitError(f"it may have {MAX_WORDS:,} different words")
        return self._words.setdefault(word, len(self._words))

    def _pronunciations(self) -> tuple[dict[str, tuple[Sounds, ...]], tuple[str, ...]]:
        """Return those of each word that has any, and the words for which they were guessed."""
        own = self._own_pronunciations(self._file.section("pronunciations"))
        found, guessed, recorded = {}, [], self._wording.recorded
        for word in self._words:
            if word in own or word in recorded:
                found[word] = own.get(word) or tuple(look_up(word))
                continue
            try:
                variants, is_guess = pronounce_word(word)
                if not self._phonemes:
                    raise OptionError(f"the model has no word {word!r}, and cannot take typed ones")
            except OptionError as error:
                raise GrammarError(f"line {self._wording.lines[word]}: {error}") from error
            found[word] = variants[:MAX_VARIANTS]
            guessed += [word] * is_guess
            self._automata.spend(1024 * is_guess)
            if len(guessed) > MAX_GUESSES:
                raise LimitError(
                    f"the dictionary lacks over {MAX_GUESSES} of its words: give pronunciations"
                )
        return found, tuple(guessed)

    def _own_pronunciations(self, entries: Mapping[str, Entry]) -> dict[str, tuple[Sounds, ...]]:
        own = {}
        for word, entry in entries.items():
            ways = [way.text.split() for way in ([entry] if entry.is_text else entry)]
            try:
                variants = tuple(
                    checked_phonemes(way, self._phonemes) for way in ways[:MAX_VARIANTS]
                )
            except OptionError as error:
                entry.refuse(str(error))
            own[normalised(word)] = variants or entry.refuse(f"{word!r} needs its phonemes")
        return own

    def _count(self, start: int) -> int:
        @cache
        def paths(state: int) -> int:
            label, arcs = self._automata.states[state]
            return (label is not None) + sum(
                paths(target)
                * (paths(lists[symbol.list].start) if isinstance(symbol, _Call) else 1)
                for symbol, target in arcs.items()
            )

        lists = self._lists.built
        return paths(start)
