"""The grammars of the sentence tasks."""

import re
from collections.abc import Sequence
from itertools import islice, product

import yaml
from home_assistant_intents import get_intents

from avq import Grammar, load_grammar
from avq.datasets.corpora import find_corpora

# One of each of five slots. The rest of the menu still holds words that sound like each.
OFF_THE_MENU = ("twelve ounce", "dark roast", "triple shot", "cappuccino", "almond milk")


def coffee() -> Grammar:
    return load_grammar(find_corpora() / "orders-en/coffee.yaml")


def shorter_menu() -> Grammar:
    return Grammar(re.sub(rf".* ({'|'.join(OFF_THE_MENU)})\n", "", coffee().text))


def strings_of(words: Sequence[str], most: int = 12) -> Grammar:
    """Any of the words, from once to `most` times."""
    return Grammar(
        f"intents: {{String: {{data: [{{sentences: ['{{word}}{' [{word}]' * (most - 1)}']}}]}}}}\n"
        f"lists: {{word: {{values: [{', '.join(words)}]}}}}"
    )


def whole_home(devices: int = 200) -> Grammar:
    """All of Home Assistant's English sentences. Some names hold a made-up word."""
    rooms = [
        "kitchen",
        "bedroom",
        "living room",
        "office",
        "garage",
        "hall",
        "porch",
        "attic",
        "bathroom",
        "garden",
    ]
    places = "ceiling", "corner", "zorvia", "2"
    kinds = {
        "lamp": "light",
        "fan": "fan",
        "blind": "cover",
        "plug": "switch",
        "speaker": "media_player",
    }
    names = [
        {
            "in": f"{room} {place} {kind}",
            "out": f"{room} {place} {kind}",
            "context": {"domain": domain},
        }
        for place, room, (kind, domain) in islice(product(places, rooms, kinds.items()), devices)
    ]
    intents = get_intents("en")
    intents["lists"] |= {
        "name": {"values": names},
        "area": {"values": rooms},
        "floor": {"values": ["upstairs", "downstairs"]},
    }
    return Grammar(yaml.dump(intents))
