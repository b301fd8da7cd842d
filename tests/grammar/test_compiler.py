"""From a grammar's text to its graph: the sentences, their meanings, and the refusals."""

import json
import re

import pytest
import yaml
from hassil import Intents, recognize
from hassil.parse_expression import parse_sentence
from hassil.sample import sample_sentence
from hypothesis import given
from hypothesis import strategies as st

import avq
from avq.decoding.graph import NO_WORD
from avq.grammar.compiler import compile_grammar
from avq.grammar.report import near_twins, path_of, samples
from benchmarks.accuracy.grammars import whole_home

PHONEMES = "AA B IY K S".split()  # noqa: SIM905


def compiled(text, recorded=()):
    return compile_grammar(avq.Grammar(text, "g.yaml"), recorded, PHONEMES)


def one(sentence, **more):
    intents = {"It": {"data": [{"sentences": [sentence]}]}}
    return yaml.dump({"language": "en", "intents": intents, **more}, allow_unicode=True)


def sentences(grammar, node=0):
    graph = grammar.graph
    found = {()} if graph.final[node] else set()
    for _, target, word in graph.arcs[slice(*graph.first_arcs[node : node + 2])]:
        said = () if word == NO_WORD else (grammar.words[word],)
        found |= {said + rest for rest in sentences(grammar, target)}
    return found


def slots(grammar, text):
    """None if the grammar lacks the sentence."""
    if not set(words := text.split()) <= set(grammar.words):
        return None
    path = path_of(grammar, [*map(grammar.words.index, words)])
    return grammar.meaning(path).slots if path else None


templates = st.recursive(
    st.sampled_from(["on", "light", "s", "the lamp", " ", "go "]),
    lambda parts: st.one_of(
        st.lists(parts, min_size=2, max_size=3).map("".join),
        st.lists(parts, min_size=2, max_size=3).map(" ".join),
        st.lists(parts, min_size=2, max_size=3).map(lambda items: f"({'|'.join(items)})"),
        st.lists(parts, min_size=2, max_size=3).map(lambda items: f"({';'.join(items)})"),
        parts.map("[{}]".format),
    ),
    max_leaves=7,
)


@given(templates)
def test_a_template_has_the_sentences_that_hassil_lists(template):
    template = f"set {template}"
    expected = {tuple(text.split()) for text in sample_sentence(parse_sentence(template))}
    assert sentences(compiled(one(template))) == expected


def test_home_assistants_own_sentences_mean_what_hassil_says(repository):
    for grammar in whole_home(), avq.load_grammar(repository / "examples/grammars/home.yaml"):
        intents, drawn = (
            Intents.from_dict(yaml.load(grammar.text, yaml.CSafeLoader)),
            samples(compiled(grammar.text), 60),
        )
        agreed = 0
        for intent, own, text in drawn:
            result = recognize(text, intents, intent_context={"area": "office"})
            theirs = (
                {name: entity.value for name, entity in result.entities.items()} if result else {}
            )
            agreed += (
                bool(result) and result.intent.name == intent and own.items() <= theirs.items()
            )
        # Some sentences have two meanings, and hassil does not read "a hundred" or "and a half".
        assert agreed >= 0.8 * len(drawn) == 48


def test_values_ranges_and_digits():
    lists = {
        "way": {"values": ["Up", {"in": "(down|lower)", "out": -1}, "in[side]"]},
        "heat": {"range": {"from": -5, "to": 120, "fractions": "halves"}},
        "less": {"range": {"from": 0, "to": 20, "step": 10, "multiplier": -1}},
        "pin": {"digits": {"from": 2, "to": 3}},
    }
    grammar = compiled(
        one("(go {way} [{way}]|heat {heat}°|less {less}%|pin {pin}|at {1..3:n})", lists=lists)
    )
    for text, expected in {
        "go up": {"way": "Up"},
        "go lower inside": {"way": [-1, "inside"]},
        "heat minus five degrees": {"heat": -5},
        "heat twenty one and a half degrees": {"heat": 21.5},
        "heat a hundred and twelve degrees": {"heat": 112},
        "heat one hundred twenty one degrees": None,
        "less twenty percent": {"less": -20},
        "less five percent": None,
        "pin oh zero seven": {"pin": "007"},
        "pin one": None,
        "pin one one one one": None,
        "at three": {"n": 3},
    }.items():
        assert json.dumps(slots(grammar, text)) == json.dumps(expected), text


