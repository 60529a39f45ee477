"""The routes that begin and end a session."""

import re

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from secondread.errors import Code, SecondreadError
from secondread_desk import metrics
from secondread_desk.links import OneTimeLinks
from secondread_desk.openid import OpenId
from secondread_desk.seals import Seal
from secondread_desk.sessions import Cookies, Person, Role, Sessions
from secondread_desk.settings import Settings
from secondread_desk.visits import Visit, render

_OWN_PATH = re.compile(r"/(?![/\\])[!-~]{0,1500}")  # To a browser, //host is another site.


class SignIn:
    def __init__(
        self,
        settings: Settings,
        sessions: Sessions,
        cookies: Cookies,
        seal: Seal,
        links: OneTimeLinks | None,
    ) -> None:
        self._sessions = sessions
        self._way = links or OpenId(settings, seal, cookies)

    async def begin(self, request: Request) -> Response:
        if isinstance(self._way, OneTimeLinks):
            raise SecondreadError("You are not signed in.", Code.UNAUTHENTICATED)
        then = request.query_params.get("then", "")
        afresh = "afresh" in request.query_params
        return await self._way.begin(request, then if _OWN_PATH.fullmatch(then) else "/", afresh)

    async def finish(self, request: Request) -> Response:
        try:
            person, response = await self._identify(request)
            if person.role == Role.NONE:
                raise SecondreadError(
                    f"{person.name} is in no group that may use the desk. Ask whoever runs it.",
                    Code.FORBIDDEN,
                )
        except SecondreadError:
            metrics.SIGN_INS.labels("refused").inc()
            raise
        metrics.SIGN_INS.labels("admitted").inc()
        self._sessions.start(response, person)
        return response

    async def _identify(self, request: Request) -> tuple[Person, Response]:
        if isinstance(self._way, OneTimeLinks):
            person = self._way.redeem(request.query_params.get("token", ""))
            return person, RedirectResponse("/", 303)
        return await self._way.finish(request)

    def log_out(self, visit: Visit) -> Response:
        provider = not isinstance(self._way, OneTimeLinks)
        response = render("refusal", None, code=200, message="", provider=provider)
        self._sessions.end(response, visit.person)
        return response
