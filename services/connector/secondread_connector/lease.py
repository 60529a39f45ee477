"""One replica at a time sends results and takes slides. Every replica answers the LIS.

All of that work can be repeated safely, so the lease only spares the LIS needless resends.
"""

import secrets
import time

from secondread_connector.gateway import Gateway

_WHERE = "progress", "lease"


class Lease:
    """A replica takes over once it has seen no renewal for `lease_s`, so no clocks are compared."""

    def __init__(self, gateway: Gateway, lease_s: float) -> None:
        self._gateway, self._lease_s = gateway, lease_s
        self._holder = secrets.token_hex(8).encode()
        self._seen, self._seen_at, self._until = "", 0.0, 0.0
        self.term = 0
        """Rises whenever another replica may have done the work meanwhile."""

    def held(self) -> bool:
        return time.monotonic() < self._until

    def renew(self) -> None:
        now = time.monotonic()
        state = self._gateway.get(*_WHERE)
        if state.version != self._seen:
            self._seen, self._seen_at = state.version, time.monotonic()
        ours = state.value.startswith(self._holder)
        if ours or not state.value or now - self._seen_at > self._lease_s:
            renewal = self._holder + secrets.token_hex(8).encode()
            if self._gateway.swap(*_WHERE, renewal, state.version):
                self.term += not ours
                self._until = now + self._lease_s

    def release(self) -> None:
        self._until = 0
        state = self._gateway.get(*_WHERE)
        if state.value.startswith(self._holder):
            self._gateway.swap(*_WHERE, b"", state.version)
