"""What callers get from one ordinary server, for good input and bad."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import grpc
import numpy as np
import pytest
from grpc_calls import (
    SERVING,
    Code,
    OpenStream,
    audio,
    config,
    connect,
    fails,
    file_bytes,
    get_model,
    health,
    recognize,
    recognize_file,
    words,
)
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import avq
from avq.enrollment.takes import TakeFinder
from avq.server.core.files import MAX_FILE_SECONDS
from avq.server.core.session import MAX_CHUNK_BYTES
from avq_client.v1 import recognizer_pb2 as wire
from servers import PATIENCE_SECONDS, running_server
from speech import RATE, clear_take, pcm, say

SAID = ["yes", "left", "stop"]


@pytest.fixture(scope="module")
def server():
    # With these, numba tells of each kernel that it loads or compiles.
    env = {"NUMBA_DEBUG_CACHE": 1, "PYTHONUNBUFFERED": 1}
    with running_server("--log-level=debug", env=env) as server:
        yield server
    assert server.process.returncode == 0


@pytest.fixture
def channel(server):
    with connect(server) as channel:
        yield channel
    server.wait_for_metric("avq_active_streams", 0)
    assert server.metric("avq_errors_total", code="INTERNAL") == 0, server.log()


@pytest.fixture(scope="module")
def speech(corpora):
    return say(corpora, *SAID)


def times(events):
    return np.array([(event.word.start, event.word.end) for event in events])


def test_health_reflection_and_model(channel):
    assert health(channel) == health(channel, "avq.v1.Recognizer") == SERVING
    reflected = ProtoReflectionDescriptorDatabase(channel)
    assert {"avq.v1.Recognizer", "grpc.health.v1.Health"} <= set(reflected.get_services())
    assert reflected.FindFileContainingSymbol("avq.v1.Recognizer").package == "avq.v1"
    described, model = get_model(channel), avq.load().model
    assert (tuple(described.vocabulary), described.identity) == (model.vocabulary, model.identity)
    assert len(described.phonemes) == 40


def test_a_stream_gives_what_the_library_gives(channel, speech):
    events = recognize(channel, config(), *audio(pcm(speech)))
    expected = avq.load().recognize(np.frombuffer(pcm(speech), "<i2"), RATE)
    assert words(events) == SAID
    for event, word in zip(events, expected, strict=True):
        got = event.word
        assert (got.start, got.end, got.confidence, got.decided_at) == pytest.approx(
            (word.start, word.end, word.confidence, word.decided_at), abs=1e-3
        )
        assert [each.word for each in got.alternatives] == [each.word for each in word.alternatives]


def test_a_word_comes_while_the_stream_is_open(channel, corpora):
    with OpenStream(channel) as stream:
        stream.send(*audio(pcm(say(corpora, "go"))))
        assert stream.next_event().word.word == "go"
        assert stream.finish() == []


def test_chunks_may_be_cut_anywhere(channel, corpora):
    data = pcm(say(corpora, "yes"))
    whole = recognize(channel, config(), *audio(data, len(data)))
    cuts = np.cumsum([0, *[161, 51, 13, 0] * (len(data) // 225 + 1)])
    pieces = [wire.RecognizeRequest(audio=data[a:b]) for a, b in pairwise(cuts)]
    cut = recognize(channel, config(), *pieces)
    assert words(cut) == words(whole) == ["yes"]
    assert times(cut) == pytest.approx(times(whole), abs=0.021)
    assert cut[0].word.confidence == pytest.approx(whole[0].word.confidence, abs=0.001)


@pytest.mark.parametrize(
    ("raw", "encoding", "rate", "channels", "chunk"),
    [
        ("mulaw", wire.ENCODING_MULAW, 8000, 1, 160),
        ("alaw", wire.ENCODING_ALAW, 8000, 1, 160),
        ("s16le", wire.ENCODING_UNSPECIFIED, 11025, 0, 1001),
        ("s16le", wire.ENCODING_S16LE, 44100, 2, 4411),
        ("f32le", wire.ENCODING_F32LE, 96000, 3, MAX_CHUNK_BYTES),
    ],
)
def test_formats(channel, speech, program, raw, encoding, rate, channels, chunk):
    source = ["-f", "s16le", "-ar", "16000", "-i", "-"]
    target = ["-f", raw, "-ar", str(rate), "-ac", str(channels or 1), "-"]
    command = [program("ffmpeg"), "-v", "error", *source, *target]
    data = subprocess.run(command, input=pcm(speech), capture_output=True, check=True).stdout
    events = recognize(channel, config(rate, encoding, channels), *audio(data, chunk))
    assert words(events) == SAID


def test_floats_at_the_scale_of_integers(channel, speech):
    data = (speech * 32768).astype("<f4").tobytes()
    assert words(recognize(channel, config(encoding=wire.ENCODING_F32LE), *audio(data))) == SAID


@pytest.mark.parametrize(("before", "after"), [(0, 0), (0, 2), (10, 0)])
def test_one_word_is_one_event_and_none_is_carried_over(channel, corpora, before, after):
    data = bytes(before * 2 * RATE) + pcm(clear_take(corpora, "no")) + bytes(after * 2 * RATE)
    (event,) = recognize(channel, config(), *audio(data, RATE))
    assert event.word.word == "no" and before <= event.word.start < before + 1
    assert recognize(channel, config(), *audio(bytes(RATE))) == []


def test_options(channel, speech):
    requests = audio(pcm(speech))
    subset = recognize(channel, config(words=["left"], rejections=True), *requests)
    assert [event.WhichOneof("kind") for event in subset] == ["rejection", "word", "rejection"]
    assert words(recognize(channel, config(words=["left"]), *requests)) == ["left"]
    assert recognize(channel, config(sensitivity=0), *requests) == []

    heard = recognize(channel, config(phonemes=True), *requests)
    labels = [label for event in heard for label in event.phonemes.phonemes]
    assert len(labels) == pytest.approx(len(speech) / RATE / 0.02, abs=1)
    assert {"SIL"} < set(labels) <= set(get_model(channel).phonemes)


def test_spot_mode_needs_no_pause(channel, corpora):
    word = TakeFinder(avq.load().model).take(take := clear_take(corpora, "stop"))
    spoken = take[round(word.start * RATE) : round(word.end * RATE)]
    repeated = audio(
        pcm(np.tile(np.concatenate([spoken[::-1], spoken]), 4))
    )  # Backward, it is no word.
    assert words(recognize(channel, config(), *repeated)) == []
    assert "stop" in words(recognize(channel, config(mode=wire.MODE_SPOT), *repeated))


def test_single_word_ends_the_call(channel, speech):
    with OpenStream(channel, config(single_word=True)) as stream:
        stream.send(*audio(pcm(speech), MAX_CHUNK_BYTES))
        assert words(response.event for response in stream.call) == SAID[:1]
        assert stream.call.code() == Code.OK


def test_streams_that_share_steps_keep_their_own_words(channel, corpora):
    said = [[word, "go"] for word in avq.load().vocabulary[:8]]
    streams = [audio(pcm(say(corpora, *each)), 640) for each in said]
    with ThreadPoolExecutor(len(said)) as pool:
        heard = pool.map(lambda requests: words(recognize(channel, config(), *requests)), streams)
        assert list(heard) == said


@pytest.mark.parametrize("kind", ["WAV", "FLAC"])
def test_a_file(channel, speech, kind):
    response = recognize_file(channel, file_bytes(np.tile(speech, 5), kind=kind))
    assert words(response.events) == SAID * 5
    assert response.seconds == pytest.approx(5 * len(speech) / RATE)


def test_a_file_larger_than_grpc_allows_by_default(channel, speech):
    data = file_bytes(np.concatenate([np.zeros(150 * RATE), speech]))
    assert len(data) > 4 * 2**20
    assert words(recognize_file(channel, data, single_word=True).events) == SAID[:1]


def test_bad_files(channel, speech):
    with fails(Code.INVALID_ARGUMENT, "empty"):
        recognize_file(channel, b"")
    with fails(Code.INVALID_ARGUMENT, "ffmpeg"):
        recognize_file(channel, b"this is no audio" * 100)
    with fails(Code.INVALID_ARGUMENT, "cut short"):
        recognize_file(channel, file_bytes(speech, kind="FLAC")[:20_000])


def test_a_file_that_is_too_long_is_refused_before_it_is_heard(server, channel):
    flac = bytearray(file_bytes(np.zeros(RATE), kind="FLAC"))
    flac[22:26] = ((MAX_FILE_SECONDS + 1) * RATE).to_bytes(4)  # The header's count of samples.
    heard = server.metric("avq_audio_seconds_total")
    with fails(Code.RESOURCE_EXHAUSTED, "3 hours", "Recognize"):
        recognize_file(channel, bytes(flac))
    assert server.metric("avq_audio_seconds_total") == heard


MP4 = b"\0\0\0\x20ftypisom\0\0\2\0" + bytes(100)
WEBM = b"\x1a\x45\xdf\xa3\x9f\x42\x86\x81\x01\x42\xf7\x81\x01" + bytes(100)
BAD_STREAMS = {
    "nothing": ([], "first message"),
    "audio first": (audio(bytes(100)), "must be a config"),
    "two configs": ([config(), config()], "one config"),
    "no rate": ([config(0)], "sample_rate"),
    "low rate": ([config(7999)], "7999"),
    "high rate": ([config(2**32 - 1)], "96"),
    "channels": ([config(channels=33)], "channels"),
    "encoding": ([config(encoding=99)], "ENCODING_MULAW"),
    "mode": ([config(mode=99)], "MODE_SPOT"),
    "sensitivity": ([config(sensitivity=float("nan"))], "0 to 1"),
    "word": ([config(words=["開く"])], "開く"),
    "long words": ([config(words=[f"{n}" + "開" * 190 for n in range(100)])], "開"),
    "wav": ([config(), *audio(file_bytes(np.zeros(100)), 5)], "WAV"),
    "mp4": ([config(), *audio(MP4)], "MP4"),
    "webm": ([config(), *audio(WEBM)], "WebM"),
}


@pytest.mark.parametrize("case", BAD_STREAMS)
def test_a_bad_stream_is_told_why(server, channel, case):
    requests, phrase = BAD_STREAMS[case]
    before = server.metric("avq_errors_total", code="INVALID_ARGUMENT")
    with fails(Code.INVALID_ARGUMENT, phrase):
        recognize(channel, *requests)
    assert server.metric("avq_errors_total", code="INVALID_ARGUMENT") == before + 1


def test_a_chunk_past_the_limit(channel):
    with fails(Code.RESOURCE_EXHAUSTED, "smaller chunks"):
        recognize(channel, config(), wire.RecognizeRequest(audio=bytes(MAX_CHUNK_BYTES + 1)))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_bad_samples_end_that_stream_alone(channel, speech, value):
    requests = audio(pcm(speech))
    with OpenStream(channel) as neighbour:
        neighbour.send(*requests[:5])
        with fails(Code.INVALID_ARGUMENT, "NaN"):
            bad = np.full(1600, value, "<f4").tobytes()
            recognize(channel, config(encoding=wire.ENCODING_F32LE), *audio(bad))
        neighbour.send(*requests[5:])
        assert words(neighbour.finish()) == SAID


def status_of(channel, messages):
    call = channel.stream_stream("/avq.v1.Recognizer/Recognize")(iter(messages), PATIENCE_SECONDS)
    try:
        for response in call:
            event = wire.RecognizeResponse.FromString(response).event
            assert 0 <= event.word.confidence <= 1
    except grpc.RpcError as error:
        assert error.details()
    return call.code()


CLEAR_ENDINGS = {Code.OK, Code.INVALID_ARGUMENT, Code.RESOURCE_EXHAUSTED, Code.NOT_FOUND}
UINT32 = st.integers(0, 2**32 - 1)
CONFIGS = st.builds(
    config,
    rate=st.sampled_from([8000, 16000, 95999]) | st.integers(8000, 96000) | UINT32,
    encoding=st.integers(0, 5),
    channels=st.integers(0, 3) | UINT32,
    mode=st.integers(0, 3),
    words=st.lists(st.sampled_from(["yes", "no"]) | st.text(), max_size=2),
    sensitivity=st.none() | st.floats(0, 1) | st.floats(),
    profile=st.just("") | st.text(),
    **dict.fromkeys(["phonemes", "rejections", "single_word", "adapt"], st.booleans()),
)


@settings(max_examples=3 * settings().max_examples)
@given(CONFIGS, st.lists(st.binary(min_size=1, max_size=64), max_size=3))
def test_any_config_and_audio_end_clearly(server, first, patterns):
    requests = [first, *(wire.RecognizeRequest(audio=pattern * 99) for pattern in patterns)]
    with connect(server) as channel:
        assert status_of(channel, [each.SerializeToString() for each in requests]) in CLEAR_ENDINGS


def test_damaged_messages_end_clearly(channel):
    random = np.random.default_rng(0)
    good = config(words=["yes"], sensitivity=0.3, phonemes=True).SerializeToString()
    statuses = set()
    for _ in range(300):
        damaged = np.frombuffer(good, np.uint8).copy()
        damaged[random.integers(len(good), size=2)] = random.integers(256, size=2)
        statuses.add(status_of(channel, [damaged.tobytes(), random.bytes(random.integers(3))]))
    assert {Code.OK, Code.INVALID_ARGUMENT} <= statuses <= CLEAR_ENDINGS


def test_metrics_count_what_happened(server, channel, speech, program):
    names = ["words_total", "rejections_total", "streams_total", "word_latency_seconds_count"]
    names += ["audio_seconds_total", "word_latency_seconds_sum", "chunk_lag_seconds_count"]

    def read():
        return np.array([server.metric(f"avq_{name}") for name in names])

    before = read()
    with OpenStream(channel, config(words=["yes", "stop"])) as stream:
        assert server.metric("avq_active_streams") == 1
        stream.send(*audio(pcm(speech)))
        latency = sum(event.word.decided_at - event.word.end for event in stream.finish())
    *counted, live_chunks = read() - before
    assert counted == pytest.approx([2, 1, 1, 2, len(speech) / RATE, latency])
    assert live_chunks >= 1
    assert server.metric("avq_model_info", identity=get_model(channel).identity) == 1
    assert server.metric("process_resident_memory_bytes") > 0
    check = [program("promtool"), "check", "metrics"]
    subprocess.run(check, input=server.exposition(), text=True, check=True)


def test_nothing_from_a_caller_reaches_logs_or_labels(server, channel, speech):
    assert words(recognize(channel, config(), *audio(pcm(speech)))) == SAID
    with fails(Code.INVALID_ARGUMENT):
        recognize(channel, config(words=["confidential"]))
    assert server.records()[-1]["code"] == "INVALID_ARGUMENT"
    for text in ("confidential", "left"):
        assert text not in str(server.records()) + server.exposition()


def test_no_call_so_far_has_waited_for_a_kernel(server, channel, speech):
    for mode in (wire.MODE_ISOLATED, wire.MODE_SPOT):
        recognize(channel, config(mode=mode, adapt=True, phonemes=True), *audio(pcm(speech)))
    warming, _, serving = server.log().partition("metrics_url")
    assert "[cache]" in warming
    assert [line for line in serving.splitlines() if "[cache]" in line] == []


def test_finish_ends_a_stream_whose_sending_side_stays_open(shared_server, corpora):
    with connect(shared_server) as channel, OpenStream(channel) as stream:
        stream.send(*audio(pcm(say(corpora, "yes"))), wire.RecognizeRequest(finish=wire.Finish()))
        assert words(response.event for response in stream.call) == ["yes"]
