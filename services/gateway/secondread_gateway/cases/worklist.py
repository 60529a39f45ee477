"""A row for every case, spread over a fixed number of objects.

So reading them all takes the same few requests however many cases there are: one listing, and a
read of each object that has changed since this process last saw it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import attrgetter, itemgetter

from secondread import triage
from secondread.store import Store
from secondread.store.records import decode, encode
from secondread.v1 import cases_pb2 as pb
from secondread.v1.records_pb2 import CaseRow, WorklistShard
from secondread_gateway.cases import rows
from secondread_gateway.cases.facts import Facts, facts_of
from secondread_gateway.shared_reads import SharedReads

_FOLDER = "index/worklist/"
_SHARDS = [f"{number:02d}" for number in range(64)]
_END_OF_TIME_US = 10**16 - 1


@dataclass(frozen=True)
class Listed:
    """A row, which is shared and must not be changed, with what each request would work out."""

    row: CaseRow
    case: pb.Case
    accession: str
    """In lower case."""
    month: str
    blind: bool
    """It is blind and not signed out, so it may be hidden from someone."""
    due: float | None
    place: str
    """Sorts the worklist."""
    hidden_place: str

    @cached_property
    def facts(self) -> Facts:
        return facts_of(self.row)


Placed = tuple[str, Listed, bool]
"""A case's place for one person, the case, and whether it is hidden from them."""


def shard_of(case_id: str) -> str:
    return _SHARDS[int(case_id[:2], 16) % len(_SHARDS)]


class Worklist:
    """`rebuild` gives a shard's rows from the cases' own records."""

    def __init__(self, store: Store, rebuild: Callable[[str], Mapping[str, CaseRow]]) -> None:
        self._store, self._rebuild = store, rebuild
        self._held: dict[str, tuple[str, Sequence[Listed]]] = {}
        self._sorted: list[Listed] = []
        self._reads = SharedReads[Sequence[Listed]]()

    def all(self) -> Sequence[Listed]:
        """By their places. While nothing changes, it is the same list."""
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
            listed = sorted(map(_listed, content.rows.values()), key=attrgetter("place"))
            held[shard] = versions.get(shard, ""), listed
        if stale:
            every = (one for _, listed in held.values() for one in listed)
            self._sorted = sorted(every, key=attrgetter("place"))
            self._held.update({shard: held[shard] for shard in stale})
        return self._sorted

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


def matching(cases: Sequence[Listed], request: pb.ListCasesRequest, person: str) -> list[Placed]:
    """The cases that pass the filters, in the order in which that person is to see them."""
    search, month, model = request.search.strip().casefold(), request.month, request.model
    signed_out, reviewed = request.HasField("signed_out"), request.HasField("reviewed")
    discordant, states = (pb.MODEL_WORSE, pb.MODEL_MILDER), set(request.states)
    filters: list[tuple[object, Callable[[Listed], bool]]] = [
        (search, lambda one: search in one.accession),
        (month, lambda one: one.month == month),
        (states, lambda one: one.case.state in states),
        (model, lambda one: any(sha256.startswith(model) for sha256 in one.case.models)),
        (request.scanner, lambda one: request.scanner in one.case.scanners),
        (signed_out, lambda one: one.case.HasField("sign_out") == request.signed_out),
        (request.discordant, lambda one: one.case.concordance in discordant),
        (request.statuses, lambda one: one.case.verdict.status in request.statuses),
        (request.label, lambda one: one.case.verdict.label == request.label),
    ]
    by_verdict, urgencies = bool(request.statuses or request.label), {*map(str, request.urgencies)}
    if urgencies:  # First, since most cases are done.
        cases = [one for one in cases if one.blind or one.place[0] in urgencies]
    for asked, passes in filters:
        cases = list(filter(passes, cases)) if asked else cases
    blind = (one for one in cases if one.blind and person)
    hidden = {id(one) for one in blind if rows.is_hidden(one.case, one.row.answered_by, person)}
    found = [
        (one.hidden_place, one, True) if hidden and id(one) in hidden else (one.place, one, False)
        for one in cases
    ]
    if by_verdict:
        found = [placed for placed in found if not placed[2]]
    if urgencies:
        found = [placed for placed in found if placed[0][0] in urgencies]
    if reviewed:
        found = [p for p in found if request.reviewed == (p[1].case.reviewed and not p[2])]
    return sorted(found, key=itemgetter(0)) if hidden else found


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
        case.blind and not case.HasField("sign_out"),
        case.due_time.ToMicroseconds() / 1e6 if case.HasField("due_time") else None,
        place(case.urgency, *triage.read_verdict(case.verdict, case.classes).urgency),
        place(rows.hidden_urgency(case), *triage.UNASSESSED.urgency) if case.blind else "",
    )
