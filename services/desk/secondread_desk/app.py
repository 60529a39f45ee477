"""Every route with the role that it needs, and the one gate that all requests go through."""

import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, RedirectResponse, Response
from starlette.routing import Route

from secondread.errors import Code, SecondreadError
from secondread.serving.logs import as_error, log
from secondread_desk import metrics
from secondread_desk.gateway import Gateway
from secondread_desk.links import OneTimeLinks
from secondread_desk.pages import case, director, unmatched, viewer, worklist
from secondread_desk.seals import Seal
from secondread_desk.sessions import Cookies, Role, Sessions
from secondread_desk.settings import Settings
from secondread_desk.sign_in import SignIn
from secondread_desk.visits import Visit, render

Handler = Callable[[Visit], Response]
Endpoint = Callable[[Request], Awaitable[Response]]

MAX_FORM_BYTES = 8 << 20
_MAX_FORM_FIELDS = 20
_STATIC = {path.name: path for path in Path(__file__).with_name("static").iterdir()}
_HEADERS = {
    "Cache-Control": "private, no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "frame-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'self'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",  # A report's data are scripts.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_STATUSES = {
    Code.BAD_INPUT: 400,
    Code.UNAUTHENTICATED: 401,
    Code.FORBIDDEN: 403,
    Code.NOT_FOUND: 404,
    Code.CONFLICT: 409,
    Code.NOT_READY: 409,
    Code.TOO_LARGE: 413,
    Code.BUSY: 503,
    Code.UNAVAILABLE: 503,
}


def build_app(
    settings: Settings, gateway: Gateway, keys: Sequence[str], links: OneTimeLinks | None
) -> Starlette:
    """`keys` seal cookies. People sign in by `links` or, with none, by OpenID Connect."""
    web = urlsplit(settings.web)
    cookies = Cookies(web.scheme == "https", web.port)
    life_s = round(settings.session_hours * 3600)
    sessions = Sessions(Seal(keys, "session"), cookies, gateway, life_s)
    sign_in = SignIn(settings, sessions, cookies, Seal(keys, "sign-in"), links)
    gate = _Gate(sessions, gateway, Seal(keys, "address"), web.scheme == "https", links is None)
    routes = [
        gate.page("GET", "/", Role.VIEWER, worklist.show),
        gate.page("POST", "/search", Role.VIEWER, worklist.search),
        gate.page("GET", "/cases/{case}", Role.VIEWER, case.show),
        gate.page("GET", "/cases/{case}/slides/{slide:int}/{name:path}", Role.VIEWER, viewer.file),
        gate.page("POST", "/cases/{case}/reviews", Role.PATHOLOGIST, case.review),
        gate.page("POST", "/cases/{case}/diagnosis", Role.PATHOLOGIST, case.sign_out),
        gate.page("GET", "/unmatched", Role.VIEWER, unmatched.show),
        gate.page("POST", "/unmatched", Role.PATHOLOGIST, unmatched.assign),
        gate.page("GET", "/director", Role.DIRECTOR, director.show),
        gate.page("POST", "/auth/log-out", Role.VIEWER, sign_in.log_out),
        gate.public("GET", "/auth/sign-in", sign_in.begin),
        gate.public("GET", "/auth/link" if links else "/auth/callback", sign_in.finish),
        gate.public("GET", "/static/{name}", _static),
    ]
    app = Starlette(
        routes=routes,
        exception_handlers={HTTPException: gate.no_route},
        max_body_size=MAX_FORM_BYTES,
    )
    app.router.redirect_slashes = False  # Its address would come from the caller's Host header.
    return app


async def _static(request: Request) -> Response:
    if (path := _STATIC.get(request.path_params["name"])) is None:
        raise HTTPException(404)
    return FileResponse(path, headers={"Cache-Control": "private, max-age=300"})


class _Gate:
    """Checks sign-ins and forms, turns errors into pages, and adds the headers that keep safe."""

    def __init__(
        self, sessions: Sessions, gateway: Gateway, seal: Seal, https: bool, has_provider: bool
    ) -> None:
        self._sessions, self._gateway, self._seal = sessions, gateway, seal
        self._has_provider = has_provider
        self._headers = _HEADERS | (
            {"Strict-Transport-Security": "max-age=31536000"} if https else {}
        )

    def page(self, method: str, path: str, role: Role, handler: Handler) -> Route:
        return self.public(method, path, partial(self._admit, role, handler))

    def public(self, method: str, path: str, endpoint: Endpoint) -> Route:
        async def observed(request: Request) -> Response:
            started = time.perf_counter()
            try:
                response = await endpoint(request)
            except Exception as raised:
                response = self._refusal(request, raised)
            return self._finished(response, f"{method} {path}", time.perf_counter() - started)

        return Route(path, observed, methods=[method])

    async def no_route(self, request: Request, raised: Exception) -> Response:
        return self._finished(self._refusal(request, raised), "other", 0)

    async def _admit(self, role: Role, handler: Handler, request: Request) -> Response:
        request.state.person = person = await run_in_threadpool(self._sessions.person, request)
        if person is None:
            # A viewer's tiles and frames must not each start a sign-in.
            whole_page = request.headers.get("sec-fetch-dest", "document") == "document"
            if request.method == "GET" and whole_page and self._has_provider:
                then = request.url.path + f"?{request.url.query}" * bool(request.url.query)
                return RedirectResponse(f"/auth/sign-in?{urlencode({'then': then})}", 303)
            raise SecondreadError("You are not signed in.", Code.UNAUTHENTICATED)
        if person.role < role:
            raise SecondreadError(f"This needs the role {role.name.lower()}.", Code.FORBIDDEN)
        form = await _own_form(request, person.session) if request.method == "POST" else {}
        gateway = replace(self._gateway, person=person.name)
        return await run_in_threadpool(handler, Visit(request, person, form, gateway, self._seal))

    def _refusal(self, request: Request, raised: Exception) -> Response:
        if isinstance(raised, HTTPException):
            status, message = raised.status_code, raised.detail
        elif isinstance(raised, ClientDisconnect):
            status, message = 400, "The form did not arrive whole."
        else:
            error = as_error(raised)
            status, message = _STATUSES.get(error.code, 500), error.message
        if request.headers.get("sec-fetch-dest") == "iframe":
            return render("no_slide", None, status, message=message)
        person = getattr(request.state, "person", None)
        return render(
            "refusal", person, status, code=status, message=message, provider=self._has_provider
        )

    def _finished(self, response: Response, route: str, seconds: float) -> Response:
        for name, value in self._headers.items():
            response.headers.setdefault(name, value)
        metrics.REQUESTS.labels(route, response.status_code).inc()
        metrics.REQUEST_SECONDS.labels(route).observe(seconds)
        log("request", route=route, code=response.status_code, seconds=round(seconds, 4))
        return response


async def _own_form(request: Request, session: str) -> dict[str, str]:
    """The fields of a form, if it came from a page that the desk gave to this session."""
    limits = {"max_files": 0, "max_fields": _MAX_FORM_FIELDS, "max_part_size": MAX_FORM_BYTES}
    async with request.form(**limits) as sent:
        form = {name: value for name, value in sent.items() if isinstance(value, str)}
    from_here = request.headers.get("sec-fetch-site", "same-origin") == "same-origin"
    if not (from_here and secrets.compare_digest(form.get("csrf", "").encode(), session.encode())):
        raise SecondreadError(
            "This form is not from your current sign-in. Open the page again.", Code.FORBIDDEN
        )
    return form
