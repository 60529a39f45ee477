"""A record of each access, written before the answer is given and kept after a case is deleted."""

import secrets
import threading
import time
from collections.abc import Iterable, Mapping

from secondread.serving.service import Call
from secondread.store import Store
from secondread.store.records import decode, encode
from secondread.v1.gateway_pb2 import AuditRecord, ListAuditRecordsRequest, ListAuditRecordsResponse
from secondread.v1.records_pb2 import ListAudit
from secondread_gateway.api.paging import page
from secondread_gateway.jobs.indexes import KeyedHashes

_LISTS = "audit/lists/"
_LISTS_AT_A_TIME = 2000
_REPEAT_S = 60


class Audit:
    def __init__(self, store: Store, hashes: KeyedHashes) -> None:
        self._store, self._hashes = store, hashes
        self._minute = 0
        self._noted: set[tuple[str, ...]] = set()
        self._filing = threading.Lock()

    def note(self, call: Call, ids: Iterable[str], accession: str = "") -> None:
        record = _record(call, ids)
        self._store.put(_folder(self._hashes.case(accession)) + _name(record), encode(record))

    def note_once_a_minute(self, call: Call, job_id: str, accession: str) -> None:
        """For the hundreds of pictures in one view of a slide."""
        if (minute := int(time.time() // _REPEAT_S)) != self._minute:
            self._minute, self._noted = minute, set()
        if (access := (call.caller, call.person, job_id)) not in self._noted:
            self.note(call, [job_id], accession)
            self._noted.add(access)

    def note_list(self, call: Call, ids: Mapping[str, Iterable[str]]) -> None:
        """One write for a page of many cases. `ids` are by accession."""
        if ids:
            by_case = {self._hashes.case(accession): " ".join(ids[accession]) for accession in ids}
            listed = ListAudit(record=_record(call, ()), ids=by_case)
            self._store.put(_LISTS + _name(listed.record), encode(listed))

    def file_lists(self) -> None:
        """File each list under its cases, once for all its repeats within a minute."""
        with self._filing:
            while keys := [entry.key for entry in self._store.first(_LISTS, _LISTS_AT_A_TIME)]:
                filed: dict[tuple[object, ...], tuple[str, bytes]] = {}
                for key, found in zip(keys, self._store.each(self._store.read, keys), strict=True):
                    listed = (decode(found[0], ListAudit) if found else None) or ListAudit()
                    record, minute = listed.record, listed.record.time.seconds // _REPEAT_S
                    for case_id, ids in listed.ids.items():
                        access = (case_id, ids, record.caller, record.person, record.method, minute)
                        if access not in filed:
                            record.ids[:] = ids.split()
                            name = key.removeprefix(_LISTS)
                            filed[access] = _folder(case_id) + name, encode(record)
                self._store.each(lambda write: self._store.put(*write), filed.values())
                self._store.each(self._store.delete, keys)
                if len(keys) < _LISTS_AT_A_TIME:
                    return

    def list(self, request: ListAuditRecordsRequest, call: Call) -> ListAuditRecordsResponse:
        self.file_lists()
        folder = _folder(self._hashes.case(request.accession))
        keys, token = page(self._store, folder, request.page_size, request.page_token)
        damaged = AuditRecord(method="(this record is damaged)")
        stored = self._store.each(self._store.get, keys)
        records = (decode(data, AuditRecord) or damaged for data in stored)
        return ListAuditRecordsResponse(records=records, next_page_token=token)


def _record(call: Call, ids: Iterable[str]) -> AuditRecord:
    record = AuditRecord(caller=call.caller, person=call.person, method=call.method, ids=ids)
    record.time.GetCurrentTime()
    return record


def _name(record: AuditRecord) -> str:
    return f"{record.time.ToMicroseconds():016d}-{secrets.token_hex(16)}"


def _folder(case_id: str) -> str:
    return f"audit/{case_id}/"
