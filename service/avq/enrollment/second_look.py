"""Words' templates for the second look. They are made by the same steps as the encoder's."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from avq.arrays import Floats
from avq.decoding.second_look import Reviewer, open_reviewer
from avq.decoding.vocabulary import Vocabulary
from avq.enrollment.fitting import Method, fit_in_space
from avq.enrollment.takes import Take, TakeFinder
from avq.enrollment.typed import typed_forms
from avq.model.model import Model
from avq.model.words import LEVEL_MARGIN, WordModel, to_powers, variants_of

# Whisper needs some milliseconds for each, and more would change little.
_MAX_TAKES, _MIN_TAKES_PER_WORD = 4000, 16
_MAX_COUNTER_EXAMPLES = 3000


def lacks_second_look(model: Model, word: WordModel) -> bool:
    """Whether a word could have templates for the model's second look, and has none."""
    rebuildable = word.has_band_powers and bool(word.takes or word.phonemes)
    return bool(model.second_look and not word.second_look and rebuildable)


def with_second_looks(
    model: Model,
    takes: Mapping[str, Sequence[Take]] = {},
    counter_examples: Sequence[Take] = (),
    method: Method = "lvq",
    seed: int = 0,
) -> Model:
    """Give words the second looks that they lack, if its network is there.

    A word that is not in `takes` is made from the takes that it has stored. One that is, and has a
    second look already, is extended.
    """
    lacking = [word for word in model.words if lacks_second_look(model, word)]
    recorded = {name for name, said in takes.items() if all(t.levels is not None for t in said)}
    extended = [word for word in model.words if word.second_look and word.name in recorded]
    if not (lacking or extended) or not (reviewer := open_reviewer(model)):
        return model
    finder, forms = TakeFinder(model), {word.name: word.second_look for word in model.words}
    most = max(_MAX_TAKES // len(lacking + extended), _MIN_TAKES_PER_WORD)
    taught = {word.name: _seen_again(reviewer, takes[word.name], most) for word in extended}
    for word in extended:
        assert word.second_look
        forms[word.name] = replace(word.second_look, take_count=word.take_count)
    for word in lacking:
        forms[word.name] = (
            typed_forms(model, word.name, variants_of(word.phonemes)).second_look
            if word.phonemes
            else None
        )
        if said := takes.get(word.name) or [*map(finder.restore, word.takes)]:
            taught[word.name] = _seen_again(reviewer, said, most)
    nearest = _nearest(model, counter_examples)
    others = _seen_again(reviewer, nearest, len(nearest))
    rng, far = np.random.default_rng(seed), len(counter_examples) - len(nearest)
    known = [form for form in forms.values() if form]
    fitted = fit_in_space(reviewer.space, known, taught, others, method, rng, far=far)
    forms = {form.name: replace(form, takes=(), take_count=0, personal=()) for form in fitted}
    return replace(
        model, words=tuple(replace(w, second_look=forms.get(w.name)) for w in model.words)
    )


def joint_frames(reviewer: Reviewer, take: Take) -> Floats:
    """Return a take's frames as the second look would see them in a stream."""
    assert take.levels is not None
    around = 2 * (take.margin + reviewer.context)
    powers = np.pad(to_powers(take.levels), ((around, around), (0, 0)))
    return reviewer.encode(take.frames, powers[LEVEL_MARGIN:-LEVEL_MARGIN])


def _nearest(model: Model, counter_examples: Sequence[Take]) -> Sequence[Take]:
    """Return those that the encoder finds likeliest to be words."""
    if len(counter_examples) <= _MAX_COUNTER_EXAMPLES:
        return counter_examples
    vocabulary = Vocabulary(model.words, model.space)
    ranked = sorted(counter_examples, key=lambda take: -vocabulary.log_odds(take.frames).max())
    return ranked[:_MAX_COUNTER_EXAMPLES]


def _seen_again(reviewer: Reviewer, takes: Sequence[Take], most: int) -> list[Take]:
    sample: Iterable[int] = np.linspace(0, len(takes), min(len(takes), most), False, dtype=int)
    return [replace(takes[i], frames=joint_frames(reviewer, takes[i])) for i in sample]
