"""Who is signed in. A session is a sealed cookie, so any replica can serve any request."""

import secrets
import threading
import time
from dataclasses import astuple, dataclass, field
from enum import IntEnum

from starlette.requests import Request
from starlette.responses import Response

from secondread.limits import MAX_PAGE_SIZE
from secondread.v1 import cases_pb2 as pb
from secondread_desk.gateway import Gateway
from secondread_desk.seals import Seal

_ENDED = "desk-ended-sessions"
_TRUST_FOR_S = 5


class Role(IntEnum):
    """Each includes those before it."""

    NONE = 0
    VIEWER = 1
    PATHOLOGIST = 2
    DIRECTOR = 3


@dataclass(frozen=True)
class Person:
    """`name` goes in the audit log. `session` is secret, and each form must send it back."""

    name: str
    role: Role
    session: str = field(default_factory=lambda: secrets.token_urlsafe(24))


class Cookies:
    """Cookies that scripts cannot read, and that another site's forms do not send."""

    def __init__(self, secure: bool, port: int | None) -> None:
        self._secure = secure
        # Browsers share cookies between the ports of a host. They give __Host- ones to no other.
        self._prefix = f"{'__Host-' * secure}secondread-{port or ''}"

    def get(self, request: Request, name: str) -> str:
        return request.cookies.get(self._prefix + name, "")

    def set(self, response: Response, name: str, value: str, max_age_s: int | None = None) -> None:
        """With no age, it ends when the browser closes. An age of 0 removes it."""
        response.set_cookie(
            self._prefix + name, value, max_age_s, secure=self._secure, httponly=True
        )


class Sessions:
    def __init__(self, seal: Seal, cookies: Cookies, gateway: Gateway, life_s: int) -> None:
        self._seal, self._cookies, self._gateway, self._life_s = seal, cookies, gateway, life_s
        self._live: set[str] = set()
        self._live_since, self._lock = time.monotonic(), threading.Lock()

    def start(self, response: Response, person: Person) -> None:
        self._cookies.set(response, "session", self._seal.close(astuple(person)))

    def person(self, request: Request) -> Person | None:
        """None if the sign-in is missing, forged, expired or ended."""
        found = self._seal.open(self._cookies.get(request, "session"), self._life_s)
        person = Person(found[0], Role(found[1]), found[2]) if found else None
        return person if person and self._is_live(person.session) else None

    def end(self, response: Response, person: Person) -> None:
        """The gateway keeps a note until the cookie expires, so a copy of that is refused too."""
        gateway, stub = self._gateway, self._gateway.stub
        note = pb.State(space=_ENDED, key=person.session, value=b"ended")
        gateway.call(stub.PutState, pb.PutStateRequest(state=note))
        self._live.discard(person.session)
        self._cookies.set(response, "session", "", 0)
        listing = pb.ListStatesRequest(space=_ENDED, page_size=MAX_PAGE_SIZE)
        for old in gateway.call(stub.ListStates, listing).states:
            if old.update_time.seconds + 2 * self._life_s < time.time():
                gateway.call(stub.DeleteState, pb.DeleteStateRequest(space=_ENDED, key=old.key))

    def _is_live(self, session: str) -> bool:
        """Asked of the gateway every few seconds, and not for each of a viewer's tiles."""
        with self._lock:
            if time.monotonic() - self._live_since > _TRUST_FOR_S:
                self._live, self._live_since = set(), time.monotonic()
            live = self._live
        if session not in live:
            request = pb.GetStateRequest(space=_ENDED, key=session)
            if self._gateway.call(self._gateway.stub.GetState, request).version:
                return False
            live.add(session)
        return True
