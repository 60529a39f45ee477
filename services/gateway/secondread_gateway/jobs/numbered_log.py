"""A log that is numbered without gaps, so that a cursor misses nothing.

An entry is created only if its number is free. Two gateways may both enter one thing; the entry
that counts is the one whose number that thing's own record holds.
"""

import re

from secondread.store import Store


class NumberedLog:
    def __init__(self, store: Store, folder: str) -> None:
        self._store, self._folder = store, folder
        self._taken = 0

    def append(self, text: str) -> int:
        number = self._taken + 1
        while not self._store.create(self._key(number), text.encode()):
            number = self._last_taken(number) + 1
        self._taken = max(self._taken, number)
        return number

    def numbers_after(self, cursor: int, count: int) -> range:
        # No number is taken before those below it, so one that a listing passed over is there.
        keys = [entry.key for entry in self._store.first(self._folder, count, self._key(cursor))]
        last = min(int(keys[-1].removeprefix(self._folder)), cursor + count) if keys else cursor
        return range(cursor + 1, last + 1)

    def read(self, number: int, pattern: str) -> str:
        """The entry, or nothing if it is damaged so that it no longer fits the pattern."""
        text = self._store.get(self._key(number)).decode(errors="replace")
        return text if re.fullmatch(pattern, text) else ""

    def _last_taken(self, taken: int) -> int:
        """Gallop, then bisect: a new gateway finds the end in a few dozen requests."""
        step = 1
        while self._store.exists(self._key(taken + step)):
            taken, step = taken + step, step * 2
        while step := step // 2:
            if self._store.exists(self._key(taken + step)):
                taken += step
        return taken

    def _key(self, number: int) -> str:
        return f"{self._folder}{number:016d}"
