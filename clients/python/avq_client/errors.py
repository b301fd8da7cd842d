"""The one error that this package raises."""

import grpc


class AudioFormatWarning(UserWarning):
    """The server heard no speech in the audio as it was declared, but would in another format."""


class ClientError(Exception):
    """A failed call, or audio that cannot be had. The message is one line that says the fix."""

    def __init__(self, message: str, code: grpc.StatusCode | None = None) -> None:
        super().__init__(message)
        self.code = code  # The call's status. None if the fault is on this side.
