"""Sign-in where there is no provider: a link that works once, for whoever started the desk."""

import secrets
from collections.abc import Callable

from secondread.errors import Code, SecondreadError
from secondread_desk.sessions import Person, Role


class OneTimeLinks:
    """`announce` is given each new link. There is always exactly one that works."""

    def __init__(self, web: str, name: str, announce: Callable[[str], None]) -> None:
        self._web, self._name, self._announce = web, name, announce
        self._token = secrets.token_urlsafe(32)

    def announce(self) -> None:
        self._announce(f"{self._web}/auth/link?token={self._token}")

    def redeem(self, token: str) -> Person:
        """Call it from the event loop only, so that two requests cannot both succeed."""
        if not secrets.compare_digest(token.encode(), self._token.encode()):
            raise SecondreadError(
                "This link has been used, or is from an earlier run.", Code.UNAUTHENTICATED
            )
        self._token = secrets.token_urlsafe(32)
        self.announce()
        return Person(self._name, Role.DIRECTOR)
