"""Speed with no server: files, the library, and large vocabularies."""

import itertools
import json
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

import avq
from avq.arrays import Floats
from avq.decoding.history import History
from avq.decoding.matcher import Matcher
from avq.decoding.second_look import open_reviewer
from avq.decoding.stretch import Stretch
from avq.decoding.vocabulary import Vocabulary
from avq.features.encoder import VECTOR
from avq.features.stream import FrameEncoder
from avq.recognition.recognizer import Recognizer
from benchmarks.accuracy.tasks import RATE, transcript
from benchmarks.datasets import load_clips
from benchmarks.speed.rig import MB, Figure, commands, cost_of, cpu_seconds, pocketsphinx_speed

HOUR = 3600
SHORTEST_WORD = 0.3  # Seconds. Shorter words of running speech are quicker to match than commands.


def file() -> Iterator[Figure]:
    yield Figure("PocketSphinx, ten-word grammar", f"{pocketsphinx_speed():.0f} times real time")
    samples, costs = commands().samples, {}
    with tempfile.TemporaryDirectory() as folder:
        for seconds in (HOUR // 10, HOUR):
            path = Path(folder, "commands.wav")
            soundfile.write(path, np.resize(samples, seconds * RATE).clip(-1, 1), RATE)
            costs[seconds] = cost_of("avq", "recognize", "--json", path, repeats=3)
    short, hour = costs.values()
    yield _against_pocketsphinx("`avq recognize` on an hour, start-up included", HOUR, hour.cpu, 50)
    yield Figure(
        "Its peak memory on 6 and on 60 minutes",
        f"{short.peak_bytes / MB:.0f} and {hour.peak_bytes / MB:.0f} MB",
        "no growth",
        hour.peak_bytes < short.peak_bytes + 2 * MB,
    )
    heard = [json.loads(line) for line in hour.output.splitlines()]
    expected = avq.load().recognize(samples, RATE)
    first_pass = [word["word"] for word in heard if word["start"] < len(samples) / RATE]
    # The file's 16 bits may tip a word or two that sit on the threshold.
    if not expected or abs(len(first_pass) - len(expected)) > len(expected) / 100:
        raise SystemExit(f"avq recognize heard {len(first_pass)} words, not {len(expected)}")


def library() -> Iterator[Figure]:
    recognizer, samples = avq.load(), commands().samples
    recognizer.warm_up()
    seconds = len(samples) / RATE
    whole = cpu_seconds(lambda: recognizer.recognize(samples, RATE))
    yield _against_pocketsphinx("A whole recording through the library", seconds, whole, 20)
    alone = avq.load(second_look=False)
    whole = cpu_seconds(lambda: alone.recognize(samples, RATE))
    yield _against_pocketsphinx("The same without the second look", seconds, whole, 20)
    chunks = np.split(samples, range(RATE // 50, len(samples), RATE // 50))

    def stream_all() -> None:
        with recognizer.stream(RATE) as stream:
            for chunk in chunks:
                stream.feed(chunk)

    lone = cpu_seconds(stream_all)
    yield _against_pocketsphinx("One stream through the library, 20 ms chunks", seconds, lone, 10)


def second_look() -> Iterator[Figure]:
    """One second of speech, matched as a stream would match a word that is in doubt."""
    model = avq.load().model
    always = replace(model.second_look, hopeless=-np.inf, safe=np.inf)
    model = replace(model, second_look=always)
    matcher = Matcher(Vocabulary(model.words, model.space), None, open_reviewer(model), 0.5)
    block = FrameEncoder(model.encoder).encode_block(commands().samples[: 2 * RATE])
    history = History(model.encoder, with_powers=True)
    history.add(block.frames, block.powers)
    times = np.arange(model.space.frames(1.0))
    second = Stretch(times, block.frames[times])
    if not matcher.match(second, history):
        raise SystemExit("the first second of the commands matches no word")
    cost = 1000 * cpu_seconds(lambda: matcher.match(second, history), repeats=101)
    yield Figure("A second look at a one-second word", f"{cost:.1f} ms", "≤ 10 ms", cost <= 10)


def vocabulary() -> Iterator[Figure]:
    shipped, samples = avq.load(), commands().samples[: 300 * RATE]
    templates, words = itertools.cycle(_spoken_words(shipped)), list(shipped.model.words)
    while len(words) < 1000:
        like = words[len(words) % 10]
        drawn = tuple(next(templates) for _ in like.templates)
        words.append(replace(like, name=f"word {len(words)}", templates=drawn))
    recognizers = [
        Recognizer(replace(shipped.model, words=tuple(words[:n]))) for n in (10, 100, 1000)
    ]
    shipped.warm_up()
    for mode in ("isolated", "spot"):
        ten, hundred, thousand = (
            cpu_seconds(partial(each.recognize, samples, RATE, mode=mode)) for each in recognizers
        )
        targeted = mode == "isolated"
        yield Figure(
            f"100 words, and 1,000, against 10, in `{mode}` mode",
            f"{hundred / ten:.2f} and {thousand / ten:.1f} times the cost",
            "≤ 1.5 and ≤ 6" * targeted,
            hundred <= 1.5 * ten and thousand <= 6 * ten if targeted else None,
        )


def _spoken_words(recognizer: Recognizer) -> Iterator[Floats]:
    """Templates of real words, cut from running speech."""
    encoder = recognizer.frame_encoder
    step = encoder.encoder.frame_seconds
    for clip in load_clips("speech-en/dev"):
        vectors = encoder.encode(clip.samples)[:, VECTOR]
        for start, end, _ in transcript(clip):
            if end - start >= SHORTEST_WORD:
                yield vectors[round(start / step) : round(end / step)].copy()


def _against_pocketsphinx(what: str, seconds: float, cpu: float, target: int) -> Figure:
    ratio = seconds / cpu / pocketsphinx_speed()
    measured = f"{ratio:.1f} times PocketSphinx ({seconds / cpu:,.0f} times real time)"
    return Figure(what, measured, f"≥ {target}", ratio >= target)
