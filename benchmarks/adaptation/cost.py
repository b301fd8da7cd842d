"""What adaptation costs a stream: CPU time, its longest step, and memory."""

import time
import tracemalloc

import numpy as np

from avq.arrays import Floats
from avq.recognition.recognizer import Recognizer
from benchmarks.accuracy.tasks import RATE, quiet_stream
from benchmarks.adaptation.words import yes_or_no
from benchmarks.datasets import load_clips
from benchmarks.report import markdown_table

SECONDS = 300  # Long enough to fill the memory of utterances.
REPEATS = 5
CHUNKS = {"20 ms": RATE // 50, "100 ms": RATE // 10, "10 s": 10 * RATE}


def cost_table(recognizer: Recognizer) -> str:
    recognizer.warm_up()
    speech = [c.samples for c in load_clips("speech-en/dev") if c.label == "librispeech"]
    sources = {"a command every 1.5 s": quiet_stream().samples, "speech": np.concatenate(speech)}
    rows = []
    for name, samples in sources.items():
        for chunk, size in CHUNKS.items():
            chunks = np.split(samples[: SECONDS * RATE], SECONDS * RATE // size)
            runs = [
                [_step_times(recognizer, chunks, a) for a in (False, True)] for _ in range(REPEATS)
            ]
            plain, adapting = np.min(runs, axis=0)  # Each step's quickest: the least disturbed.
            extra = adapting.sum() / plain.sum() - 1
            costs = (f"{times.sum() / SECONDS * 1e6:.0f}" for times in (plain, adapting))
            longest = f"{plain.max() * 1e3:.2f}, {adapting.max() * 1e3:.2f}"
            rows.append([name, chunk, *costs, f"{extra:+.0%}", yes_or_no(extra <= 0.3), longest])
    header = ["Audio", "Chunks", "µs a second of audio", "Adapting", "Change", "Met"]
    table = markdown_table([*header, "Longest step without and with, ms"], rows)
    kilobytes = (
        _bytes_per_stream(recognizer, sources["a command every 1.5 s"][: SECONDS * RATE]) >> 10
    )
    return f"{table}\n\nAn adapting stream with a full memory holds {kilobytes} KB."


def _step_times(recognizer: Recognizer, chunks: list[Floats], adapt: bool) -> Floats:
    stamps = []
    with recognizer.stream(adapt=adapt) as stream:
        for chunk in chunks:
            stamps.append(time.perf_counter())
            stream.feed(chunk)
        stamps.append(time.perf_counter())
    return np.diff(stamps)


def _bytes_per_stream(recognizer: Recognizer, samples: Floats) -> int:
    tracemalloc.start()
    with recognizer.stream(adapt=True, phonemes=True) as stream:
        stream.feed(samples)
        size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return size
