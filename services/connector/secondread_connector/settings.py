"""The connector's settings, from `SECONDREAD_CONNECTOR_*` variables. See docs/laboratory.md."""

import re
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from secondread.errors import SecondreadError
from secondread_connector.lis.charsets import CODECS
from secondread_connector.lis.positions import Position, positions

PREFIX = "SECONDREAD_CONNECTOR_"


def listed(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _positions(text: str) -> str:
    positions(text)
    return text


def _result_field(text: str) -> str:
    if Position.parse(text).segment not in ("ORC", "OBR") or "." in text:
        raise ValueError("give a whole field of ORC or OBR, such as OBR-3")
    return text


def _charset(text: str) -> str:
    if text not in CODECS:
        raise ValueError(f"choose from {', '.join(CODECS)}")
    return text


def _networks(text: str) -> str:
    for network in listed(text):
        ip_network(network)
    return text


Port = Annotated[int, Field(gt=0, lt=65536)]
Seconds = Annotated[float, Field(gt=0)]
Positions = Annotated[str, AfterValidator(_positions)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True)

    server: str = Field(validation_alias="SECONDREAD_SERVER")
    ca_file: Path | None = Field(None, validation_alias="SECONDREAD_CA_FILE")
    token_file: Path
    name: str = Field("lis", pattern="^[a-z0-9-]{1,24}$")
    """Replicas share a name. A connector to another LIS has its own."""

    host: str = "127.0.0.1"
    port: Port = 2575
    metrics_port: Port = 7490
    tls_dir: Path
    lis_ca_file: Path | None = None
    """The authority of the LIS's certificates, if not `tls_dir`'s ca.crt."""
    lis_names: str = ""
    lis_networks: Annotated[str, AfterValidator(_networks)] = ""
    lis_address: str = Field("", pattern=r"^(\S+:\d{1,5})?$")

    accession_field: Positions = "SPM-30,OBR-3,ORC-3"
    order_field: Positions = "ORC-2,OBR-2"
    patient_field: Positions = "PID-3"
    slide_field: Positions = "SAC-3,SPM-2"
    specimen_field: Positions = "SPM-3"
    slide_count_field: Positions = ""
    stain_field: Positions = "SPM-6"
    site_field: Positions = "SPM-8"
    priority_field: Positions = "TQ1-9,ORC-7.6,OBR-27.6,OBR-5"
    status_field: Positions = "OBR-25"
    signed_time_field: Positions = "OBR-22,MSH-7"
    diagnosis_field: Positions = "OBX-5"
    diagnosis_observations: str = ""
    result_accession_field: Annotated[str, AfterValidator(_result_field)] = "OBR-3"
    correction_status: Literal["C", "P"] = "C"
    charset: Annotated[str, AfterValidator(_charset)] = "UNICODE UTF-8"
    time_zone: ZoneInfo = ZoneInfo("UTC")

    folders: str = ""
    buckets: str = ""
    s3_endpoint: str = ""
    s3_region: str = ""
    s3_access_key: str = ""
    s3_secret_key: SecretStr = SecretStr("")
    s3_ca_file: Path | None = None
    dicomweb_url: str = ""
    dicomweb_ca_file: Path | None = None
    dicomweb_authorization_file: Path | None = None
    dicomweb_days: Annotated[int, Field(gt=0)] | None = None
    name_pattern: re.Pattern[str] = re.compile(r"(?P<accession>[^_]+)_(?P<slide>.+)")
    unique_slide_ids: bool = False
    mpp: Annotated[float, Field(ge=0)] = 0
    settle_s: Seconds = 60
    poll_s: Seconds = 5
    lease_s: Annotated[float, Field(ge=1)] = 30

    @model_validator(mode="after")
    def _pattern_finds_a_slide(self) -> Self:
        groups = set(self.name_pattern.groupindex)
        if "slide" not in groups or groups - {"accession", "specimen", "slide"}:
            raise ValueError("NAME_PATTERN needs the group slide, and may have accession, specimen")
        if "accession" not in groups and not self.unique_slide_ids:
            raise ValueError("a NAME_PATTERN with no group accession needs UNIQUE_SLIDE_IDS=true")
        return self

    @classmethod
    def from_environment(cls) -> Self:
        try:
            return cls()  # type: ignore[call-arg]
        except ValidationError as error:
            faults = (
                f"{_variable(*fault['loc'][:1])}: {fault['msg']}." for fault in error.errors()
            )
            raise SecondreadError(f"{' '.join(faults)} See docs/laboratory.md.") from None


def _variable(field: object = "*") -> str:
    return str(field) if str(field).isupper() else PREFIX + str(field).upper()
