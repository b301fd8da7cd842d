"""Everything that the shipped model is trained on, decoded and timed once."""

import pickle
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from models.recipe import corpus, synthetic
from models.recipe.checkpoints import write_whole
from models.recipe.recording import Recording

MADE_UP_FAMILIES = 1500


def gather(corpora: Path, more: Path, work: Path, seed: int) -> list[Recording]:
    """`more` is the folder that the corpora's more-speech.py laid out."""
    parts = {
        "librispeech": partial(corpus.transcribed_english, more, "librispeech"),
        "world": partial(corpus.world_speech, more),
        "commands-en": partial(corpus.english_commands, corpora),
        "common-voice-en": partial(corpus.transcribed_english, more, "common-voice-en"),
        "digits-en": partial(corpus.english_digits, more),
        "speech-en": partial(_speech_and_noises, corpora, seed),
        "commands-ar": partial(corpus.arabic_commands, corpora),
        "made-up": partial(synthetic.made_up_words, MADE_UP_FAMILIES, np.random.default_rng(seed)),
    }
    files = [work / f"recordings-{name}.pickle" for name in parts]
    with ProcessPoolExecutor() as pool:
        list(pool.map(_prepare, files, parts.values()))
    return [recording for file in files for recording in pickle.loads(file.read_bytes())]


def _speech_and_noises(corpora: Path, seed: int) -> list[Recording]:
    speech = list(corpus.running_speech(corpora))
    made_up = synthetic.made_up_noises(speech, np.random.default_rng(seed))
    return [*speech, *corpus.noises(corpora), *made_up]


def _prepare(file: Path, read: Callable[[], Iterable[Recording]]) -> None:
    if not file.exists():
        write_whole(file, pickle.dumps(list(read())))
