"""How avq describes itself to Home Assistant."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from wyoming.info import AsrModel, AsrProgram, Attribution, Info, WakeModel, WakeProgram

from avq.model.model import Model

# Home Assistant offers a service only to a pipeline whose language the service lists. A model's
# words may be in any language, so these are all the ISO 639-1 codes that a pipeline is likely
# to have.
LANGUAGES = """
    af am ar az be bg bn bs ca cs cy da de el en eo es et eu fa fi fr ga gl gu he hi hr hu hy id
    is it ja ka kk km kn ko kw lb lo lt lv mk ml mn mr ms mt my nb ne nl no pa pl pt ro ru si sk
    sl sq sr sv sw ta te th tl tr uk ur uz vi zh zu
""".split()  # noqa: SIM905


def describe(model: Model, wake_words: Sequence[str]) -> Info:
    """One speech-to-text model of the whole vocabulary, and each wake word."""
    common: dict[str, Any] = {
        "attribution": Attribution(name="avq", url=""),
        "installed": True,
        "version": version("avq"),
    }
    commands = AsrModel(
        name="commands", description="The model's words", languages=LANGUAGES, **common
    )
    wake_models = [
        WakeModel(name=word, description=word, phrase=word, languages=LANGUAGES, **common)
        for word in wake_words or model.vocabulary
    ]
    return Info(
        asr=[AsrProgram(name="avq", description="Speech commands", models=[commands], **common)],
        wake=[WakeProgram(name="avq", description="Wake words", models=wake_models, **common)],
    )
