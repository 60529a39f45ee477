"""Values that a browser holds for the desk, and can neither read nor change."""

import base64
import hmac
import json
from collections.abc import Sequence
from typing import Any

from cryptography.fernet import Fernet, InvalidToken, MultiFernet

from secondread.errors import SecondreadError

SHORTEST_SECRET = 32


class Seal:
    """Encrypts JSON. What was sealed for one `purpose` does not open for another."""

    def __init__(self, secrets: Sequence[str], purpose: str) -> None:
        if min(map(len, secrets)) < SHORTEST_SECRET:
            raise SecondreadError(
                f"Each secret in SECONDREAD_DESK_SECRET_FILE needs {SHORTEST_SECRET} characters or "
                "more. Make one with `openssl rand -hex 32`."
            )
        keys = (hmac.digest(secret.encode(), purpose.encode(), "sha256") for secret in secrets)
        self._cipher = MultiFernet(Fernet(base64.urlsafe_b64encode(key)) for key in keys)

    def close(self, value: object) -> str:
        return self._cipher.encrypt(json.dumps(value).encode()).decode().rstrip("=")

    def open(self, sealed: str, max_age_s: int | None = None) -> Any:
        """The value, or None if it is not ours or is too old."""
        padded = sealed + "=" * (-len(sealed) % 4)
        try:
            return json.loads(self._cipher.decrypt(padded.encode(), max_age_s))
        except InvalidToken:
            return None
