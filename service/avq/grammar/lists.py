"""A grammar's lists as automata, whose labels count through their values."""

import json
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from hassil.expression import ListReference, TextChunk
from hassil.util import check_excluded_context, check_required_context, is_template

from avq.errors import LimitError
from avq.grammar.automaton import NOTHING
from avq.grammar.document import Entry
from avq.grammar.templates import Expander, Wording
from avq.grammar.text import normalised, number_words

MAX_NUMBERS = 10_001  # In a range.
MAX_DIGITS = 32
_FRACTIONS = {"halves": 2, "tenths": 10}


class Values(NamedTuple):
    """A list. Its value is that of the label where its words end."""

    start: int
    values: tuple[Any, ...] = ()
    digits: dict[str, str] | None = None  # For a string of digits instead: what each word adds.


class Lists:
    """Builds each list once for each set of its values that some sentences allow."""

    def __init__(self, wording: Wording) -> None:
        self._wording, self._automata = wording, wording.automata
        self.built: list[Values] = []
        self._numbers: dict[Hashable, int] = {}
        self._values: dict[Entry, list[tuple[int, Any, Any]]] = {}

    def number(
        self, entry: Entry, rules: Mapping[str, Entry], required: Any, excluded: Any
    ) -> int | None:
        """Return the list's place in `built`, or None for a wildcard."""
        if values := entry.get("values"):
            if entry not in self._values:
                self._values[entry] = self._read_values(values, rules)
            self._automata.spend(len(self._values[entry]))
            allowed = tuple(
                start
                for start, _, context in self._values[entry]
                if check_required_context(required, context, allow_missing_keys=True)
                and check_excluded_context(excluded, context)
            )
            if (key := (entry, allowed)) not in self._numbers:
                outs = tuple(out for _, out, _ in self._values[entry])
                self._add(key, Values(self._automata.union(allowed), outs))
            return self._numbers[key]
        if numbers := entry.get("range"):
            return self._read_range(numbers)
        if digits := entry.get("digits"):
            if entry not in self._numbers:
                self._add(entry, self._read_digits(digits))
            return self._numbers[entry]
        if not entry.get("wildcard"):
            entry.refuse("a list needs values, a range or digits")
        return None

    def range(
        self, first: int, last: int, step: int, entry: Entry, parts: int = 1, factor: float = 1
    ) -> int:
        """Return the place of the numbers from `first` to `last`, each with `parts` fractions."""
        if (key := (first, last, step, parts, factor)) in self._numbers:
            return self._numbers[key]
        if first > last or step < 1:
            entry.refuse("a range must run upward, by a step of 1 or more")
        if len(wholes := range(first, last + 1, step)) * parts > MAX_NUMBERS:
            raise LimitError(
                f"line {entry.line}: a range may hold {MAX_NUMBERS:,} numbers: use digits for more"
            )
        numbers = [n + part / parts if part else n for n in wholes for part in range(parts)]
        numbers = [number for number in numbers if number <= last]
        starts = (
            self._number(number, self._automata.state(label, {}), entry)
            for label, number in enumerate(numbers)
        )
        values = (round(number * factor, 9) for number in numbers)
        whole = tuple(int(value) if value == int(value) else value for value in values)
        return self._add(key, Values(self._automata.union(starts), whole))

    def _add(self, key: Hashable, values: Values) -> int:
        self._numbers[key] = len(self.built)
        self.built.append(values)
        return self._numbers[key]

    def _number(self, number: float, end: int, entry: Entry) -> int:
        self._automata.spend(20)
        if str(number) in self._wording.recorded:
            return self._wording.words((str(number),), end, entry.line)
        if not (ways := number_words(number, self._wording.language)):
            entry.refuse(
                f"the numbers of {self._wording.language!r} are not known: list them as values"
            )
        return self._automata.union(self._wording.words(way, end, entry.line) for way in ways)

    def _read_values(self, values: Entry, rules: Mapping[str, Entry]) -> list[tuple[int, Any, Any]]:
        """Return each value's start, what it gives, and its context."""

        def no_slot(reference: ListReference, entry: Entry) -> None:
            entry.refuse(f"a list's value cannot hold another list, here {{{reference.list_name}}}")

        expander, read = Expander(self._wording, rules, no_slot), list[tuple[int, Any, Any]]()
        for label, value in enumerate(values):
            said, out = (value, None) if value.is_text else (value["in"], value.get("out"))
            templated = is_template(said.text)
            template = said.template if templated else TextChunk(normalised(said.text))
            start = expander.state(template, self._automata.state(label, {}), said)
            context = (
                {} if value.is_text else {k: v.value for k, v in value.section("context").items()}
            )
            # A template with no `out` gives the words that were said.
            read.append((start, out.value if out else None if templated else said.text, context))
        return read

    def _read_range(self, entry: Entry) -> int:
        step, fractions, factor = map(entry.get, ("step", "fractions", "multiplier"))
        if fractions and fractions.text not in _FRACTIONS:
            fractions.refuse(f"fractions must be one of {json.dumps([*_FRACTIONS])}")
        if factor and not (type(factor.value) in (int, float) and abs(factor.value) < 1e9):
            factor.refuse("the multiplier must be a number")
        return self.range(
            entry["from"].integer,
            entry["to"].integer,
            step.integer if step else 1,
            entry,
            _FRACTIONS[fractions.text] if fractions else 1,
            factor.value if factor else 1,
        )

    def _read_digits(self, entry: Entry) -> Values:
        automata, wording = self._automata, self._wording
        fewest, most = (
            (entry.integer,) * 2 if entry.is_text else (entry[k].integer for k in ("from", "to"))
        )
        if not 1 <= fewest <= most <= MAX_DIGITS:
            entry.refuse(f"digits must run upward, from at least 1 to at most {MAX_DIGITS}")
        if not entry.is_text and (words := entry.get("words")):
            digits = {normalised(word.text): str(digit) for digit, word in enumerate(words)}
            if len(digits) != 10:
                words.refuse("words must list ten different words, for 0 to 9")
        else:
            digits = {}
            for digit in range(10):
                said = automata.states[self._number(digit, automata.state(0, {}), entry)].arcs
                # Of a digit's forms, such as its genders, only the first has to be recorded.
                forms = [str(w) for w in said if w in wording.recorded] or [str(next(iter(said)))]
                digits |= dict.fromkeys(forms, str(digit))
            if "zero" in digits and ("oh" in wording.recorded or "zero" not in wording.recorded):
                digits["oh"] = "0"
        wording.lines |= {word: entry.line for word in digits if word not in wording.lines}
        state = NOTHING
        for count in range(most, -1, -1):
            state = automata.state(0 if count >= fewest else None, dict.fromkeys(digits, state))
        return Values(state, digits=digits)
