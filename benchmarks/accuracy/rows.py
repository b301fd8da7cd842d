"""The rows for lone words and phrases: what each measures, and its target."""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import avq
from avq.datasets.corpora import find_corpora
from avq.evaluation import measures as evaluation
from avq.evaluation.measures import ClipResult, Rate
from avq.recognition.events import PhonemeFrames
from benchmarks.accuracy import tasks
from benchmarks.accuracy.figures import Figure, Table, false_alarms, others_accepted, rate_of
from benchmarks.accuracy.subject import Subject, hear_clips, hear_stream
from benchmarks.datasets import DIGITS, load_clips

LATENCY_CHUNK_SECONDS = 0.02

WORDS = Table()
row = WORDS.row


@row("commands", "Shipped words, commands-en")
def _(subject: Subject) -> Iterator[Figure]:
    results = hear_clips(subject.recognizer, load_clips("commands-en/dev"))
    yield rate_of(evaluation.top1_error, results, at_most=2)
    yield rate_of(evaluation.correct, results, at_least=95)
    yield others_accepted(results, at_most=2.5)
    yield from false_alarms([subject.recognizer], "isolated", results, at_most=0.5)


@row("noise", "The same as one stream, in noise at 10 dB SNR")
def _(subject: Subject) -> Iterator[Figure]:
    return _stream(subject, tasks.noisy_stream(), 90)


@row("telephone", "The same as one stream, through 8 kHz µ-law")
def _(subject: Subject) -> Iterator[Figure]:
    return _stream(subject, tasks.telephone_stream(), 93)


@row("rooms", "The same as one stream, in `rooms/dev`")
def _(subject: Subject) -> Iterator[Figure]:
    return _stream(subject, tasks.room_stream(), 93)


@row("latency", "The same as one quiet stream, in 20 ms chunks")
def _(subject: Subject) -> Iterator[Figure]:
    recording = tasks.quiet_stream()
    size = round(LATENCY_CHUNK_SECONDS * recording.rate)
    stream, heard = subject.recognizer.stream(recording.rate), []
    for end in range(size, len(recording.samples) + size, size):
        heard += [(word, end) for word in stream.feed(recording.samples[end - size : end])]
    heard += [(word, len(recording.samples)) for word in stream.finish()]

    results, delays = recording.results(word for word, _ in heard), []
    for word, fed in heard:
        index = recording.clip_at(word)
        spoken = tasks.reference("commands-en/dev.ctm").get(results[index].name)
        if spoken and word.word == results[index].word:
            word_end = recording.starts[index] + spoken[0][1]
            delays.append((1000 * (fed / recording.rate - word_end), results[index].name))
    yield rate_of(evaluation.correct, results)
    for measure, percentile, target in ("median", 50, 300), ("95th percentile", 95, 400):
        value = float(np.percentile([delay for delay, _ in delays] or [np.inf], percentile))
        late = [f"{name}: {delay:.0f} ms" for delay, name in sorted(delays) if delay > target]
        text = f"{value:.0f} ms ({len(delays)} words)"
        errors = late if percentile > 50 else ()
        yield Figure(f"word latency, {measure}", value, text, " ms", target, errors=errors)


@row("phonemes", "Phonemes, LibriSpeech")
def _(subject: Subject) -> Iterator[Figure]:
    reference = tasks.reference("speech-en/dev/librispeech/phones.ctm")
    pairs: Counter[tuple[str, str]] = Counter()
    for clip in load_clips("speech-en/dev"):
        if clip.label != "librispeech" or clip.path.stem not in reference:
            continue
        starts, ends, phones = zip(*reference[clip.path.stem], strict=True)
        for event in subject.recognizer.recognize(clip.samples, clip.rate, phonemes=True):
            if isinstance(event, PhonemeFrames):
                centres = event.start + event.frame_seconds * (np.arange(len(event.phonemes)) + 0.5)
                # Centres fall on the labels' 10 ms grid, so rounding must not pick the side.
                centres += 1e-4
                indices = np.searchsorted(starts, centres, "right") - 1
                for centre, index, heard in zip(centres, indices, event.phonemes, strict=True):
                    if index >= 0 and centre < ends[index]:
                        pairs[phones[index], heard] += 1
    right = Rate(sum(n for (said, heard), n in pairs.items() if said == heard), pairs.total())
    errors = [f"{a} as {b}: {count}" for (a, b), count in pairs.most_common() if a != b][:20]
    value = 100 * right.count / right.total
    yield Figure("frames right", value, str(right), "%", at_least=73, errors=errors)


@row("arabic-own", "Arabic digits from the speaker's first 3 takes")
def _(subject: Subject) -> Iterator[Figure]:
    return _few_shot(subject.hear_trials(tasks.own_takes("commands-ar/dev")), 97, 2)


@row("arabic-others", "Arabic digits from 5 takes by other speakers")
def _(subject: Subject) -> Iterator[Figure]:
    return _few_shot(subject.hear_trials(tasks.others_takes("commands-ar/dev")), 90, 4, 1.5)


@row("mandarin-own", "Six Mandarin words from the speaker's first 3 takes")
def _(subject: Subject) -> Iterator[Figure]:
    trials = tasks.own_takes("commands-zh/dev", words=tasks.MANDARIN)
    return _few_shot(subject.hear_trials(trials), 97, 2)


