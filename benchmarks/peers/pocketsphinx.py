"""PocketSphinx with its own US English model, set up in the way that suits it best."""

import tempfile
from collections.abc import Callable, Sequence

import numpy as np
import soxr
from pocketsphinx import Decoder

from avq.arrays import Floats, Hertz
from avq.decoding.graph import NO_WORD
from avq.grammar.compiled import CompiledGrammar

RATE = 16_000
FRAME_SECONDS = 0.01

# Gives a clip's detections as (word, start, end, score), with no threshold applied.
Detector = Callable[[bytes], list[tuple[str, float, float, float]]]


def to_pcm(samples: Floats, rate: Hertz = RATE) -> bytes:
    """The 16 kHz, 16-bit samples that PocketSphinx reads."""
    resampled = samples if rate == RATE else soxr.resample(samples, rate, RATE)
    return (resampled * 32768).round().clip(-32768, 32767).astype(np.int16).tobytes()


def grammar_decoder(words: Sequence[str]) -> Decoder:
    """A decoder that takes each utterance for one of `words`."""
    # With the default lattice search, its error on the commands rises from 17% to 22%.
    decoder = Decoder(lm=None, bestpath=False, loglevel="FATAL")
    grammar = f"#JSGF V1.0; grammar words; public <word> = {' | '.join(words)};"
    decoder.add_jsgf_string("words", grammar)
    decoder.activate_search("words")
    return decoder


def graph_decoder(grammar: CompiledGrammar) -> Decoder:
    """A decoder of the same sentences, as a finite-state grammar."""
    graph, end = grammar.graph, len(grammar.graph.final)
    transitions = [
        (source, target, 1.0) if word == NO_WORD else (source, target, 1.0, grammar.words[word])
        for source, target, word in graph.arcs.tolist()
    ]
    transitions += [(node, end, 1.0) for node in np.flatnonzero(graph.final).tolist()]
    decoder = Decoder(lm=None, bestpath=False, loglevel="FATAL")
    for word in grammar.words:
        if not decoder.lookup_word(word):
            decoder.add_word(word, " ".join(grammar.pronunciations[word][0]))
    decoder.add_fsg("sentences", decoder.create_fsg("sentences", 0, end, transitions))
    decoder.activate_search("sentences")
    return decoder


def decode(decoder: Decoder, pcm: bytes) -> str:
    """Hear one whole utterance, and return its words or "" for none."""
    decoder.start_utt()
    decoder.process_raw(pcm, full_utt=True)  # Lets it normalise by the whole clip, its best case.
    decoder.end_utt()
    hypothesis = decoder.hyp()
    return str(hypothesis.hypstr) if hypothesis else ""


def grammar_detector(words: Sequence[str]) -> Detector:
    decoder = grammar_decoder(words)
    return lambda pcm: [(word, 0, 0, 1)] if (word := decode(decoder, pcm)) else []


def keyphrase_detector(words: Sequence[str]) -> Detector:
    """Spots `words` at a threshold so low that any useful one can be applied afterwards."""
    decoder = Decoder(lm=None, kws_threshold=1e-50, kws_delay=0, loglevel="FATAL")
    with tempfile.NamedTemporaryFile("w") as listing:
        print(*words, sep="\n", file=listing, flush=True)
        decoder.add_kws("words", listing.name)
    decoder.activate_search("words")

    def detect(pcm: bytes) -> list[tuple[str, float, float, float]]:
        decode(decoder, pcm)
        return [
            (s.word.strip(), s.start_frame * FRAME_SECONDS, s.end_frame * FRAME_SECONDS, s.prob)
            for s in decoder.seg() or ()
        ]

    return detect
