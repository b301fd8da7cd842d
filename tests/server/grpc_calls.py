"""Calls on the bare stubs, which can also send what the client library never would."""

import contextlib
import io
import queue

import grpc
import pytest
import soundfile
from grpc_health.v1 import health_pb2, health_pb2_grpc

from avq.server.core.call import Call
from avq.server.core.metrics import Metrics, Row
from avq_client.v1 import recognizer_pb2 as wire
from avq_client.v1.recognizer_pb2_grpc import RecognizerStub
from servers import PATIENCE_SECONDS

Code = grpc.StatusCode
SERVING = health_pb2.HealthCheckResponse.SERVING
NOT_SERVING = health_pb2.HealthCheckResponse.NOT_SERVING


def a_call():
    """For tests that open an engine's sessions themselves."""
    return Call("test", Metrics(Row()).usage(""))


def connect(server, credentials=None, options=()):
    """A channel with a connection of its own."""
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0), *options]
    address = f"127.0.0.1:{getattr(server, 'port', server)}"
    if credentials:
        return grpc.secure_channel(address, credentials, options)
    return grpc.insecure_channel(address, options)


def config(rate=16000, encoding=wire.ENCODING_S16LE, channels=1, **options):
    stream = wire.StreamConfig(
        sample_rate=rate, encoding=encoding, channels=channels, options=wire.Options(**options)
    )
    return wire.RecognizeRequest(config=stream)


def audio(data, size=3200):
    return [wire.RecognizeRequest(audio=data[i : i + size]) for i in range(0, len(data), size)]


def recognize(channel, *requests, metadata=None):
    """Every event of a stream of these requests."""
    call = RecognizerStub(channel).Recognize(iter(requests), PATIENCE_SECONDS, metadata)
    return [response.event for response in call]


def recognize_file(channel, data, **options):
    request = wire.RecognizeFileRequest(audio=data, options=wire.Options(**options))
    return RecognizerStub(channel).RecognizeFile(request, PATIENCE_SECONDS)


def get_model(channel, metadata=None, profile=""):
    request = wire.GetModelRequest(profile=profile)
    return RecognizerStub(channel).GetModel(request, PATIENCE_SECONDS, metadata)


def health(channel, service=""):
    request = health_pb2.HealthCheckRequest(service=service)
    return health_pb2_grpc.HealthStub(channel).Check(request, PATIENCE_SECONDS).status


def words(events):
    return [event.word.word for event in events if event.HasField("word")]


def file_bytes(samples, rate=16000, kind="WAV"):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, format=kind)
    return file.getvalue()


@contextlib.contextmanager
def fails(code, *phrases):
    with pytest.raises(grpc.RpcError) as caught:
        yield
    assert caught.value.code() == code, caught.value.details()
    for phrase in phrases:
        assert phrase in caught.value.details()


class OpenStream(contextlib.AbstractContextManager):
    """A stream that the server has admitted or refused, and that stays open until told."""

    def __init__(self, channel, first=None, metadata=None):
        self._requests = queue.SimpleQueue()
        self._requests.put(first or config())
        requests = iter(self._requests.get, None)
        self.call = RecognizerStub(channel).Recognize(requests, PATIENCE_SECONDS, metadata)
        self.call.initial_metadata()

    def send(self, *requests):
        for request in requests:
            self._requests.put(request)

    def next_event(self):
        return next(self.call).event

    def finish(self):
        self._requests.put(None)
        return [response.event for response in self.call]

    def __exit__(self, *_):
        self.call.cancel()
        self._requests.put(None)
