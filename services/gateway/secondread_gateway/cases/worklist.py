"""A row for every case, spread over a fixed number of objects.

So reading them all takes the same few requests however many cases there are: one listing, and a
read of each object that has changed since this process last saw it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from secondread import triage
from secondread.store import Store
from secondread.store.records import decode, encode
from secondread.v1 import cases_pb2 as pb
from secondread.v1.records_pb2 import CaseRow, WorklistShard
from secondread_gateway.cases import rows
from secondread_gateway.shared_reads import SharedReads

_FOLDER = "index/worklist/"
_SHARDS = [f"{number:02d}" for number in range(64)]
_END_OF_TIME_US = 10**16 - 1


@dataclass(frozen=True, slots=True)
class Listed:
    """A row, which is shared and must not be changed, with what each request would work out."""

    row: CaseRow
    case: pb.Case
    accession: str
    """In lower case."""
    month: str
    blind: bool
    due: float | None
    place: str
    """Sorts the worklist."""
    hidden_place: str


def shard_of(case_id: str) -> str:
    return _SHARDS[int(case_id[:2], 16) % len(_SHARDS)]


class Worklist:
    """`rebuild` gives a shard's rows from the cases' own records."""

    def __init__(self, store: Store, rebuild: Callable[[str], Mapping[str, CaseRow]]) -> None:
        self._store, self._rebuild = store, rebuild
        self._held: dict[str, tuple[str, Sequence[Listed]]] = {}
        self._reads = SharedReads[Sequence[Listed]]()

    def all(self) -> Sequence[Listed]:
        return self._reads.get((), self._all)

    def _all(self) -> Sequence[Listed]:
        listing = self._store.first(_FOLDER, len(_SHARDS))
        versions = {entry.key.removeprefix(_FOLDER): entry.version for entry in listing}
        held = self._held.copy()
        stale = [s for s in _SHARDS if s not in held or held[s][0] != versions.get(s, "")]
        for shard, found in zip(stale, self._store.each(self._read, stale), strict=True):
            content = decode(found[0], WorklistShard) if found else WorklistShard()
            if content is None:
                content = self._change(shard, lambda content: False)
            listed = [_listed(row) for row in content.rows.values()]
            held[shard] = self._held[shard] = versions.get(shard, ""), listed
        return [one for _, listed in held.values() for one in listed]

    def put(self, case_id: str, latest: Callable[[], CaseRow | None]) -> None:
        """Set or remove a row. It is made after the shard is read, so a stale one cannot win."""

        def edit(content: WorklistShard) -> bool:
            if (row := latest()) is None:
                content.rows.pop(case_id, None)
                return True  # Even with no row to remove: one may be on its way.
            changed = content.rows.get(case_id) != row
            content.rows[case_id].CopyFrom(row)
            return changed

        if case_id not in self._change(shard_of(case_id), edit).rows:
            self._store.forget_versions(_FOLDER + shard_of(case_id))

    def _read(self, shard: str) -> tuple[bytes, str] | None:
        return self._store.read(_FOLDER + shard)

    def _change(self, shard: str, edit: Callable[[WorklistShard], bool]) -> WorklistShard:
        """Like `records.update`, but a damaged shard is made again."""
        key = _FOLDER + shard
        while True:
            found = self._read(shard)
            stored = decode(found[0], WorklistShard) if found else WorklistShard()
            content = stored or WorklistShard(rows=self._rebuild(shard))
            if not edit(content) and stored:
                return content
            content.revision += 1
            write = partial(self._store.swap, token=found[1]) if found else self._store.create
            if write(key, encode(content)):
                self._held.pop(shard, None)
                return content


def matching(
    cases: Sequence[Listed], request: pb.ListCasesRequest, person: str
) -> Iterator[tuple[str, Listed, bool]]:
    """Each case that passes the filters, with its place and whether it is hidden."""
    search, month, model = request.search.strip().casefold(), request.month, request.model
    signed_out, reviewed = request.HasField("signed_out"), request.HasField("reviewed")
    discordant = (pb.MODEL_WORSE, pb.MODEL_MILDER)
    filters: list[tuple[object, Callable[[Listed], bool]]] = [
        (search, lambda one: search in one.accession),
        (month, lambda one: one.month == month),
        (request.states, lambda one: one.case.state in request.states),
        (model, lambda one: any(sha256.startswith(model) for sha256 in one.case.models)),
        (request.scanner, lambda one: request.scanner in one.case.scanners),
        (signed_out, lambda one: one.case.HasField("sign_out") == request.signed_out),
        (request.discordant, lambda one: one.case.concordance in discordant),
        (request.statuses, lambda one: one.case.verdict.status in request.statuses),
        (request.label, lambda one: one.case.verdict.label == request.label),
    ]
    for asked, passes in filters:
        cases = list(filter(passes, cases)) if asked else cases
    by_verdict, urgencies = bool(request.statuses or request.label), set(request.urgencies)
    for one in cases:
        hidden = one.blind and rows.is_hidden(one.case, one.row.answered_by, person)
        place = one.hidden_place if hidden else one.place
        if not (
            (hidden and by_verdict)
            or (urgencies and int(place[0]) not in urgencies)
            or (reviewed and request.reviewed != (one.case.reviewed and not hidden))
        ):
            yield place, one, hidden


def _listed(row: CaseRow) -> Listed:
    case = row.case
    created = case.create_time.ToMicroseconds()

    def place(urgency: int, band: int, severity: int) -> str:
        if urgency == pb.URGENCY_DONE:
            return f"{urgency}0000{_END_OF_TIME_US - created:016d}{case.id}"
        return f"{urgency}{not case.urgent:d}{band}{99 + severity:02d}{created:016d}{case.id}"

    return Listed(
        row,
        case,
        case.accession.casefold(),
        case.create_time.ToJsonString()[:7],
        case.blind,
        case.due_time.ToMicroseconds() / 1e6 if case.HasField("due_time") else None,
        place(case.urgency, *triage.read_verdict(case.verdict, case.classes).urgency),
        place(rows.hidden_urgency(case), *triage.UNASSESSED.urgency) if case.blind else "",
    )
