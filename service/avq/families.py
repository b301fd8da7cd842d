"""The two families of model: those with a learned encoder, and those with a paper's front end."""

from collections.abc import Callable
from dataclasses import dataclass

from avq.arrays import Floats
from avq.decoding.decoder import Decoder
from avq.decoding.endpointer import Endpointer
from avq.decoding.isolated import IsolatedDecoder
from avq.decoding.matcher import Matcher
from avq.decoding.spot import SpotDecoder
from avq.errors import OptionError
from avq.model.model import Model
from avq.papers.front_ends import PAPER_FEATURES, paper_vectors


@dataclass(frozen=True)
class Family:
    endpointer: Callable[[Model], Decoder]
    decoder: Callable[[Model, Matcher], Decoder]
    features: Callable[[Floats], Floats]  # What Euclidean DTW compares, given unit vectors.
    learned: bool  # Only such a model spots, adapts and learns from counter-examples.


def family_of(model: Model) -> Family:
    if model.encoder.name not in PAPER_FEATURES:
        return _LEARNED
    # Imported here, since every start of the product would otherwise pay for their kernels.
    from avq.papers.decoder import PaperDecoder
    from avq.papers.endpoints import LoudnessEndpointer

    return Family(LoudnessEndpointer, PaperDecoder, paper_vectors, learned=False)


def require_learned(model: Model, ability: str) -> None:
    """Refuse what the papers' front ends cannot do, such as "have profiles"."""
    if not family_of(model).learned:
        raise OptionError(
            f"a model of {model.encoder.name} features cannot {ability}:"
            " train one with --features encoder"
        )


_LEARNED = Family(
    endpointer=lambda model: Endpointer(model.space),
    decoder=lambda _, matcher: (SpotDecoder if matcher.spot else IsolatedDecoder)(matcher),
    features=lambda vectors: vectors,
    learned=True,
)