def test_words_that_yaml_would_turn_into_other_things_stay_words():
    text = "intents: {No: {data: [{sentences: ['{x}', yes]}]}}\n"
    text += "lists: {x: {values: [on, off, 7, null]}}"
    grammar = compiled(text)
    assert sentences(grammar) == {("yes",), ("on",), ("off",), ("seven",), ("null",)}
    assert (slots(grammar, "seven"), grammar.intents.popitem()[1][0]) == ({"x": "7"}, "No")


def test_context_chooses_among_a_lists_values():
    text = """
intents:
  Open: {data: [{sentences: ["open {name}"], requires_context: {domain: cover}}]}
  Stop: {data: [{sentences: ["stop {name}"], excludes_context: {domain: cover}}]}
lists:
  name: {values: [{in: door, context: {domain: cover}}, {in: fan, context: {domain: fan}}]}
"""
    assert sentences(compiled(text)) == {("open", "door"), ("stop", "fan")}


def test_recorded_words_stay_whole_in_any_script():
    recorded = {"view glass", "打开", "灯", "7", "sieben"}
    grammar = compiled(one("(view (glass|window) [now]|打开灯|room 7)"), recorded)
    assert sentences(grammar) == {
        ("view glass",), ("view glass", "now"), ("view", "window"), ("view", "window", "now"),
        ("打开", "灯"), ("room", "7"),
    }  # fmt: skip
    german = compiled(one("{7..7:n}").replace("language: en", "language: de"), recorded - {"7"})
    assert slots(german, "sieben") == {"n": 7}


def test_guesses_own_pronunciations_and_near_twins():
    grammar = compiled(one("(lock|unlock|close) (zorvia|qbit)", pronunciations={"QBit": "K IY1 B"}))
    assert (grammar.guessed, grammar.pronunciations["qbit"]) == (("zorvia",), (("K", "IY", "B"),))
    assert not near_twins(grammar)  # They all mean the same.
    lists = {"do": {"values": ["lock", "unlock", "close"]}}
    ((first, second),) = near_twins(compiled(one("{do} it", lists=lists)))
    assert {first.text, second.text} == {"lock it", "unlock it"}


def test_a_wildcard_is_named_and_only_its_sentences_go():
    lists = {"song": {"wildcard": True}}
    grammar = compiled(one("play [{song}]", lists=lists))
    assert sentences(grammar) == {("play",)}
    assert re.match(r"line \d: {song} is a wildcard", *grammar.warnings)
    with pytest.raises(avq.GrammarError, match=r"{song} is a wildcard.*no sentence"):
        compiled(one("play {song}", lists=lists))


HEAD = "intents:\n  It:\n    data:\n      - sentences:\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("- a", "line 1: the file must be a mapping"),
        ("language: en", "line 1: the file needs 'intents'"),
        (HEAD + "        - a\n\t- b", "line 6: it is not valid YAML"),
        (HEAD + "        - [the] lamp", "line 5: it is not valid YAML.*in quotes"),
        (HEAD + "        - [lamp]", "line 5: 'sentences' needs text"),
        (HEAD + "        - on (a|b", r"line 5: the \( in .* is never closed"),
        (HEAD + "        - on a] b", r"line 5: the \] in .* closes nothing"),
        (HEAD + "        - on {room}", "line 5: there is no list {room}"),
        (HEAD + "        - on <x>", "line 5: there is no rule <x>"),
        (
            HEAD + "        - on <x>\nexpansion_rules:\n  x: a [<x>]",
            "line 7: the rule <x> uses itself",
        ),
        (
            HEAD + "        - on {x}\nlists:\n  x: {range: {from: 9, to: 1}}",
            "line 7: a range must run",
        ),
        (
            HEAD + "        - on {x}\nlists:\n  x: {values: ['[a]']}",
            "line 7: a value of {x} may be empty",
        ),
        (HEAD + "        - on {x}\nlists:\n  x: {value: [a]}", "line 7: a list needs values"),
        (HEAD + "        - a\n  It: {}", "line 6: 'It' is given twice"),
        (HEAD + "        - a\n        - 灯", "line 6: '灯' cannot be read as English"),
        (HEAD + "        - a\npronunciations:\n  a: QQ", "line 7: the model has no phoneme 'QQ'"),
    ],
)
def test_a_mistake_gets_its_line_and_its_cause(text, cause):
    with pytest.raises(avq.GrammarError, match=f"^g.yaml[,:] {cause}"):
        compiled(text)


