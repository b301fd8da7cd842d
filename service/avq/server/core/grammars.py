"""The grammars of a server and of its callers. Each is compiled in another process.

In a thread the compiler would hold the GIL, and every live stream would wait for it.
"""

import asyncio
import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeAlias, TypeVar
from weakref import WeakValueDictionary

from avq.adaptation.profile import Profile
from avq.families import require_learned
from avq.grammar.compiled import CompiledGrammar
from avq.grammar.source import Grammar, load_grammar
from avq.model.model import Model
from avq.recognition.grammars import Prepared
from avq.recognition.recognizer import Recognizer
from avq.server.core.call import Call
from avq.server.profiles.side_process import SideProcess

NamedGrammars: TypeAlias = dict[str, tuple[Grammar, Prepared]]
Result = TypeVar("Result")


def prepare_files(model: Model, paths: Sequence[Path], *, second_look: bool) -> NamedGrammars:
    """Each goes by its file's name, without the ending."""
    grammars = {path.stem: load_grammar(path) for path in paths}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return {
            name: (grammar, pool.submit(_prepare, model, second_look, grammar).result())
            for name, grammar in grammars.items()
        }


class ServedGrammars:
    """Those of one recogniser."""

    def __init__(self, recognizer: Recognizer, own: NamedGrammars, compiler: SideProcess) -> None:
        self.named = {name: grammar for name, (grammar, _) in own.items()}
        self._recognizer, self._compiler = recognizer, compiler
        self._compiling: WeakValueDictionary[tuple[str, Grammar], asyncio.Lock] = (
            WeakValueDictionary()
        )
        for grammar, prepared in own.values():
            recognizer.grammars.pin(grammar, prepared)

    async def prepare(self, call: Call, grammar: Grammar, profile: Profile | None) -> Prepared:
        """Return once the recogniser has the grammar at hand, for the profile's words."""
        recognizer = self._recognizer
        model = profile.with_own_words(recognizer.model) if profile else recognizer.model
        # A caller's streams often start together, and only the first need compile it.
        async with self._compiling.setdefault((call.owner, grammar), asyncio.Lock()):
            if not recognizer.grammars.has(grammar, model.words):
                prepared = await self._compiler.run(
                    call.owner, _prepare, model, recognizer.second_look, grammar
                )
                recognizer.grammars.put(grammar, model.words, prepared)
            return recognizer.grammars.get(grammar, model.words)

    async def examine(
        self,
        call: Call,
        grammar: Grammar,
        profile: Profile | None,
        report: Callable[[CompiledGrammar], Result],
    ) -> Result:
        """Prepare a grammar, and run `report` on it in the other process."""
        prepared = await self.prepare(call, grammar, profile)
        return await self._compiler.run(call.owner, report, prepared.compiled)


def _prepare(model: Model, second_look: bool, grammar: Grammar) -> Prepared:
    require_learned(model, "hear sentences")
    return Recognizer(model, second_look=second_look).grammars.get(grammar)
