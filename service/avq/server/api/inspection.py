"""Answers that help a person to see what is wrong. They block, so they run in a side process."""

from avq.adaptation.adapter import export_model
from avq.adaptation.profile import Profile
from avq.audio.files import read_audio
from avq.errors import AudioError
from avq.evaluation.diagnosis import warp_word
from avq.families import require_learned
from avq.grammar.compiled import CompiledGrammar
from avq.grammar.report import near_twins, samples
from avq.model.model import Model
from avq.model.words import word_name
from avq.recognition.options import known_words
from avq.server.profiles.operations import MAX_RECORDING_SECONDS
from avq_client.v1 import recognizer_pb2 as wire

_SAMPLES = 8


def grammar_report(grammar: CompiledGrammar) -> wire.CheckGrammarResponse:
    return wire.CheckGrammarResponse(
        intents=sorted({intent for intent, _ in grammar.intents.values()}),
        sentences=min(grammar.sentences, 2**64 - 1),
        words=len(grammar.words),
        warnings=grammar.warnings,
        guesses=[
            wire.Guess(word=word, pronunciations=map(" ".join, grammar.pronunciations[word]))
            for word in grammar.guessed
        ],
        near_twins=[wire.NearTwins(first=a.text, second=b.text) for a, b in near_twins(grammar)],
        samples=[meaning.text for meaning in samples(grammar, _SAMPLES)],
    )


def alignment(
    model: Model, profile: Profile | None, word: str, audio: bytes
) -> wire.AlignWordResponse:
    require_learned(model, "align a word")
    model = export_model(model, profile) if profile else model
    known_words([word], model.vocabulary)
    encoder = model.encoder
    recording = read_audio(audio, encoder.front_end.rate, max_seconds=MAX_RECORDING_SECONDS)
    warp = warp_word(model, word_name(word), recording)
    if warp is None or not len(warp.path):
        raise AudioError(f"the recording is too short to hold {word!r}")
    return wire.AlignWordResponse(
        threshold=warp.threshold,
        steps=[
            wire.Step(time=frame * encoder.frame_seconds, similarity=warp.similarity[step, frame])
            for step, frame in enumerate(warp.path)
        ],
    )
