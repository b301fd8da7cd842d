"""A grammar's text, as a stream's options hold it."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from avq.errors import GrammarError, LimitError

MAX_BYTES = 2**20


@dataclass(frozen=True)
class Grammar:
    """YAML in Home Assistant's sentence format. A recogniser compiles it at its first use."""

    text: str = field(repr=False)
    name: str = field(default="the grammar", compare=False)  # For messages.

    def __post_init__(self) -> None:
        if len(self.text) > MAX_BYTES:
            raise _too_large(self.name)


def load_grammar(path: str | os.PathLike[str]) -> Grammar:
    from webencodings import decode

    try:
        with Path(path).open("rb") as file:
            if len(data := file.read(MAX_BYTES + 1)) > MAX_BYTES:
                raise _too_large(str(path))
        return Grammar(decode(data, "utf-8", errors="strict")[0], str(path))
    except OSError as error:
        raise GrammarError(f"cannot read the grammar {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise GrammarError(f"{path} is not UTF-8 text: save it as that") from error


def _too_large(name: str) -> LimitError:
    return LimitError(f"{name} is larger than the {MAX_BYTES >> 20} MiB that a grammar may be")
