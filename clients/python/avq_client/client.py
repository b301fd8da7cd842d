"""The client for threads. async_client.py has the same methods for asyncio."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Self, TypeVar

import grpc

from avq_client.connection import DEFAULT_SERVER, DEFAULT_TIMEOUT_SECONDS, Connection, Tls
from avq_client.messages import (
    AudioFormat,
    Chunk,
    Event,
    Options,
    chunk_requests,
    config_request,
    file_request,
    unwrap,
)
from avq_client.v1 import profiles_pb2, recognizer_pb2
from avq_client.v1.profiles_pb2_grpc import ProfilesStub
from avq_client.v1.recognizer_pb2_grpc import RecognizerStub

Request = TypeVar("Request")
Reply = TypeVar("Reply")


class Client:
    """One connection, which threads may share. Every failed call raises `ClientError`.

    `insecure` lets a token leave this machine without TLS. `timeout`, in seconds, bounds
    every call but `recognize`.
    """

    def __init__(
        self,
        server: str = DEFAULT_SERVER,
        *,
        tls: Tls | None = None,
        token: str | None = None,
        insecure: bool = False,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> None:
        self._connection = connection = Connection(server, tls, token, insecure)
        self._timeout = timeout
        self._channel = (
            grpc.secure_channel(server, connection.credentials, connection.options)
            if connection.credentials
            else grpc.insecure_channel(server, connection.options)
        )
        self._recognizer = RecognizerStub(self._channel)
        self._profiles = ProfilesStub(self._channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def recognize(
        self,
        chunks: Iterable[Chunk],
        audio_format: AudioFormat = AudioFormat(),
        options: Options = Options(),
    ) -> Generator[Event, None, None]:
        """Stream raw samples, cut anywhere, and yield each event as it is decided.

        Another thread reads `chunks`, and what it raises is raised here. A `Correction` may
        stand among them, and so may `Options`, which start a new turn. Closing the generator
        cancels the stream.
        """
        config = config_request(audio_format, options)
        failures: list[Exception] = []

        def requests() -> Iterator[recognizer_pb2.RecognizeRequest]:
            yield config
            try:
                for chunk in chunks:
                    yield from chunk_requests(chunk)
            except Exception as failure:  # gRPC would log it and report an unknown error.
                failures.append(failure)

        call = self._recognizer.Recognize(requests(), metadata=self._connection.metadata)
        try:
            for response in call:
                yield from unwrap(response.event)
        except grpc.RpcError as error:
            raise self._connection.explain(error) from None
        finally:
            call.cancel()
        if failures:
            raise failures[0]

    def recognize_file(
        self, audio: bytes, options: Options = Options(), *, channel: int | None = None
    ) -> list[Event]:
        """Recognise the contents of a whole audio file."""
        request = file_request(audio, options, channel)
        return unwrap(*self._call(self._recognizer.RecognizeFile, request).events)

    def get_model(self, profile: str = "") -> recognizer_pb2.GetModelResponse:
        """The vocabulary, with the profile's own words, and the model's identity."""
        request = recognizer_pb2.GetModelRequest(profile=profile)
        return self._call(self._recognizer.GetModel, request)

    def check_grammar(self, grammar: str, profile: str = "") -> recognizer_pb2.CheckGrammarResponse:
        """What a grammar's author should look at: guessed words, near-twins and samples."""
        request = recognizer_pb2.CheckGrammarRequest(grammar=grammar, profile=profile)
        return self._call(self._recognizer.CheckGrammar, request)

    def align_word(
        self, audio: bytes, word: str, profile: str = ""
    ) -> recognizer_pb2.AlignWordResponse:
        """How well each part of a word fits the utterance in this audio file."""
        request = recognizer_pb2.AlignWordRequest(audio=audio, word=word, profile=profile)
        return self._call(self._recognizer.AlignWord, request)

    def list_profiles(self) -> list[profiles_pb2.Profile]:
        request = profiles_pb2.ListProfilesRequest()
        return list(self._call(self._profiles.ListProfiles, request).profiles)

    def reset_profile(self, profile: str) -> None:
        """Forget what the profile has learned, and keep its own words."""
        self._call(self._profiles.ResetProfile, profiles_pb2.ResetProfileRequest(profile=profile))

    def delete_profile(self, profile: str) -> None:
        self._call(self._profiles.DeleteProfile, profiles_pb2.DeleteProfileRequest(profile=profile))

    def export_profile(self, profile: str) -> bytes:
        """The contents of a model file with the profile applied."""
        request = profiles_pb2.ExportProfileRequest(profile=profile)
        return self._call(self._profiles.ExportProfile, request).model

    def backup_profile(self, profile: str) -> bytes:
        """All of the profile, for `import_profile`."""
        request = profiles_pb2.BackupProfileRequest(profile=profile)
        return self._call(self._profiles.BackupProfile, request).backup

    def import_profile(self, profile: str, file: bytes) -> None:
        """Start a profile from a backup, or from an exported model."""
        request = profiles_pb2.ImportProfileRequest(profile=profile, file=file)
        self._call(self._profiles.ImportProfile, request)

    def correct_profile(self, profile: str, word: str, audio: bytes) -> None:
        """Teach the profile that this audio file holds this word."""
        request = profiles_pb2.CorrectProfileRequest(profile=profile, word=word, audio=audio)
        self._call(self._profiles.CorrectProfile, request)

    def enroll_word(
        self, profile: str, word: str, takes: Sequence[bytes] = (), phonemes: Sequence[str] = ()
    ) -> list[str]:
        """Add a word from audio files, phonemes or else its spelling. Returns warnings."""
        request = profiles_pb2.EnrollWordRequest(
            profile=profile, word=word, takes=takes, phonemes=phonemes
        )
        return list(self._call(self._profiles.EnrollWord, request).warnings)

    def remove_word(self, profile: str, word: str) -> None:
        request = profiles_pb2.RemoveWordRequest(profile=profile, word=word)
        self._call(self._profiles.RemoveWord, request)

    def _call(
        self, method: "grpc.UnaryUnaryMultiCallable[Request, Reply]", request: Request
    ) -> Reply:
        try:
            return method(request, timeout=self._timeout, metadata=self._connection.metadata)
        except grpc.RpcError as error:
            raise self._connection.explain(error) from None
