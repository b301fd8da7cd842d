"""The coffee orders beside other recognisers: python -m benchmarks.peers.sentences [--write-docs]

It also times both decoders and the compiler, so it needs a core with nothing else to do.
"""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import avq
from avq.arrays import Floats
from avq.evaluation.measures import Rate
from avq.grammar.report import path_of
from benchmarks.accuracy import grammars, scenes
from benchmarks.accuracy.sentence_rows import KITCHENS, kitchen
from benchmarks.accuracy.tasks import RATE
from benchmarks.peers import pocketsphinx
from benchmarks.report import DOCS, markdown_table, replace_section

RHINO = "99%", "98%", "96%"
Slots = list[dict[str, Any]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write-docs", action="store_true", help="update the manual's figures")
    write, coffee = parser.parse_args().write_docs, grammars.coffee()
    compiled = avq.load().grammars.get(coffee).compiled
    decoder = pocketsphinx.graph_decoder(compiled)

    def sphinx(samples: Floats) -> Slots:
        words = pocketsphinx.decode(decoder, pocketsphinx.to_pcm(samples)).split()
        path = path_of(compiled, [*map(compiled.words.index, words)])
        return [compiled.meaning(path).slots] if path else []

    def ours(recognizer: Any, samples: Floats) -> Slots:
        return [sentence.slots for sentence in recognizer.recognize(samples, RATE, grammar=coffee)]

    listeners = {
        "PocketSphinx, with the same grammar": sphinx,
        "avq": partial(ours, avq.load()),
        "avq without the second look": partial(ours, avq.load(second_look=False)),
    }
    results = {
        name: [_hear(hear, decibels) for decibels in KITCHENS] for name, hear in listeners.items()
    }
    theirs, rows = next(iter(results.values()))[0][1], []
    for (name, runs), target in zip(results.items(), ("", "≥ 4", "≥ 20"), strict=True):
        speed = f"{runs[0][1]:,.0f} times real time"
        ratio = f"{runs[0][1] / theirs:.1f} (target {target})" if target else ""
        rows.append([name, *(rate for rate, _ in runs), speed, ratio])
    rows.append(["Picovoice Rhino, by its maker", *RHINO, "", ""])
    header = ["Sentences right", *map(kitchen, KITCHENS), "Speed, clean", "Times PocketSphinx"]
    report = f"{markdown_table(header, rows)}\n\n{_compile_times()}"
    print(report)
    if write:
        replace_section(DOCS / "accuracy.md", "sentence-peers", report)


def _hear(hear: Callable[[Floats], Slots], decibels: float | None) -> tuple[Rate, float]:
    """Return the sentences right, and the times real time."""
    orders = [*scenes.orders(decibels)]
    hear(orders[0][0].samples)
    started = time.process_time()
    rate = Rate.of(hear(clip.samples) == [slots] for clip, slots in orders)
    return rate, sum(clip.seconds for clip, _ in orders) / (time.process_time() - started)


def _compile_times() -> str:
    def seconds(grammar: avq.Grammar) -> float:
        recognizer, started = avq.load(), time.process_time()
        recognizer.grammars.get(grammar)
        return time.process_time() - started

    return (
        f"The coffee grammar compiles in {seconds(grammars.coffee()):.2f} s (target 1 s), and the"
        " English of `home-assistant-intents` with 200 device names in"
        f" {seconds(grammars.whole_home()):.1f} s (target 5 s)."
    )


if __name__ == "__main__":
    main()
