"""Sets of sentences as minimal deterministic automata, built from their ends backward.

A state is a number, and equal sets of sentences get the same one. So a set of any size is never
listed out, and the search meets each word at most once at each state.
"""

import time
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from avq.errors import LimitError

NOTHING = 0  # The state with no sentences.
MAX_STEPS = 3_000_000  # About one for each arc that is made on the way.
MAX_SECONDS = 20.0


class State(NamedTuple):
    label: int | None  # What a sentence that ends here means, if one may.
    arcs: dict[Hashable, int]


class Automata:
    def __init__(self) -> None:
        self.states = [State(None, {})]
        self._numbers: dict[Hashable, int] = {(None, frozenset()): NOTHING}
        self._unions: dict[tuple[int, int], int] = {}
        self._steps, self._deadline = 0, time.thread_time() + MAX_SECONDS

    def spend(self, steps: int) -> None:
        """Count some work, and refuse a grammar that takes too much."""
        before, self._steps = self._steps, self._steps + steps
        if self._steps > MAX_STEPS:
            raise LimitError(
                f"it needs over {MAX_STEPS:,} steps to compile: shorten its permutations and lists"
            )
        if before >> 10 != self._steps >> 10 and time.thread_time() > self._deadline:
            raise LimitError(f"it takes over {MAX_SECONDS:g} s to compile: split it up")

    def state(self, label: int | None, arcs: dict[Hashable, int]) -> int:
        self.spend(1 + len(arcs))
        if NOTHING in arcs.values():
            arcs = {symbol: target for symbol, target in arcs.items() if target != NOTHING}
        number = self._numbers.setdefault((label, frozenset(arcs.items())), len(self.states))
        if number == len(self.states):
            self.states.append(State(label, arcs))
        return number

    def union(self, states: Iterable[int]) -> int:
        """Where two give a sentence different labels, the lower one holds."""
        parts = list(states) or [NOTHING]
        while (
            len(parts) > 1
        ):  # In pairs, since one state that took in all the others would be slow.
            parts = [reduce(self._both, parts[i : i + 2]) for i in range(0, len(parts), 2)]
        return parts[0]

    def follow(self, state: int, symbols: Sequence[Hashable]) -> int:
        for symbol in symbols:
            state = self.states[state].arcs.get(symbol, NOTHING)
        return state

    def without(self, state: int, symbols: Sequence[Hashable]) -> int:
        """Drop the sentences that start with these symbols."""
        if not symbols:
            return NOTHING
        label, arcs = self.states[state]
        rest = self.without(arcs.get(symbols[0], NOTHING), symbols[1:])
        return self.state(label, arcs | {symbols[0]: rest})

    def reachable(self, start: int) -> Iterator[int]:
        """Yield the states that `start` leads to, itself first."""
        seen, order = {start}, [start]
        for state in order:
            yield state
            fresh = [*dict.fromkeys(t for t in self.states[state].arcs.values() if t not in seen)]
            seen.update(fresh)
            order += fresh

    def _both(self, first: int, second: int) -> int:
        first, second = sorted((first, second))
        if first in (NOTHING, second):
            return second
        if (first, second) not in self._unions:
            one, other = self.states[first], self.states[second]
            arcs = one.arcs | other.arcs
            for symbol, target in one.arcs.items():
                if symbol in other.arcs:
                    arcs[symbol] = self._both(target, other.arcs[symbol])
            labels = [label for label in (one.label, other.label) if label is not None]
            self._unions[first, second] = self.state(min(labels, default=None), arcs)
        return self._unions[first, second]
