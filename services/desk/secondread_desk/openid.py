"""Sign-in by OpenID Connect's code flow, with the provider's groups mapped to roles."""

import logging
import ssl
from collections.abc import Mapping
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from secondread.errors import Code, SecondreadError
from secondread.serving.logs import log
from secondread_desk.seals import Seal
from secondread_desk.sessions import Cookies, Person, Role
from secondread_desk.settings import Settings, secrets_in

_FLOW_S = 900
_LONGEST_NAME = 120


class OpenId:
    """A sign-in under way is a cookie of its own, so any replica can finish it, in any tab."""

    def __init__(self, settings: Settings, seal: Seal, cookies: Cookies) -> None:
        self._settings, self._seal, self._cookies = settings, seal, cookies
        self._issuer = settings.oidc_issuer.rstrip("/")
        secret_file = settings.oidc_client_secret_file
        try:
            authorities = ssl.create_default_context(cafile=settings.oidc_ca_file)
        except OSError:
            raise SecondreadError("SECONDREAD_DESK_OIDC_CA_FILE holds no certificate.") from None
        self._client = OAuth().register(
            "provider",
            client_id=settings.oidc_client_id,
            client_secret=secrets_in(secret_file)[0] if secret_file else None,
            server_metadata_url=f"{self._issuer}/.well-known/openid-configuration",
            client_kwargs={
                "scope": settings.oidc_scopes,
                "code_challenge_method": "S256",
                "verify": authorities,
            },
        )

    async def begin(self, request: Request, then: str, afresh: bool) -> Response:
        """Off to the provider, to come back to the path `then`. `afresh` asks who they are."""
        callback = f"{self._settings.web.rstrip('/')}/auth/callback"
        options = {"prompt": "login"} if afresh else {}
        try:
            flow = await self._client.create_authorization_url(callback, **options)
        except (httpx2.HTTPError, ValueError) as error:
            raise _unreachable(error) from None
        kept: dict[str, Any] = {}
        request.scope["session"] = kept
        await self._client.save_authorize_data(request, redirect_uri=callback, **flow)
        response = RedirectResponse(flow["url"], 303)
        self._cookies.set(response, flow["state"], self._seal.close([kept, then]), _FLOW_S)
        return response

    async def finish(self, request: Request) -> tuple[Person, Response]:
        """The person who has come back, and the way on to where they were going."""
        state = request.query_params.get("state", "")
        flow = self._seal.open(self._cookies.get(request, state), _FLOW_S)
        if not flow:
            raise SecondreadError(
                "This sign-in took too long, or began in another browser.", Code.UNAUTHENTICATED
            )
        request.scope["session"], then = flow
        try:
            claims = await self._claims(request)
        except AuthlibBaseError as error:
            log("sign-in refused", logging.WARNING, kind=type(error).__name__)
            raise SecondreadError(
                "The sign-in was refused, or its token is not valid.", Code.UNAUTHENTICATED
            ) from None
        except (httpx2.HTTPError, ValueError) as error:
            raise _unreachable(error) from None
        response = RedirectResponse(then, 303)
        self._cookies.set(response, state, "", 0)
        return person_of(claims, self._settings), response

    async def _claims(self, request: Request) -> Mapping[str, Any]:
        """Some providers put groups and names in the ID token, and others give them on request."""
        token = await self._client.authorize_access_token(request)
        if "id_token" not in token:
            raise AuthlibBaseError("no ID token")
        claims = dict(token["userinfo"])
        metadata = await self._client.load_server_metadata()
        if not _groups(claims, self._settings) and "userinfo_endpoint" in metadata:
            claims = dict(await self._client.userinfo(token=token)) | claims
        return claims


def person_of(claims: Mapping[str, Any], settings: Settings) -> Person:
    """Two people may share a name, so the account's own is added to it."""
    account = str(claims.get("preferred_username") or claims.get("email") or claims["sub"])
    name = str(claims.get("name") or account)
    granted = {
        Role.VIEWER: settings.viewers,
        Role.PATHOLOGIST: settings.pathologists,
        Role.DIRECTOR: settings.directors,
    }
    groups = _groups(claims, settings)
    roles = (role for role in granted if groups & set(map(str.strip, granted[role].split(","))))
    shown = account if name == account else f"{name[:_LONGEST_NAME]} ({account[:_LONGEST_NAME]})"
    return Person(shown, max(roles, default=Role.NONE))


def _groups(claims: Mapping[str, Any], settings: Settings) -> set[str]:
    groups = claims.get(settings.oidc_groups_claim)
    listed = groups if isinstance(groups, list) else [groups]
    return {group for group in listed if isinstance(group, str) and group}


def _unreachable(error: Exception) -> SecondreadError:
    log("provider did not answer", logging.WARNING, kind=type(error).__name__)
    return SecondreadError(
        "The sign-in provider did not answer. Try again, or tell whoever runs the desk.",
        Code.UNAVAILABLE,
    )
