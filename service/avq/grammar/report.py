"""What a grammar's author should look at: some of its sentences, and those that sound alike."""

import random
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

from avq.decoding.graph import NO_WORD, TARGET, WORD
from avq.grammar.compiled import CompiledGrammar, Meaning
from avq.grammar.dictionary import Sounds

_TRIED = 300  # Sentences in which twins are looked for.


def samples(grammar: CompiledGrammar, count: int) -> list[Meaning]:
    """Return up to `count` different sentences, the same ones each time."""
    found = {meaning.text: meaning for meaning in map(grammar.meaning, _paths(grammar, 5 * count))}
    return [*found.values()][:count]


def near_twins(grammar: CompiledGrammar) -> list[tuple[Meaning, Meaning]]:
    """Return sentences that mean different things but differ in about one sound.

    There is one pair for each pair of words, if it shows up in a sample of the sentences.
    """
    alike, twins = _alike_words(grammar), dict[frozenset[int], tuple[Meaning, Meaning]]()
    for path in sorted(_paths(grammar, _TRIED), key=len):
        words = grammar.graph.arcs[path, WORD].tolist()
        for place, word in enumerate(words):
            for other in alike[word]:
                if (pair := frozenset((word, other))) in twins:
                    continue
                if changed := path_of(grammar, [*words[:place], other, *words[place + 1 :]]):
                    first, second = grammar.meaning(path), grammar.meaning(changed)
                    if first[:2] != second[:2]:
                        twins[pair] = first, second
    return [*twins.values()]


def _alike_words(grammar: CompiledGrammar) -> dict[int, set[int]]:
    """Words are alike if they are the same once each loses a sound, or two at its start."""
    groups: dict[Sounds, set[int]] = defaultdict(set)
    for number, word in enumerate(grammar.words):
        for sounds in grammar.pronunciations[word]:
            shorter = [sounds[:place] + sounds[place + 1 :] for place in range(len(sounds))]
            prefixless = [sounds[2:]] if len(sounds) > 4 else []
            for key in filter(None, [sounds, *shorter, *prefixless]):
                groups[key].add(number)
    alike: dict[int, set[int]] = defaultdict(set)
    for key, group in groups.items():
        for first, second in combinations(group, 2):
            lengths = (
                len(grammar.pronunciations[grammar.words[word]][0]) for word in (first, second)
            )
            if 2 * len(key) >= max(lengths):
                alike[first].add(second)
                alike[second].add(first)
    return alike


def _word_arcs(grammar: CompiledGrammar, node: int) -> Iterator[int]:
    graph = grammar.graph
    for arc in range(*graph.first_arcs[node : node + 2]):
        if graph.arcs[arc, WORD] == NO_WORD:
            yield from _word_arcs(grammar, graph.arcs[arc, TARGET])
        else:
            yield arc


def _paths(grammar: CompiledGrammar, count: int) -> Iterator[list[int]]:
    """Walk at random. A slot counts as one way on, however many values it has."""
    graph, choose = grammar.graph, random.Random(0)
    for _ in range(count):
        node, path = 0, []
        while (arcs := range(*graph.first_arcs[node : node + 2])) and not (
            graph.final[node] and choose.random() < 0.5
        ):
            arc = choose.choice(arcs)
            path += [arc] * int(graph.arcs[arc, WORD] != NO_WORD)
            node = graph.arcs[arc, TARGET]
        yield path


def path_of(grammar: CompiledGrammar, words: list[int]) -> list[int] | None:
    """Return the arcs of a sentence, if the grammar has it."""
    arcs, paths = grammar.graph.arcs, {0: list[int]()}
    for word in words:
        paths = {
            arcs.item(arc, TARGET): [*path, arc]
            for node, path in paths.items()
            for arc in _word_arcs(grammar, node)
            if arcs[arc, WORD] == word
        }
    return next((path for node, path in paths.items() if grammar.graph.final[node]), None)
