"""What the search runs on: a graph of words, and the templates of those words in one space."""

from collections.abc import Sequence
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from avq.arrays import Floats
from avq.kernels import simd

Indices: TypeAlias = NDArray[np.int32]
Mask: TypeAlias = NDArray[np.bool_]
SOURCE, TARGET, WORD = range(3)  # The columns of the arcs.
NO_WORD = -1  # Such an arc takes no time. It must not lead to another of its kind.
_MAX_BRANCHES = 32


class Graph(NamedTuple):
    """Every path starts at node 0. It may wait at any node, for a pause or other sound."""

    arcs: Indices  # (arcs, 3), in the order of their sources.
    first_arcs: Indices  # Of each node, and then their number.
    final: Mask  # For each node.

    @classmethod
    def of(cls, arcs: ArrayLike, final: ArrayLike) -> Self:
        rows, ends = np.ascontiguousarray(arcs, np.int32).reshape(-1, 3), np.array(final, np.bool_)
        firsts = np.searchsorted(rows[:, SOURCE], np.arange(len(ends) + 1))
        return cls(rows, firsts.astype(np.int32), ends)

    @classmethod
    def loop(cls, words: int) -> Self:
        """Any of the words, any number of times."""
        return cls.of(np.outer(np.arange(words), [0, 0, 1]), [True])

    @classmethod
    def chain(cls, words: int) -> Self:
        """All of the words, in order."""
        return cls.of(np.arange(words)[:, None] + [0, 1, 0], np.arange(words + 1) == words)

    def goes_on_for(self, node: int, words: int) -> bool:
        """Whether some path from a node has that many more words."""
        nodes = [node]
        for _ in range(words):
            arcs = self._arcs_from(nodes)
            arcs = np.vstack(
                [arcs, self._arcs_from(arcs[arcs[:, WORD] == NO_WORD, TARGET].tolist())]
            )
            nodes = [*set(arcs[arcs[:, WORD] != NO_WORD, TARGET].tolist())][:_MAX_BRANCHES]
        return bool(nodes)

    def _arcs_from(self, nodes: list[int]) -> Indices:
        firsts = self.first_arcs
        return np.vstack([self.arcs[:0], *(self.arcs[firsts[n] : firsts[n + 1]] for n in nodes)])


class Lexicon(NamedTuple):
    vectors: Floats  # The frames of all templates, padded to whole SIMD vectors.
    first_rows: Indices  # Of each template, and then their number.
    first_templates: Indices  # Of each word, and then their number.

    @classmethod
    def of(cls, words: Sequence[Sequence[Floats]], dimensions: int) -> Self:
        templates = [template for word in words for template in word]
        first_rows, first_templates = (
            np.cumsum([0, *map(len, parts)], dtype=np.int32) for parts in (templates, words)
        )
        vectors = simd.zeros(int(first_rows[-1]), simd.padded(dimensions))
        if templates:
            np.concatenate(templates, out=vectors[:, :dimensions])
        return cls(vectors, first_rows, first_templates)
