"""Secrets and certificates for a stack on loopback."""

import secrets
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from secondread.serving.tls import INTERNAL_NAME

LOOPBACK = "127.0.0.1"
_PEM = serialization.Encoding.PEM


def write_private(path: Path, text: str) -> Path:
    """For its owner alone, and replaced in one step, since services read it as they run."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}")
    draft.touch(0o600)
    draft.write_text(text)
    return draft.replace(path)


def kept_secret(path: Path) -> str:
    """The secret in a file, which is made the first time."""
    if not path.exists():
        write_private(path, secrets.token_hex(24))
    return path.read_text().split()[0]


class Authority:
    """A new certificate authority. Its key is never written down."""

    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _name(f"secondread {secrets.token_hex(4)}")
        usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        draft = self._draft(self._name, self._key, days=3650)
        self.pem = self._sign(
            draft.add_extension(x509.BasicConstraints(True, 0), True).add_extension(usage, True)
        )

    def issue(
        self, folder: Path, names: Sequence[str] = (INTERNAL_NAME, "localhost"), days: float = 365
    ) -> Path:
        """Write tls.crt, tls.key and ca.crt, for a server or a client on loopback."""
        key = ec.generate_private_key(ec.SECP256R1())
        hosts = [*map(x509.DNSName, names), x509.IPAddress(ip_address(LOOPBACK))]
        uses = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        draft = (
            self._draft(_name(names[0]), key, days)
            .add_extension(x509.SubjectAlternativeName(hosts), False)
            .add_extension(x509.ExtendedKeyUsage(uses), False)
            .add_extension(issuer, False)
        )
        private = key.private_bytes(
            _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        write_private(folder / "ca.crt", self.pem)
        write_private(folder / "tls.key", private.decode())
        write_private(folder / "tls.crt", self._sign(draft))
        return folder

    def _draft(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, days: float
    ) -> x509.CertificateBuilder:
        now = datetime.now(UTC)
        return x509.CertificateBuilder(
            issuer_name=self._name,
            subject_name=subject,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(days=1),
            not_valid_after=now + timedelta(days=days),
        ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)

    def _sign(self, draft: x509.CertificateBuilder) -> str:
        return draft.sign(self._key, hashes.SHA256()).public_bytes(_PEM).decode()


def _name(common: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common)])
