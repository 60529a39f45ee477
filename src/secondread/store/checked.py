"""A view of a store in which a damaged cache entry is absent, and so is computed again."""

import io
import logging
from collections.abc import Iterator
from typing import BinaryIO

from secondread.serving.logs import log
from secondread.store.base import Readable, missing
from secondread.store.checksums import verified, with_checksum
from secondread.store.guarded import GuardedStore
from secondread.store.usage import is_stage_output


class CheckedStore(GuardedStore):
    """Stages' outputs carry a checksum, so each is written and read whole."""

    def put(self, key: str, data: bytes) -> None:
        super().put(key, with_checksum(data) if is_stage_output(key) else data)

    def put_stream(self, key: str, source: Readable, size: int) -> None:
        if is_stage_output(key):
            self.put(key, source.read())
        else:
            super().put_stream(key, source, size)

    def open(self, key: str) -> BinaryIO:
        return io.BytesIO(self.get(key)) if is_stage_output(key) else super().open(key)

    def chunks(self, key: str) -> Iterator[bytes]:
        return iter([self.get(key)]) if is_stage_output(key) else super().chunks(key)

    def read(self, key: str) -> tuple[bytes, str] | None:
        found = super().read(key)
        if found is None or not is_stage_output(key):
            return found
        data = verified(found[0])
        if data is None:
            log("damaged cache entry", logging.WARNING, key=key)
            return None
        return data, found[1]

    def get(self, key: str) -> bytes:
        stored = super().get(key)
        data = verified(stored) if is_stage_output(key) else stored
        if data is not None:
            return data
        # A store may have kept the damaged bytes in memory, and `read` goes past those.
        if found := self.read(key):
            return found[0]
        raise missing()

    def exists(self, key: str) -> bool:
        return self.read(key) is not None if is_stage_output(key) else super().exists(key)