def nested_rules(depth):
    rules = {f"r{n}": f"<r{n + 1}>" if n + 1 < depth else "on" for n in range(depth)}
    return one("<r0>", expansion_rules=rules)


def with_list(sentence, **entry):
    return one(sentence, lists={"x": entry})


LIMITS = {
    "1 MiB": (lambda size: one("on").ljust(size), 2**20),
    "brackets may nest 32": (lambda depth: one("(" * depth + "on" + ")" * depth), 32),
    "rules may nest 32": (nested_rules, 32),
    "10,000 characters": (
        lambda size: one(f"({'on|' * 4000}"[: size - 3].ljust(size - 3) + "on)"),
        10_000,
    ),
    "10,001 numbers": (lambda n: with_list("{x}", range={"from": 1, "to": n}), 10_001),
    "nested 32 deep": (lambda depth: one("on") + "x: " + "[" * (depth - 1) + "]" * (depth - 1), 32),
}


@pytest.mark.parametrize("cause", LIMITS)
def test_each_limit_holds_at_its_value_and_refuses_just_past_it(cause):
    make, limit = LIMITS[cause]
    assert compiled(make(limit)).sentences
    with pytest.raises(avq.LimitError, match=cause):
        compiled(make(limit + 1))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (one(f"({';'.join('abcdefghijklmnopqrstuvwxyz')})"), "steps to compile"),
        (one("(a|b)" * 40), "steps to compile"),
        (with_list("{x} " * 250, range={"from": 1, "to": 9999}), "2,000,000 arcs"),
        (one("on " * 3000), "too long"),
        ("a: &a [*a]", "entries"),
        (
            "a0: &a0 [x, x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "entries",
        ),
    ],
    ids=["orders", "pieces", "arcs", "words", "endless alias", "doubling aliases"],
)
def test_a_small_text_that_stands_for_too_much_is_refused(text, cause):
    with pytest.raises(avq.LimitError, match=cause):
        compiled(text)


FUZZED = """
language: en
skip_words: [please]
intents: {It: {data: [{sentences: ["<r> {a} [{b}] ({c};x)"],
  slots: {k: 1}, requires_context: {d: e}}]}}
expansion_rules: {r: "(go|run[s]) 21st {1..3:n}"}
lists:
  a: {values: [up, {in: "d[own]", out: [1], context: {d: e}}]}
  b: {range: {from: 1, to: 5, step: 2, fractions: halves, multiplier: 2}}
  c: {digits: {from: 1, to: 2}}
pronunciations: {x: [K S]}
"""
pieces = st.sampled_from(
    [*"()[]{}<>|;:,'\"&*!#-.0\n é灯\\%$", "", "null", "<<: ", "!!binary ", "1e999", "de"]
)


@given(st.lists(st.tuples(st.integers(0, len(FUZZED)), st.integers(0, 4), pieces), max_size=3))
def test_a_damaged_grammar_compiles_or_is_refused(edits):
    text = FUZZED
    for place, cut, piece in edits:
        text = text[:place] + piece + text[place + cut :]
    try:
        grammar = compiled(text)
    except avq.AvqError as error:
        assert edits and str(error).startswith("g.yaml")
    else:
        assert json.dumps(samples(grammar, 3))
