"""The files that a running server reads again on SIGHUP."""

import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING

from avq.errors import AvqError, OptionError
from avq.model.file import load_model
from avq.model.model import Model
from avq.model.words import word_name
from avq.server.core.access import Tokens, read_tokens
from avq.server.core.settings import Settings

if TYPE_CHECKING:
    from avq.server.core.grammars import NamedGrammars

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Assets:
    """What is being served. Workers get it from memory, so a bad file never reaches one."""

    model: Model
    grammars: "NamedGrammars"
    tokens: Tokens | None


def read_assets(settings: Settings) -> Assets:
    tokens = read_tokens(settings.tokens) if settings.tokens else None
    return Assets(*_read_model(settings), tokens)


def reread_assets(settings: Settings, old: Assets) -> tuple[Assets, bool]:
    """Return the new assets, and whether all of them loaded. A bad file leaves its old content.

    The model and the grammars stand or fall together. The tokens are independent, so that a bad
    model cannot keep a revoked one alive.
    """
    model, grammars, tokens, complete = old.model, old.grammars, old.tokens, True
    try:
        model, grammars = _read_model(settings)
    except (AvqError, OSError) as error:
        log.error("the old model stays: %s", error)
        complete = False
    try:
        tokens = read_tokens(settings.tokens) if settings.tokens else None
    except (AvqError, OSError) as error:
        log.error("the old tokens stay: %s", error)
        complete = False
    return Assets(model, grammars, tokens), complete


def _read_model(settings: Settings) -> tuple[Model, "NamedGrammars"]:
    model = load_model(settings.model)
    for word in settings.wake_words:
        if word_name(word) not in model.vocabulary:
            raise OptionError(f"--wake-words names {word!r}, which the model lacks: enrol it")
    if not settings.grammar:
        return model, {}
    from avq.server.core.grammars import prepare_files  # A supervisor needs no kernels otherwise.

    grammars = prepare_files(model, settings.grammar, second_look=not settings.no_second_look)
    for name, (_, prepared) in grammars.items():
        for warning in prepared.compiled.warnings:
            log.warning("the grammar %s, %s", name, warning)
    return model, grammars
