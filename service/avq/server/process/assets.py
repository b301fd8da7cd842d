"""The files that a running server reads again on SIGHUP."""

import logging
from dataclasses import dataclass

from avq.errors import AvqError, OptionError
from avq.model.file import load_model
from avq.model.model import Model
from avq.model.words import word_name
from avq.server.core.access import Tokens, read_tokens
from avq.server.core.settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Assets:
    """What is being served. Workers get it from memory, so a bad file never reaches one."""

    model: Model
    tokens: Tokens | None


def read_assets(settings: Settings) -> Assets:
    tokens = read_tokens(settings.tokens) if settings.tokens else None
    return Assets(_read_model(settings), tokens)


def reread_assets(settings: Settings, old: Assets) -> tuple[Assets, bool]:
    """Return the new assets, and whether all of them loaded. A bad file leaves its old content.

    The two are independent, so that a bad model cannot keep a revoked token alive.
    """
    model, tokens, complete = old.model, old.tokens, True
    try:
        model = _read_model(settings)
    except (AvqError, OSError) as error:
        log.error("the old model stays: %s", error)
        complete = False
    try:
        tokens = read_tokens(settings.tokens) if settings.tokens else None
    except (AvqError, OSError) as error:
        log.error("the old tokens stay: %s", error)
        complete = False
    return Assets(model, tokens), complete


def _read_model(settings: Settings) -> Model:
    model = load_model(settings.model)
    for word in settings.wake_words:
        if word_name(word) not in model.vocabulary:
            raise OptionError(f"--wake-words names {word!r}, which the model lacks: enrol it")
    return model
