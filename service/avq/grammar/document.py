"""A grammar's YAML, read so that each mistake can be given its line."""

import json
import re
from collections.abc import Iterator
from typing import Any, NoReturn, Self

import yaml
from hassil.expression import Expression
from hassil.parse_expression import parse_sentence
from hassil.parser import ParseError

from avq.errors import GrammarError, LimitError

MAX_NESTING = 32  # Of YAML, of a template's brackets, and of rules.
MAX_ENTRIES = 200_000  # With each alias counted as what it stands for.
MAX_TEMPLATE_CHARACTERS = 10_000
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}


class Entry:
    """A part of the file. Text is taken as it is written, so `on` and `7` are words."""

    def __init__(self, node: yaml.Node, key: str = "the file") -> None:
        self._node, self._key = node, key
        self.line = node.start_mark.line + 1

    @classmethod
    def read(cls, text: str) -> Self:
        try:
            _check_size(text)
            node = yaml.compose(text, yaml.CSafeLoader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise GrammarError(
                f"line {line}: it is not valid YAML: {error.problem}."
                " Put each sentence in quotes, and indent with spaces"
            ) from error
        except (yaml.YAMLError, UnicodeError) as error:
            raise GrammarError("it holds characters that YAML does not allow") from error
        if node is None:
            raise GrammarError("it is empty")
        return cls(node)

    def refuse(self, cause: str) -> NoReturn:
        raise GrammarError(f"line {self.line}: {cause}")

    @property
    def is_text(self) -> bool:
        return isinstance(self._node, yaml.ScalarNode)

    @property
    def text(self) -> str:
        if not self.is_text:
            self.refuse(
                f"{self._key} needs text here. Put it in quotes if it starts with a bracket"
            )
        return str(self._node.value)

    @property
    def integer(self) -> int:
        if not re.fullmatch(r"-?\d{1,9}", self.text):
            self.refuse(f"{self._key} must be a whole number of at most nine digits")
        return int(self.text)

    @property
    def value(self) -> Any:
        """What YAML makes of it, which an event must be able to carry."""
        try:
            value = yaml.SafeLoader("").construct_document(self._node)
            return json.loads(json.dumps(value, allow_nan=False))
        except (yaml.YAMLError, TypeError, ValueError, LookupError, AttributeError):
            self.refuse(
                f"{self._key} must be text, a number, a list or a mapping: put it in quotes"
            )

    @property
    def template(self) -> Expression:
        text = self.text
        if len(text) > MAX_TEMPLATE_CHARACTERS:
            raise LimitError(
                f"line {self.line}: a template may have {MAX_TEMPLATE_CHARACTERS:,} characters"
            )
        self._check_brackets(text)
        try:
            return parse_sentence(text).expression
        except (ParseError, AssertionError, ValueError):
            self.refuse(f"cannot read the template {text!r}: is a part of it empty?")

    def __iter__(self) -> Iterator["Entry"]:
        if not isinstance(self._node, yaml.SequenceNode):
            self.refuse(f"{self._key} must be a list, with a dash before each item")
        return (Entry(node, self._key) for node in self._node.value)

    def items(self) -> dict[str, "Entry"]:
        if not isinstance(self._node, yaml.MappingNode):
            self.refuse(f"{self._key} must be a mapping of names to values")
        entries: dict[str, Entry] = {}
        merged: dict[str, Entry] = {}
        for key, node in self._node.value:
            if (name := Entry(key).text) == "<<":
                merged = Entry(node, name).items()
            elif name in entries:
                Entry(key).refuse(f"{name!r} is given twice, first on line {entries[name].line}")
            else:
                entries[name] = Entry(node, repr(name))
        return merged | entries

    def __getitem__(self, key: str) -> "Entry":
        return self.get(key) or self.refuse(f"{self._key} needs {key!r}")

    def get(self, key: str) -> "Entry | None":
        entry = self.items().get(key)
        return None if entry is None or (entry.is_text and not entry.text) else entry

    def section(self, key: str) -> dict[str, "Entry"]:
        """Return the entries of a mapping that may be left out."""
        return entry.items() if (entry := self.get(key)) else {}

    def _check_brackets(self, text: str) -> None:
        opened: list[str] = []
        for bracket in re.findall(r"\\.|[][(){}<>]", text):
            if bracket in _CLOSERS:
                opened.append(bracket)
                if len(opened) > MAX_NESTING:
                    raise LimitError(f"line {self.line}: brackets may nest {MAX_NESTING} deep")
            elif len(bracket) == 1 and (not opened or _CLOSERS[opened.pop()] != bracket):
                self.refuse(f"the {bracket} in {text!r} closes nothing")
        if opened:
            self.refuse(f"the {opened[-1]} in {text!r} is never closed")


def _check_size(text: str) -> None:
    """Refuse deep nesting, and aliases that stand for too much, before anything is built."""
    count, sizes = 0, dict[str | None, int]()
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, yaml.CSafeLoader):
        # An alias inside its own anchor has no size yet, and no end.
        alias = isinstance(event, yaml.AliasEvent) and event.anchor
        count += MAX_ENTRIES if alias in dict(opened) else sizes.get(alias or "", 1)
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count - 1))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = count - before
        if count > MAX_ENTRIES or len(opened) > MAX_NESTING:
            raise LimitError(f"it may have {MAX_ENTRIES:,} entries, nested {MAX_NESTING} deep")
