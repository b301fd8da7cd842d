"""The methods of avq.v1.Profiles. The work itself is in `profiles.operations`."""

from collections.abc import Callable
from typing import Any, TypeVar

from avq.server.api.exchange import Exchange, Handler
from avq.server.core.call import Call
from avq.server.core.engine import Engine
from avq.server.profiles import operations
from avq_client.v1 import profiles_pb2 as wire

Result = TypeVar("Result")


class ProfileService:
    descriptor = wire.DESCRIPTOR.services_by_name["Profiles"]

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.handlers: dict[str, Handler] = {
            "ListProfiles": self._list,
            "ResetProfile": self._reset,
            "DeleteProfile": self._delete,
            "ExportProfile": self._export,
            "BackupProfile": self._backup,
            "ImportProfile": self._import,
            "CorrectProfile": self._correct,
            "EnrollWord": self._enroll,
            "RemoveWord": self._remove_word,
        }

    async def _quick(self, operation: Callable[..., Result], call: Call, *arguments: Any) -> Result:
        engine = self._engine
        return await engine.profiles.run(operation, engine.model, call.owner, *arguments)

    async def _long(self, operation: Callable[..., Result], call: Call, *arguments: Any) -> Result:
        store, model = self._engine.profiles.store, self._engine.model
        return await self._engine.profiles.side_process.run(
            call.owner, operation, store, model, call.owner, *arguments
        )

    async def _list(
        self, request: wire.ListProfilesRequest, call: Call, _: Exchange
    ) -> wire.ListProfilesResponse:
        summaries = await self._quick(operations.summaries, call)
        profiles = [wire.Profile(**summary._asdict()) for summary in summaries]
        return wire.ListProfilesResponse(profiles=profiles)

    async def _reset(
        self, request: wire.ResetProfileRequest, call: Call, _: Exchange
    ) -> wire.ResetProfileResponse:
        await self._quick(operations.reset, call, request.profile)
        return wire.ResetProfileResponse()

    async def _delete(
        self, request: wire.DeleteProfileRequest, call: Call, _: Exchange
    ) -> wire.DeleteProfileResponse:
        await self._quick(operations.delete, call, request.profile)
        return wire.DeleteProfileResponse()

    async def _export(
        self, request: wire.ExportProfileRequest, call: Call, _: Exchange
    ) -> wire.ExportProfileResponse:
        return wire.ExportProfileResponse(
            model=await self._long(operations.export, call, request.profile)
        )

    async def _backup(
        self, request: wire.BackupProfileRequest, call: Call, _: Exchange
    ) -> wire.BackupProfileResponse:
        return wire.BackupProfileResponse(
            backup=await self._quick(operations.backup, call, request.profile)
        )

    async def _import(
        self, request: wire.ImportProfileRequest, call: Call, _: Exchange
    ) -> wire.ImportProfileResponse:
        await self._long(operations.restore, call, request.profile, request.file)
        return wire.ImportProfileResponse()

    async def _correct(
        self, request: wire.CorrectProfileRequest, call: Call, _: Exchange
    ) -> wire.CorrectProfileResponse:
        await self._long(operations.correct, call, request.profile, request.word, request.audio)
        return wire.CorrectProfileResponse()

    async def _enroll(
        self, request: wire.EnrollWordRequest, call: Call, _: Exchange
    ) -> wire.EnrollWordResponse:
        operations.check_counts(len(request.takes), len(request.phonemes))  # Before any copy.
        takes, phonemes = list(request.takes), list(request.phonemes)
        warnings = await self._long(
            operations.enroll, call, request.profile, request.word, takes, phonemes
        )
        return wire.EnrollWordResponse(warnings=warnings)

    async def _remove_word(
        self, request: wire.RemoveWordRequest, call: Call, _: Exchange
    ) -> wire.RemoveWordResponse:
        await self._quick(operations.remove_word, call, request.profile, request.word)
        return wire.RemoveWordResponse()
