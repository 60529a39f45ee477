"""A deployed service's settings, from `SECONDREAD_*` variables. See docs/deployment.md."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from secondread.errors import SecondreadError
from secondread.serving.capacity import default_threads
from secondread.serving.service import LANES, Policy

Count = Annotated[int, Field(gt=0)]
Days = Annotated[float, Field(gt=0)] | None


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="SECONDREAD_", env_ignore_empty=True, env_parse_none_str="forever"
    )

    store: str
    """"s3://BUCKET", or a folder."""
    s3_endpoint: str = ""
    s3_region: str = ""
    """Empty for the one that the endpoint names, or that the store states."""
    s3_access_key: str = ""
    s3_secret_key: SecretStr = SecretStr("")
    s3_ca_file: Path | None = None
    allowed_buckets: str = ""
    """The laboratory's buckets that RegisterSlide may read, separated by commas."""

    host: str = "127.0.0.1"
    port: Count = 7400
    """A process that runs several services gives them this port and the next ones, in order."""
    metrics_port: Count = 7490
    """Plain HTTP: /metrics and /healthz."""
    tls_dir: Path
    """tls.crt, tls.key and ca.crt, for mutual TLS between services."""
    public_tls_dir: Path | None = None
    """tls.crt and tls.key for the gateway's callers, if not those of `tls_dir`."""
    tokens_dir: Path | None = None
    """A file for each caller, named ROLE.NAME, that holds its token."""
    web: str = ""
    """The desk's public URL, for the links in results."""

    segmenter_address: str = "127.0.0.1:7401"
    """A gRPC target: a name with an address for each replica, or "ipv4:HOST:PORT,HOST:PORT"."""
    featurizer_address: str = "127.0.0.1:7402"
    texton_address: str = "127.0.0.1:7403"
    classifier_address: str = "127.0.0.1:7404"
    ray: str = ""

    threads: Count = Field(default_factory=lambda: default_threads(len(LANES)))
    drain_s: Annotated[float, Field(ge=0)] = 25
    parallel_calls: Count = Policy.parallel_calls
    analysis_slots: Count = Policy.analysis_slots
    research_slots: Count = Policy.research_slots
    max_queued: Count = Policy.max_queued
    lease_s: Annotated[float, Field(ge=1)] = Policy.lease_s
    keep_caches_days: Days = Policy.keep_caches_days
    keep_uploads_days: Days = Policy.keep_uploads_days
    keep_results_days: Days = Policy.keep_results_days
    keep_audit_days: Days = Policy.keep_audit_days

    @classmethod
    def from_environment(cls, **given: Any) -> "Settings":
        try:
            return cls(**given)
        except ValidationError as error:
            faults = (f"SECONDREAD_{str(e['loc'][0]).upper()}: {e['msg']}." for e in error.errors())
            raise SecondreadError(f"{' '.join(faults)} See docs/deployment.md.") from None

    @property
    def policy(self) -> Policy:
        return Policy(**self.model_dump(include={field.name for field in fields(Policy)}))
