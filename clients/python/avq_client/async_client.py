"""The client for asyncio. client.py describes its methods."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self, TypeVar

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
from avq_client.statuses import Statuses
from avq_client.v1 import profiles_pb2, recognizer_pb2
from avq_client.v1.profiles_pb2_grpc import ProfilesStub
from avq_client.v1.recognizer_pb2_grpc import RecognizerStub

if TYPE_CHECKING:
    from avq_client.v1.profiles_pb2_grpc import ProfilesAsyncStub
    from avq_client.v1.recognizer_pb2_grpc import RecognizerAsyncStub

Request = TypeVar("Request")
Reply = TypeVar("Reply")


class AsyncClient:
    """`Client` with coroutines. Make it inside the event loop that will use it."""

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
            grpc.aio.secure_channel(server, connection.credentials, connection.options)
            if connection.credentials
            else grpc.aio.insecure_channel(server, connection.options)
        )
        self._recognizer: RecognizerAsyncStub = RecognizerStub(self._channel)
        self._profiles: ProfilesAsyncStub = ProfilesStub(self._channel)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._channel.close(grace=None)

    async def recognize(
        self,
        chunks: AsyncIterable[Chunk],
        audio_format: AudioFormat = AudioFormat(),
        options: Options = Options(),
    ) -> AsyncGenerator[Event, None]:
        config = config_request(audio_format, options)
        call = self._recognizer.Recognize(metadata=self._connection.metadata)
        statuses = Statuses(call)
        failures: list[Exception] = []
        sender = asyncio.create_task(_send(call, config, chunks, failures))
        try:
            async for response in call:
                for event in unwrap(response.event):
                    yield event
        except grpc.aio.AioRpcError as error:
            if failure := await statuses.failure(error):
                raise self._connection.explain(failure) from None
        finally:
            sender.cancel()
            call.cancel()
        if failures:
            raise failures[0]

    async def recognize_file(
        self, audio: bytes, options: Options = Options(), *, channel: int | None = None
    ) -> list[Event]:
        request = file_request(audio, options, channel)
        return unwrap(*(await self._call(self._recognizer.RecognizeFile, request)).events)

    async def get_model(self, profile: str = "") -> recognizer_pb2.GetModelResponse:
        request = recognizer_pb2.GetModelRequest(profile=profile)
        return await self._call(self._recognizer.GetModel, request)

    async def check_grammar(
        self, grammar: str, profile: str = ""
    ) -> recognizer_pb2.CheckGrammarResponse:
        request = recognizer_pb2.CheckGrammarRequest(grammar=grammar, profile=profile)
        return await self._call(self._recognizer.CheckGrammar, request)

    async def align_word(
        self, audio: bytes, word: str, profile: str = ""
    ) -> recognizer_pb2.AlignWordResponse:
        request = recognizer_pb2.AlignWordRequest(audio=audio, word=word, profile=profile)
        return await self._call(self._recognizer.AlignWord, request)

    async def list_profiles(self) -> list[profiles_pb2.Profile]:
        request = profiles_pb2.ListProfilesRequest()
        return list((await self._call(self._profiles.ListProfiles, request)).profiles)

    async def reset_profile(self, profile: str) -> None:
        request = profiles_pb2.ResetProfileRequest(profile=profile)
        await self._call(self._profiles.ResetProfile, request)

    async def delete_profile(self, profile: str) -> None:
        request = profiles_pb2.DeleteProfileRequest(profile=profile)
        await self._call(self._profiles.DeleteProfile, request)

    async def export_profile(self, profile: str) -> bytes:
        request = profiles_pb2.ExportProfileRequest(profile=profile)
        return (await self._call(self._profiles.ExportProfile, request)).model

    async def backup_profile(self, profile: str) -> bytes:
        request = profiles_pb2.BackupProfileRequest(profile=profile)
        return (await self._call(self._profiles.BackupProfile, request)).backup

    async def import_profile(self, profile: str, file: bytes) -> None:
        request = profiles_pb2.ImportProfileRequest(profile=profile, file=file)
        await self._call(self._profiles.ImportProfile, request)

    async def correct_profile(self, profile: str, word: str, audio: bytes) -> None:
        request = profiles_pb2.CorrectProfileRequest(profile=profile, word=word, audio=audio)
        await self._call(self._profiles.CorrectProfile, request)

    async def enroll_word(
        self, profile: str, word: str, takes: Sequence[bytes] = (), phonemes: Sequence[str] = ()
    ) -> list[str]:
        request = profiles_pb2.EnrollWordRequest(
            profile=profile, word=word, takes=takes, phonemes=phonemes
        )
        return list((await self._call(self._profiles.EnrollWord, request)).warnings)

    async def remove_word(self, profile: str, word: str) -> None:
        request = profiles_pb2.RemoveWordRequest(profile=profile, word=word)
        await self._call(self._profiles.RemoveWord, request)

    async def _call(
        self, method: "grpc.aio.UnaryUnaryMultiCallable[Request, Reply]", request: Request
    ) -> Reply:
        try:
            return await method(request, timeout=self._timeout, metadata=self._connection.metadata)
        except grpc.RpcError as error:
            raise self._connection.explain(error) from None


async def _send(
    call: Any,
    config: recognizer_pb2.RecognizeRequest,
    chunks: AsyncIterable[Chunk],
    failures: list[Exception],
) -> None:
    """Send a stream's messages, and keep what `chunks` raises."""
    try:
        await call.write(config)
        async for chunk in chunks:
            for request in chunk_requests(chunk):
                await call.write(request)
    except Exception as error:
        if not call.done():  # Otherwise its reader learns why it ended.
            failures.append(error)
    with suppress(grpc.aio.InternalError):
        await call.done_writing()
