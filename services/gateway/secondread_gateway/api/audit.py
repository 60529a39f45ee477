"""A record of each access, written before the answer is given and kept after a case is deleted."""

import secrets
from collections.abc import Iterable

from secondread.serving.service import Call
from secondread.store import Store
from secondread.v1.gateway_pb2 import AuditRecord, ListAuditRecordsRequest, ListAuditRecordsResponse
from secondread_gateway.api.paging import page
from secondread_gateway.jobs.indexes import KeyedHashes


class Audit:
    def __init__(self, store: Store, hashes: KeyedHashes) -> None:
        self._store, self._hashes = store, hashes

    def note(self, call: Call, ids: Iterable[str], accession: str = "") -> None:
        record = AuditRecord(caller=call.caller, person=call.person, method=call.method, ids=ids)
        record.time.GetCurrentTime()
        name = f"{record.time.ToMicroseconds():016d}-{secrets.token_hex(16)}"
        self._store.put(self._folder(accession) + name, record.SerializeToString())

    def list(self, request: ListAuditRecordsRequest, call: Call) -> ListAuditRecordsResponse:
        folder = self._folder(request.accession)
        keys, token = page(self._store, folder, request.page_size, request.page_token)
        records = map(AuditRecord.FromString, self._store.each(self._store.get, keys))
        return ListAuditRecordsResponse(records=records, next_page_token=token)

    def _folder(self, accession: str) -> str:
        return f"audit/{self._hashes.case(accession)}/"