@row("mandarin-others", "Six Mandarin words from 5 takes by other speakers")
def _(subject: Subject) -> Iterator[Figure]:
    trials = tasks.others_takes("commands-zh/dev", words=tasks.MANDARIN)
    return _few_shot(subject.hear_trials(trials), 90, 4)


@row("digits-own", "digits-8k from the speaker's first 3 takes")
def _(subject: Subject) -> Iterator[Figure]:
    halves = [
        t for half in tasks.DIGIT_HALVES for t in tasks.own_takes("digits-8k/dev", words=half)
    ]
    others = [clip for clip in subject.hear_trials(halves) if clip.word is None]
    return _few_shot(subject.hear_trials(tasks.own_takes("digits-8k/dev")) + others, 97, 2)


@row("digits-others", "digits-8k from 5 takes by other speakers")
def _(subject: Subject) -> Iterator[Figure]:
    halves = [
        t for half in tasks.DIGIT_HALVES for t in tasks.others_takes("digits-8k/dev", words=half)
    ]
    others = [clip for clip in subject.hear_trials(halves) if clip.word is None]
    return _few_shot(subject.hear_trials(tasks.others_takes("digits-8k/dev")) + others, 90, 4, 10)


@row("phrases", "phrases-en from 5 takes each, `spot` mode")
def _(subject: Subject) -> Iterator[Figure]:
    trials = [(subject.enrolled(trial), trial.clips) for trial in tasks.phrase_takes()]
    results = [result for trial in trials for result in hear_clips(*trial, mode="spot")]
    yield rate_of(evaluation.missed, results, at_most=4)
    yield from false_alarms([recognizer for recognizer, _ in trials], "spot", results, at_most=0.3)


@row("typed-commands", "Typed words, commands-en")
def _(subject: Subject) -> Iterator[Figure]:
    results = hear_clips(subject.typed(tasks.COMMANDS), load_clips("commands-en/dev"))
    yield rate_of(evaluation.top1_error, results, at_most=8.5)
    yield rate_of(evaluation.correct, results)
    yield rate_of(evaluation.unknown_accepted, results)


@row("typed-digits", "Typed words, digits-8k")
def _(subject: Subject) -> Iterator[Figure]:
    results = hear_clips(subject.typed(DIGITS), load_clips("digits-8k/dev"))
    yield rate_of(evaluation.top1_error, results, at_most=5)
    yield rate_of(evaluation.correct, results)


@row("typed-phrases", "Typed phrases, phrases-en, `spot` mode")
def _(subject: Subject) -> Iterator[Figure]:
    recognizer = subject.typed(tasks.PHRASES)
    results = hear_clips(recognizer, load_clips("phrases-en/dev"), mode="spot")
    yield rate_of(evaluation.missed, results, at_most=4)
    yield from false_alarms([recognizer], "spot", results, at_most=0.3)


@row("timed-enroll", "Ten Arabic digits from 3 takes each, by command")
def _(subject: Subject) -> Iterator[Figure]:
    takes = next(tasks.own_takes("commands-ar/dev")).takes
    with tempfile.TemporaryDirectory() as scratch:
        folder, model = Path(scratch, "words"), Path(scratch, "words.npz")
        for word, clips in takes.items():
            (folder / word).mkdir(parents=True)
            for clip in clips:
                (folder / word / clip.path.name).write_bytes(clip.path.read_bytes())
        train = ["train", folder, "-o", model, *_model_option(subject)]
        run_avq(train)  # The first run after an install also compiles the kernels.
        yield _seconds("`avq train`, all ten", run_avq(train), at_most=3)
        run_avq(["enroll", "nine", "--remove", "--model", model])
        enroll = ["enroll", "nine", *(clip.path for clip in takes["nine"]), "--model", model]
        yield _seconds("`avq enroll`, the tenth", run_avq(enroll), at_most=3)


@row("timed-train", "40 Arabic commands, `avq train commands-ar/train`")
def _(subject: Subject) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, model = find_corpora() / "commands-ar/train", Path(scratch, "words.npz")
        seconds = run_avq(["train", folder, "-o", model, *_model_option(subject)])
        results = hear_clips(
            avq.load(model, second_look=subject.second_look), load_clips("commands-ar/dev")
        )
    yield rate_of(evaluation.top1_error, results, at_most=1)
    yield rate_of(evaluation.correct, results)
    yield _seconds("time", seconds, at_most=60)


def _stream(subject: Subject, recording: tasks.Recording, correct: float) -> Iterator[Figure]:
    results = hear_stream(subject.recognizer, recording)
    yield rate_of(evaluation.correct, results, at_least=correct)
    yield rate_of(evaluation.unknown_accepted, results)


def _few_shot(
    results: list[ClipResult], correct: float, others: float, top1: float | None = None
) -> Iterator[Figure]:
    yield rate_of(evaluation.top1_error, results, at_most=top1)
    yield rate_of(evaluation.correct, results, at_least=correct)
    yield others_accepted(results, at_most=others)


def _seconds(measure: str, seconds: float, at_most: float) -> Figure:
    return Figure(measure, seconds, f"{seconds:.1f} s", " s", at_most)


def _model_option(subject: Subject) -> list[str | Path]:
    return ["--model", subject.path] if subject.path else []


def run_avq(arguments: Sequence[str | Path]) -> float:
    """Run the installed `avq` and return the wall time that it took."""
    started = time.perf_counter()
    command = [Path(sys.executable).with_name("avq"), *arguments]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    if finished.returncode:
        raise SystemExit(finished.stderr)
    return time.perf_counter() - started
