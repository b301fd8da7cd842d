"""Audio as microphones, telephones and editors deliver it, heard by the shipped model."""

import gc
import io
import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr

import avq
from avq.audio.files import read_audio
from avq.audio.wire import ChunkDecoder, Encoding
from avq.recognition.events import PhonemeFrames
from speech import RATE

MOSTLY = 0.9  # The share that must survive a change that takes something away from the speech.


@pytest.fixture(scope="module")
def recognizer():
    return avq.load()


@pytest.fixture(scope="module")
def clips(corpora, recognizer):
    """(event, samples) of the first three clips of each word that are heard at all.

    These tests ask what the form of the audio changes. They do not choose by confidence, which
    would leave out the very clips that a change could tip.
    """
    return three_of_each(corpora, recognizer, first_heard)


def three_of_each(corpora, recognizer, choose):
    found = []
    for word in recognizer.vocabulary:
        paths = sorted((corpora / "commands-en" / "dev" / word).iterdir())[::12]
        found += choose(recognizer, [(word, read_audio(path)) for path in paths], 3)
    return found


def first_heard(recognizer, spoken, count):
    heard = [(recognizer.recognize(samples, RATE), word, samples) for word, samples in spoken]
    right = [(events[0], samples) for events, word, samples in heard if words(events) == [word]]
    assert len(right) >= (count or 0)
    return right[:count]


def clearest(recognizer, spoken, count):
    right = first_heard(recognizer, spoken, count=None)
    assert len(right) >= count
    return sorted(right, key=lambda clip: -clip[0].confidence)[:count]


# Where a change touches the word itself, every clear word must survive, and most of any others.
clear_and_any = pytest.mark.parametrize(("choose", "share"), [(clearest, 1), (first_heard, MOSTLY)])


def words(events):
    return [event.word for event in events]


def share_right(clips, hear):
    return np.mean([words(hear(samples)) == [event.word] for event, samples in clips])


def encoded(samples, rate, subtype, channels=1, container="WAV"):
    samples = soxr.resample(samples / np.abs(samples).max() / 2, RATE, rate)
    file = io.BytesIO()
    soundfile.write(file, np.tile(samples[:, None], channels), rate, subtype, format=container)
    return file.getvalue()


@pytest.mark.parametrize(
    ("rate", "channels", "subtype", "share"),
    [
        (8000, 1, "PCM_16", MOSTLY),
        (11025, 2, "PCM_16", MOSTLY),
        (16000, 1, "PCM_U8", MOSTLY),
        (22050, 1, "PCM_24", 1),
        (44100, 2, "PCM_16", 1),
        (48000, 2, "FLOAT", 1),
        (96000, 1, "PCM_32", 1),
    ],
)
def test_every_format_gives_the_same_word_at_the_same_time(
    recognizer, clips, rate, channels, subtype, share
):
    def same(event, samples):
        heard = recognizer.recognize(
            read_audio(encoded(samples, rate, subtype, channels), rate), rate
        )
        times = pytest.approx((event.start, event.end), abs=0.041)
        return words(heard) == [event.word] and (heard[0].start, heard[0].end) == times

    assert np.mean([same(*clip) for clip in clips]) >= share


@pytest.mark.parametrize("encoding", [Encoding.MULAW, Encoding.ALAW])
def test_telephone_audio_in_160_byte_chunks(recognizer, clips, encoding):
    def hear(samples):
        subtype = {Encoding.MULAW: "ULAW", Encoding.ALAW: "ALAW"}[encoding]
        data = encoded(samples, 8000, subtype, container="RAW")
        decoder, stream = ChunkDecoder(encoding, 1), recognizer.stream(8000)
        chunks = (decoder.decode(data[at : at + 160]) for at in range(0, len(data), 160))
        return [event for chunk in chunks for event in stream.feed(chunk)] + stream.finish()

    assert share_right(clips, hear) >= MOSTLY


