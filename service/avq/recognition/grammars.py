"""The grammars that a recogniser has compiled, for its streams to share."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from avq.decoding.decoder import Reader
from avq.decoding.second_look import Reviewer
from avq.decoding.typed import TypedFrames
from avq.grammar.source import MAX_BYTES, Grammar
from avq.model.model import Model
from avq.model.words import WordModel

if TYPE_CHECKING:
    from avq.decoding.sentence_words import SentenceWords
    from avq.grammar.compiled import CompiledGrammar

MAX_KEPT_BYTES = 64 * 2**20


class Prepared(NamedTuple):
    """A grammar with its words' templates, in the encoder's space and perhaps the second look's."""

    compiled: "CompiledGrammar"
    words: tuple["SentenceWords", ...]

    @property
    def size(self) -> int:
        """About how many bytes it takes, with room for the text that it is kept under."""
        return (
            MAX_BYTES
            + 24 * len(self.compiled.graph.arcs)
            + sum(w.lexicon.vectors.nbytes for w in self.words)
        )


class Grammars:
    """A grammar is prepared once for each set of words. The least recently used give way."""

    def __init__(self, model: Model, typed: TypedFrames | None, reviewer: Reviewer | None) -> None:
        self._model, self._typed, self._reviewer = model, typed, reviewer
        self._kept: dict[tuple[Hashable, ...], Prepared] = {}
        self._pinned: dict[tuple[Hashable, ...], Prepared] = {}

    def get(self, grammar: Grammar, words: Sequence[WordModel] | None = None) -> Prepared:
        """`words` are by default the model's."""
        key = self._key(grammar, words)
        if key in self._pinned:
            return self._pinned[key]
        prepared = self._kept.pop(key, None) or self._prepare(grammar, words or self._model.words)
        self._keep(key, prepared)
        return prepared

    def has(self, grammar: Grammar, words: Sequence[WordModel] | None = None) -> bool:
        key = self._key(grammar, words)
        return key in self._kept or key in self._pinned

    def pin(self, grammar: Grammar, prepared: Prepared) -> None:
        """The same as `put` for the model's words, but it never gives way."""
        self._pinned[self._key(grammar, None)] = prepared

    def put(self, grammar: Grammar, words: Sequence[WordModel] | None, prepared: Prepared) -> None:
        """Take in one that another recogniser of this model prepared."""
        self._keep(self._key(grammar, words), prepared)

    def reader(self, prepared: Prepared, sensitivity: float) -> Reader:
        from avq.decoding.sentences import SentenceReader, Stage  # Slow to import.

        stages = [Stage(prepared.words[0], self._typed, self._model.space)]
        if (reviewer := self._reviewer) and len(prepared.words) > 1:
            stages.append(Stage(prepared.words[1], reviewer.typed, reviewer.space))
        meaning = partial(_meaning, prepared.compiled)
        return SentenceReader(prepared.compiled.graph, meaning, stages, reviewer, sensitivity)

    def _key(self, grammar: Grammar, words: Sequence[WordModel] | None) -> tuple[Hashable, ...]:
        """A profile's own words are read afresh for each stream, so they count by their content."""
        shared = set(self._model.words)
        own = (word for word in words or () if word not in shared)
        return grammar.text, *(
            (w.name, hash(b"".join(t.tobytes() for t in w.templates))) for w in own
        )

    def _keep(self, key: tuple[Hashable, ...], prepared: Prepared) -> None:
        self._kept[key] = prepared
        while len(self._kept) > 1 and (
            sum(kept.size for kept in self._kept.values()) > MAX_KEPT_BYTES
        ):
            del self._kept[next(iter(self._kept))]

    def _prepare(self, grammar: Grammar, words: Sequence[WordModel]) -> Prepared:
        # Slow to import.
        from avq.decoding.sentence_words import SentenceWords, pronunciations_to_type
        from avq.grammar.compiler import compile_grammar
        from avq.grammar.text import normalised

        named = {normalised(word.name): word for word in words}
        typeable = self._typed.spelling.typeable if self._typed else ()
        compiled = compile_grammar(grammar, named.keys(), typeable)
        recorded = [named.get(word) for word in compiled.words]
        listed = [compiled.pronunciations[word] for word in compiled.words]
        typed = pronunciations_to_type(recorded, listed, self._typed)
        forms = [SentenceWords.of(recorded, typed, self._typed, self._model.space)]
        if (reviewer := self._reviewer) and all(word.second_look for word in recorded if word):
            seconds = [word and word.second_look for word in recorded]
            forms.append(SentenceWords.of(seconds, typed, reviewer.typed, reviewer.space))
        return Prepared(compiled, tuple(forms))


def _meaning(grammar: "CompiledGrammar", arcs: Sequence[int]) -> str:
    return repr(grammar.meaning(arcs)[:2])
