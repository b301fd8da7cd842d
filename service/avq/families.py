"""The two families of model: those with a learned encoder, and those with a paper's front end."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

from avq.arrays import Floats
from avq.decoding.decoder import Decoder, Task
from avq.decoding.detections import Finding
from avq.decoding.endpointer import find_utterances
from avq.errors import OptionError
from avq.features.stream import Block
from avq.model.model import Model
from avq.papers.front_ends import PAPER_FEATURES, paper_vectors


class Listener(Protocol):
    """A decoder of either family. It follows one stream in bounded memory, however that is cut."""

    def decode(self, block: Block) -> Iterable[Finding]:
        """Take in the stream's next block, and give what it settles."""

    def change(self, task: Task) -> None: ...

    def finish(self) -> Iterable[Finding]:
        """Give what is still undecided at the end of the stream."""


@dataclass(frozen=True)
class Family:
    utterances: Callable[[Model, Block], list[tuple[int, int]]]  # Those of a whole recording.
    decoder: Callable[[Model, Task], Listener]
    features: Callable[[Floats], Floats]  # What Euclidean DTW compares, given unit vectors.
    learned: bool  # Only such a model spots, adapts and learns from counter-examples.


def family_of(model: Model) -> Family:
    if model.encoder.name not in PAPER_FEATURES:
        return _LEARNED
    # Imported here, since every start of the product would otherwise pay for their kernels.
    from avq.papers.decoder import PaperDecoder
    from avq.papers.endpoints import loud_utterances

    return Family(loud_utterances, PaperDecoder, paper_vectors, learned=False)


def require_learned(model: Model, ability: str) -> None:
    """Refuse what the papers' front ends cannot do, such as "have profiles"."""
    if not family_of(model).learned:
        raise OptionError(
            f"a model of {model.encoder.name} features cannot {ability}:"
            " train one with --features encoder"
        )


_LEARNED = Family(find_utterances, Decoder, lambda vectors: vectors, learned=True)
