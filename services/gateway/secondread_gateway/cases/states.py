"""Small values that integrations keep in the store, and which go when their case is deleted."""

import secrets
from collections.abc import Callable, Iterable

from secondread.store import Store
from secondread.store.records import decode, load, update
from secondread.v1.cases_pb2 import State
from secondread.v1.records_pb2 import StateRecord
from secondread_gateway.jobs.indexes import KeyedHashes


class States:
    def __init__(self, store: Store, hashes: KeyedHashes) -> None:
        self._store, self._hashes = store, hashes

    def get(self, space: str, key: str) -> State:
        record = load(self._store, self._key(space, key), StateRecord)
        return record.state if record else State(space=space, key=key)

    def change(self, space: str, key: str, edit: Callable[[State], Iterable[str]]) -> State:
        """`edit` sets the value, and gives the accessions that it is to be deleted with."""
        version, stored = secrets.token_hex(8), self._key(space, key)

        def change(record: StateRecord) -> bool:
            state = record.state
            if state.version == version:  # This very write, whose answer was lost.
                return False
            cases = {self._hashes.case(accession) for accession in edit(state) if accession}
            for case_id in cases - set(record.cases):  # First, so that a deletion finds it.
                self._store.put(_tie(case_id, stored), b"")
            record.cases[:] = sorted(cases)
            state.space, state.key, state.version = space, key, version
            state.update_time.GetCurrentTime()
            return True

        return update(self._store, stored, StateRecord, change).state

    def page(self, space: str, size: int, token: str) -> tuple[list[State], str]:
        folder = f"state/{space}/"
        keys = [
            entry.key for entry in self._store.first(folder, size + 1, token and folder + token)
        ]
        records = self._store.each(self._sound, keys[:size])
        last = keys[size - 1].removeprefix(folder) if len(keys) > size else ""
        return [record.state for record in records if record], last

    def delete(self, space: str, key: str) -> None:
        stored = self._key(space, key)
        self._delete(stored, self._sound(stored))

    def delete_with_case(self, case_id: str) -> None:
        for tie in list(self._store.list(_tie(case_id, ""))):
            stored = tie.key.removeprefix(_tie(case_id, "")).replace(".", "/")
            record = self._sound(stored)
            if record is None or case_id in record.cases:
                self._delete(stored, record)
                self._store.delete(stored)  # Again, for a swap that came before its ties went.
            self._store.delete(tie.key)

    def take_back_if_orphaned(self, space: str, key: str) -> bool:
        """After a change. Some stores let a swap bring back what went with its case meanwhile."""
        stored = self._key(space, key)
        record = self._sound(stored) or StateRecord()
        orphaned = not all(self._store.exists(_tie(case_id, stored)) for case_id in record.cases)
        if orphaned:
            self._delete(stored, record)
        return orphaned

    def _delete(self, stored: str, record: StateRecord | None) -> None:
        self._store.delete(stored)
        for case_id in record.cases if record else ():
            self._store.delete(_tie(case_id, stored))

    def _sound(self, stored: str) -> StateRecord | None:
        found = self._store.read(stored)
        return decode(found[0], StateRecord) if found else None

    def _key(self, space: str, key: str) -> str:
        return f"state/{space}/{self._hashes.state(key)}"


def _tie(case_id: str, stored: str) -> str:
    return f"index/states/{case_id}/{stored.replace('/', '.')}"
