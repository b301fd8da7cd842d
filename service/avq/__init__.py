"""Streaming speech commands.

>>> model = avq.load()
>>> for word in model.recognize(audio, 16000):
...     print(word.word, word.confidence)
"""

import os
from typing import TYPE_CHECKING

from avq.errors import AudioError, AvqError, GrammarError, LimitError, ModelError, OptionError
from avq.grammar.source import Grammar, load_grammar

if TYPE_CHECKING:
    from avq.recognition.recognizer import Recognizer

__all__ = [
    "AudioError",
    "AvqError",
    "Grammar",
    "GrammarError",
    "LimitError",
    "ModelError",
    "OptionError",
    "load",
    "load_grammar",
]


def load(path: str | os.PathLike[str] | None = None, *, second_look: bool = True) -> "Recognizer":
    """Open a model for recognition; with no path, the shipped ten English commands."""
    # Imported here, so that `avq --help` does not wait for NumPy and numba.
    from avq.model.file import load_model
    from avq.recognition.recognizer import Recognizer

    return Recognizer(load_model(path), second_look=second_look)
