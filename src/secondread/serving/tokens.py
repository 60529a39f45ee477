"""Callers' tokens, their roles and their rate."""

import hashlib
import logging
import threading
import time
from pathlib import Path

import grpc

from secondread.errors import Code, SecondreadError
from secondread.serving.logs import log

ROLES = ("read", "submit", "admin")
"""Each includes those before it."""

SHORTEST_TOKEN = 16
MAX_CALLS_PER_S = 500
BURST_CALLS = 2000


class Tokens:
    """A folder with a file for each caller, named ROLE.NAME. `refresh` reads it again.

    A file may hold several tokens, one a line, so that an old and a new one can overlap.
    """

    def __init__(self, folder: Path | None) -> None:
        self._callers = _read(folder) if folder else {}
        if folder is None or not self._callers:
            raise SecondreadError(
                "The gateway needs SECONDREAD_TOKENS_DIR: a folder with a file for each caller, "
                f"named like submit.lis, holding a token of {SHORTEST_TOKEN} characters or more."
            )
        self._folder = folder
        self._next_free: dict[str, float] = {}
        self._lock = threading.Lock()

    def refresh(self) -> None:
        self._callers = _read(self._folder)

    def admit(self, context: grpc.ServicerContext, role: str) -> str:
        header = str(dict(context.invocation_metadata()).get("authorization", ""))
        scheme, _, token = header.partition(" ")
        caller = self._callers.get(_digest(token.encode())) if scheme.lower() == "bearer" else None
        if caller is None:
            raise SecondreadError(
                "The token is missing or wrong. Set SECONDREAD_TOKEN, or send the header "
                '"authorization: Bearer TOKEN".',
                Code.UNAUTHENTICATED,
            )
        if ROLES.index(caller.partition(".")[0]) < ROLES.index(role):
            raise SecondreadError(f"This needs a token with the role {role}.", Code.FORBIDDEN)
        self._spend(caller)
        return caller

    def _spend(self, caller: str) -> None:
        """A leaky bucket: each call books a slice of time, up to a burst ahead of now."""
        with self._lock:
            now = time.monotonic()
            booked = max(self._next_free.get(caller, now), now) + 1 / MAX_CALLS_PER_S
            if booked - now > BURST_CALLS / MAX_CALLS_PER_S:
                raise SecondreadError(
                    f"This token is past its limit of {MAX_CALLS_PER_S} calls a second. Slow down.",
                    Code.BUSY,
                )
            self._next_free[caller] = booked


def _digest(token: bytes) -> bytes:
    """Tokens are looked up by hash, so the time taken tells nothing of their content."""
    return hashlib.sha256(token).digest()


def _read(folder: Path) -> dict[bytes, str]:
    """A token that is in several files gets the least of their roles."""
    callers: dict[bytes, str] = {}
    for path in (path for role in reversed(ROLES) for path in folder.glob(f"{role}.*")):
        try:
            tokens = path.read_bytes().split()
        except OSError:
            log("token file unreadable", logging.WARNING)
            continue
        callers |= {_digest(token): path.name for token in tokens if len(token) >= SHORTEST_TOKEN}
    return callers
