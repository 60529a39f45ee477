"""The desk's settings, from `SECONDREAD_DESK_*` variables. See docs/desk.md."""

from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from secondread.addresses import is_loopback
from secondread.errors import SecondreadError

Port = Annotated[int, Field(ge=0, le=65535)]
_PREFIX = "SECONDREAD_DESK_"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=_PREFIX, env_ignore_empty=True, validate_by_name=True
    )

    web: str = Field("", validation_alias="SECONDREAD_WEB")
    """The address that people use. Empty means the one that the desk listens on."""
    host: str = "127.0.0.1"
    port: Port = 7443
    metrics_port: Port | None = None
    tls_dir: Path | None = None
    token_file: Path | None = None
    """The gateway's token, in place of SECONDREAD_TOKEN. It is read again as it changes."""
    secret_file: Path | None = None
    """Secrets that all replicas share, one a line. The first seals cookies, and any opens them."""
    session_hours: Annotated[float, Field(gt=0)] = 8
    link_file: Path | None = None
    """Where the one-time link goes, in place of standard output."""

    oidc_issuer: str = ""
    oidc_client_id: str = ""
    oidc_client_secret_file: Path | None = None
    oidc_ca_file: Path | None = None
    oidc_scopes: str = "openid profile email groups"
    oidc_groups_claim: str = "groups"
    viewers: str = ""
    """Groups, separated by commas."""
    pathologists: str = ""
    directors: str = ""

    @classmethod
    def from_environment(cls, **given: Any) -> Self:
        try:
            settings = cls(**given)
        except ValidationError as error:
            faults = [f"{_PREFIX}{str(e['loc'][0]).upper()}: {e['msg']}." for e in error.errors()]
        else:
            faults = settings._faults()
        if faults:
            raise SecondreadError(f"{' '.join(faults)} See docs/desk.md.")
        return settings

    def _faults(self) -> list[str]:
        faults = []
        if not self.tls_dir and not is_loopback(self.host):
            faults.append(f"To listen on {self.host}, the desk needs {_PREFIX}TLS_DIR.")
        for name, url in (
            ("SECONDREAD_WEB", self.web),
            (f"{_PREFIX}OIDC_ISSUER", self.oidc_issuer),
        ):
            parts = urlsplit(url)
            local = parts.scheme == "http" and is_loopback(parts.hostname or "")
            if url and not (local or (parts.scheme == "https" and parts.hostname)):
                faults.append(f"{name} must start with https://.")
        if urlsplit(self.web).path.strip("/"):
            faults.append("SECONDREAD_WEB must have no path: give the desk a host of its own.")
        if self.oidc_issuer:
            needed = {
                "SECONDREAD_WEB": self.web,
                f"{_PREFIX}SECRET_FILE": self.secret_file,
                f"{_PREFIX}OIDC_CLIENT_ID": self.oidc_client_id,
                f"{_PREFIX}PATHOLOGISTS": self.viewers or self.pathologists or self.directors,
            }
            faults += [f"OpenID Connect needs {name}." for name in needed if not needed[name]]
        return faults


def secrets_in(path: Path) -> list[str]:
    """The words of a file of secrets. There is at least one."""
    try:
        if words := path.read_text().split():
            return words
    except (OSError, UnicodeError):
        pass
    raise SecondreadError(f"{path} cannot be read, or is empty. It should hold a secret.")
