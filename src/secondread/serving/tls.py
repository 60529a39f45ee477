"""Certificates that rotate with no restart, and mutual TLS between services."""

import logging
import threading
from dataclasses import dataclass
from pathlib import Path

import grpc
from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from secondread import rpc
from secondread.errors import Code, SecondreadError
from secondread.serving import metrics
from secondread.serving.logs import log

INTERNAL_NAME = "secondread.internal"
"""The DNS name that every service's certificate carries, and that its peers check."""


@dataclass(frozen=True)
class _Files:
    key: bytes
    chain: bytes
    authority: bytes | None


class Identity:
    """A folder of tls.crt, tls.key and, for mutual TLS, ca.crt. `refresh` reads it again."""

    def __init__(self, folder: Path, mutual: bool) -> None:
        self._folder, self._mutual = folder, mutual
        self.files = self._read()

    def _read(self) -> _Files:
        key, chain, authority = (self._folder / name for name in ("tls.key", "tls.crt", "ca.crt"))
        try:
            files = _Files(
                key.read_bytes(),
                chain.read_bytes(),
                authority.read_bytes() if self._mutual else None,
            )
            certificate = x509.load_pem_x509_certificates(files.chain)[0]
            private = load_pem_private_key(files.key, None, unsafe_skip_rsa_key_validation=True)
            if private.public_key() != certificate.public_key():
                raise ValueError("the key is another certificate's")
            if files.authority is not None:
                x509.load_pem_x509_certificates(files.authority)
        except (OSError, TypeError, ValueError) as error:
            raise SecondreadError(
                f"{self._folder} needs tls.crt and a matching tls.key"
                f"{', with ca.crt' * self._mutual} ({error})."
            ) from None
        expiry = certificate.not_valid_after_utc.timestamp()
        metrics.CERTIFICATE_EXPIRY.labels("internal" if self._mutual else "public").set(expiry)
        return files

    def refresh(self) -> None:
        """Files that are half replaced are passed over, and the last good ones stay."""
        try:
            self.files = self._read()
        except SecondreadError:
            log("certificate unreadable", logging.WARNING)

    def server_credentials(self) -> grpc.ServerCredentials:
        def configuration() -> grpc.ServerCertificateConfiguration:
            files = self.files
            return grpc.ssl_server_certificate_configuration(
                [(files.key, files.chain)], files.authority
            )

        return grpc.dynamic_ssl_server_credentials(configuration(), configuration, self._mutual)


def admit_service(context: grpc.ServicerContext, role: str) -> str:
    """The authority may sign for others too, so the certificate must also carry our name."""
    if INTERNAL_NAME.encode() not in (context.peer_identities() or ()):
        raise SecondreadError("Only secondread's own services may call this one.", Code.FORBIDDEN)
    return INTERNAL_NAME


class Peer:
    """Gives a channel that spreads calls over a service's replicas, with the latest certificate."""

    def __init__(self, target: str, identity: Identity) -> None:
        self._target, self._identity = target, identity
        self._current: tuple[_Files, grpc.Channel] | None = None
        self._lock = threading.Lock()

    def __call__(self) -> grpc.Channel:
        with self._lock:
            files = self._identity.files
            if self._current is None or self._current[0] != files:
                options = [
                    *rpc.CHANNEL_OPTIONS,
                    ("grpc.lb_policy_name", "round_robin"),
                    ("grpc.dns_min_time_between_resolutions_ms", 2000),
                    ("grpc.default_authority", INTERNAL_NAME),
                    ("grpc.enable_http_proxy", 0),
                ]
                credentials = grpc.ssl_channel_credentials(files.authority, files.key, files.chain)
                self._current = files, grpc.secure_channel(self._target, credentials, options)
            return self._current[1]
