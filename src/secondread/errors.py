"""The one error type. Its code decides the gRPC status and the exit status."""

from enum import StrEnum


class Code(StrEnum):
    """Why a request failed. Each value is the name of a gRPC status."""

    BAD_INPUT = "INVALID_ARGUMENT"
    TOO_LARGE = "OUT_OF_RANGE"
    NOT_FOUND = "NOT_FOUND"
    CONFLICT = "ALREADY_EXISTS"
    NOT_READY = "FAILED_PRECONDITION"
    UNAUTHENTICATED = "UNAUTHENTICATED"
    FORBIDDEN = "PERMISSION_DENIED"
    BUSY = "RESOURCE_EXHAUSTED"
    CANCELLED = "CANCELLED"
    UNAVAILABLE = "UNAVAILABLE"
    INTERNAL = "INTERNAL"


_CALLER_FAULTS = {Code.BAD_INPUT, Code.TOO_LARGE, Code.NOT_FOUND, Code.CONFLICT, Code.NOT_READY}


class SecondreadError(Exception):
    """What happened and what to do about it, in words for the user.

    Services never see file names, so their messages say "The image ..." and the client puts the
    name in front.
    """

    def __init__(self, message: str, code: Code = Code.BAD_INPUT) -> None:
        super().__init__(message, code)
        self.message = message
        self.code = code

    def __str__(self) -> str:
        return self.message

    @property
    def exit_status(self) -> int:
        """2 for bad input or usage, 1 for anything else."""
        return 2 if self.code in _CALLER_FAULTS else 1

    def about(self, name: object) -> "SecondreadError":
        """The same error, naming the input that caused it."""
        return SecondreadError(f"{name}: {self.message}", self.code)