@pytest.mark.parametrize(
    ("change", "share"),
    [
        pytest.param(lambda x: x * 32768, 1, id="floats scaled to 32768"),
        pytest.param(lambda x: (x * 32767).astype(np.int16), 1, id="16-bit integers"),
        pytest.param(lambda x: np.stack([0 * x, x], 1), 1, id="one dead channel"),
        pytest.param(lambda x: x * 10 ** (-30 / 20), 1, id="-30 dB"),
        pytest.param(lambda x: (x * 1036).astype(np.int16), MOSTLY, id="-30 dB in 16 bits"),
        pytest.param(lambda x: x + 0.2, 1, id="offset of 0.2"),
        pytest.param(lambda x: (10 * x).clip(-1, 1), MOSTLY, id="ten times and clipped"),
    ],
)
def test_level_and_offset_do_not_matter(recognizer, clips, change, share):
    assert share_right(clips, lambda x: recognizer.recognize(change(x), RATE)) >= share


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_samples_that_are_not_numbers_are_refused_and_touch_no_other_stream(recognizer, clips, bad):
    event, samples = clips[0]
    other = recognizer.stream(RATE)
    heard = other.feed(samples[: RATE // 2])
    with pytest.raises(avq.AudioError, match="NaN"):
        recognizer.stream(RATE).feed(np.full(RATE, bad))
    assert heard + other.feed(samples[RATE // 2 :]) + other.finish() == [event]


def test_ten_seconds_of_zeros_and_then_a_word(recognizer, clips):
    for event, samples in clips[::4]:
        (heard,) = recognizer.recognize(np.pad(samples, (10 * RATE, 0)), RATE)
        assert heard.word == event.word
        assert heard.end - 10 == pytest.approx(event.end, abs=0.041)
        assert 0.5 <= heard.confidence <= 1


@pytest.mark.parametrize("mode", ["isolated", "spot"])
@pytest.mark.parametrize("sound", ["near-silence", "hum", "clicks"])
def test_an_hour_of_room_sound_gives_no_event(recognizer, sound, mode):
    random, time = np.random.default_rng(0), np.arange(60 * RATE, dtype=np.float32) / RATE
    hiss = random.standard_normal(2 * len(time), np.float32)
    hum = {
        mains: sum(np.sin(2 * np.pi * mains * k * time) / (20 * k) for k in (1, 2, 3, 5))
        for mains in (50, 60)
    }
    stream, events = recognizer.stream(RATE, mode=mode), []
    for minute in range(60):
        samples = hiss[random.integers(len(time)) :][: len(time)] * 10 ** random.uniform(-5, -3)
        if sound == "hum":
            samples += hum[60 if minute % 2 else 50] * random.uniform(0.1, 2)
        elif sound == "clicks":
            for at in random.integers(len(time) - 200, size=90):
                ring = np.cos(np.arange(200) * random.uniform(0, 2))
                samples[at : at + 200] += ring * np.exp(-np.arange(200) / random.uniform(1, 40)) / 2
        events += stream.feed(samples)
    assert events + stream.finish() == []


def test_a_word_is_not_carried_into_the_next_stream(recognizer, clips):
    event, samples = clips[0]
    silence = recognizer.recognize(np.zeros(RATE), RATE, rejections=True, phonemes=True)
    assert all(isinstance(heard, PhonemeFrames) for heard in silence)
    with recognizer.stream(RATE) as abandoned:
        assert abandoned.feed(samples[: round(event.end * RATE)]) == []
    assert recognizer.recognize(np.zeros(RATE), RATE, rejections=True, phonemes=True) == silence
    assert recognizer.recognize(samples, RATE) == [event]


@pytest.mark.parametrize("mode", ["isolated", "spot"])
@clear_and_any
def test_one_event_whether_the_stream_closes_at_once_or_later(
    corpora, recognizer, mode, choose, share
):
    kept = []
    for event, samples in three_of_each(corpora, recognizer, choose):
        cut, padded = samples[: round(event.end * RATE)], np.pad(samples, (0, 2 * RATE))
        assert words(recognizer.recognize(padded, RATE, mode=mode)) == [event.word]
        heard = words(recognizer.recognize(cut, RATE, mode=mode))
        assert heard in ([event.word], [])
        kept.append(bool(heard))
    assert np.mean(kept) >= share


@pytest.mark.parametrize("lead", [0.03, 0.1, 0.25])
def test_a_soft_onset_after_a_click(recognizer, clips, lead):
    soft = [(event, samples) for event, samples in clips if event.word in ("stop", "yes", "left")]
    assert soft
    for event, samples in soft:
        audio = np.pad(samples, (RATE, 0))
        at = round((1 + event.start - lead) * RATE)
        audio[at : at + 40] += np.abs(samples).max() * np.exp(-np.arange(40) / 8)
        assert words(recognizer.recognize(audio, RATE)) == [event.word]


@clear_and_any
def test_commands_300_ms_apart_are_each_reported(corpora, recognizer, choose, share):
    lines = (corpora / "commands-en" / "dev.ctm").read_text().splitlines()[::13]
    hiss = np.random.default_rng(0).normal(0, 1e-4, round(0.3 * RATE))
    spoken = []
    for name, _, start, length, word in map(str.split, lines):
        samples = read_audio(corpora / "commands-en" / "dev" / f"{name}.opus")
        spoken.append((word, samples[round(float(start) * RATE) :][: round(float(length) * RATE)]))
    clear = choose(recognizer, spoken, 30)
    audio = np.concatenate([part for _, samples in clear for part in (samples, hiss)])
    ends = np.cumsum([len(samples) + len(hiss) for _, samples in clear]) / RATE
    heard = [[] for _ in clear]
    for event in recognizer.recognize(audio, RATE):
        heard[np.searchsorted(ends, (event.start + event.end) / 2)].append(event.word)
    for (event, _), found in zip(clear, heard, strict=True):
        assert found in ([event.word], [])
    assert np.mean([*map(bool, heard)]) >= share


def test_a_stream_open_for_a_day_keeps_its_memory_accuracy_and_time(recognizer, clips):
    minute = np.random.default_rng(0).normal(0, 1e-4, 60 * RATE).astype(np.float32)
    minute[30 * RATE :][:RATE] += clips[0][1]
    (first,) = recognizer.recognize(minute, RATE)
    stream = recognizer.stream(RATE)

    def memory_after(minutes):
        for index in minutes:
            (event,) = stream.feed(minute)
            assert event.word == clips[0][0].word
            assert (event.start - 60 * index, event.end - 60 * index, event.confidence) == (
                pytest.approx((first.start, first.end, first.confidence), abs=1e-4)
            )
        gc.collect()  # Also empties the interpreter's free lists, which fill for a while.
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        after_an_hour = memory_after(range(60))
        assert memory_after(range(60, 24 * 60)) < after_an_hour + 20_000
    finally:
        tracemalloc.stop()
    assert stream.seconds == 24 * 3600
