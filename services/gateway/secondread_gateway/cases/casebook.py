"""A case's life as compare-and-swap changes to its one record. Every step can be done twice.

A result is added in the same write as the change that makes it due, so there is exactly one. The
feed and the worklist are then brought up to date from the record, by whoever gets there.
"""

import secrets
import time
from collections.abc import Callable, Sequence

from secondread.errors import Code, SecondreadError
from secondread.store import Store
from secondread.store.records import decode, encode, job_key, load, update
from secondread.v1 import cases_pb2 as pb
from secondread.v1.common_pb2 import SlideInput
from secondread.v1.records_pb2 import CaseRecord, CaseRow, JobRecord
from secondread_gateway.cases import rows, settings, slides
from secondread_gateway.cases.assessment import assess
from secondread_gateway.cases.worklist import Worklist, shard_of
from secondread_gateway.jobs.numbered_log import NumberedLog
from secondread_gateway.shared_reads import SharedReads

Edit = Callable[[CaseRecord, pb.CaseSettings], None]

_UNPUBLISHED = "unpublished/"
_PUBLISH_AFTER_S = 2
_WRITER_GONE_AFTER_S = 600


def case_key(case_id: str) -> str:
    return f"cases/{shard_of(case_id)}/{case_id}/record"


def no_such_case() -> SecondreadError:
    return SecondreadError("There is no such case, or it has been deleted.", Code.NOT_FOUND)


def start(record: CaseRecord, case_id: str, accession: str, blind: bool) -> None:
    """Make an empty record a case."""
    if not record.HasField("case"):
        record.case.CopyFrom(pb.Case(id=case_id, accession=accession, blind=blind))
        record.case.create_time.GetCurrentTime()


class Casebook:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.worklist = Worklist(store, self._rows_in)
        self._feed = NumberedLog(store, "results/")
        self._settings = SharedReads[pb.CaseSettings]()

    def find(self, case_id: str) -> CaseRecord | None:
        record = load(self.store, case_key(case_id), CaseRecord)
        return record if record and record.HasField("case") else None

    def get(self, case_id: str) -> CaseRecord:
        if (record := self.find(case_id)) is None:
            raise no_such_case()
        return record

    def current(self, case_id: str) -> CaseRecord:
        """The case, once any result that its wait makes due has been issued."""
        record = self.get(case_id)
        if 0 < record.case.due_time.ToMicroseconds() <= time.time() * 1e6:
            self.refresh(case_id)
            return self.get(case_id)
        return record

    def change(self, case_id: str, edit: Edit) -> CaseRecord:
        """For a change that nobody may send again: a marker has it published in any event."""
        marker = f"{_UNPUBLISHED}{case_id}-{secrets.token_hex(8)}"
        self.store.put(marker, b"")
        try:
            record = self.write(case_id, edit)
        except SecondreadError as error:
            if error.exit_status == 2:  # It was refused, so nothing was written.
                self.store.delete(marker)
            raise
        record = self.publish(case_id, record)
        self.store.delete(marker)
        return record

    def refresh(self, case_id: str) -> CaseRecord:
        """Apply the time and the settings as they are now, and publish whatever is not yet."""
        return self.publish(case_id, self.write(case_id, lambda record, rules: None))

    def write(self, case_id: str, edit: Edit, issue: bool = True) -> CaseRecord:
        """Change the record alone. The caller sees to it that `publish` follows."""
        rules = self._settings.get((), lambda: settings.current(self.store))

        def change(record: CaseRecord) -> bool:
            before = encode(record)
            edit(record, rules)
            if record.case.slides or record.case.orders:
                assess(record, rules, time.time(), issue)
            else:
                record.Clear()
            if (changed := encode(record) != before) and record.HasField("case"):
                record.case.update_time.GetCurrentTime()
            return changed

        return update(self.store, case_key(case_id), CaseRecord, change)

    def publish(self, case_id: str, record: CaseRecord) -> CaseRecord:
        """The row goes last: while it shows an old due time, the case is looked at again."""
        for result in [result for result in record.case.results if not result.cursor]:
            number = self._feed.append(f"{case_id} {result.id}")
            record = self._number(case_id, result.id, number)
        if not record.HasField("case"):
            self.store.forget_versions(case_key(case_id))
        self.worklist.put(case_id, lambda: self._row(self.find(case_id)))
        return record

    def take_job(self, job: JobRecord, inputs: Sequence[SlideInput]) -> tuple[CaseRecord, bool]:
        """Add an analysis's slides to its case and, if it has ended, give them their results.

        Gives the case, and whether the job has been deleted meanwhile.
        """

        def edit(record: CaseRecord, rules: pb.CaseSettings) -> None:
            start(record, job.case_key, job.job.accession, rules.blind)
            if slides.add(record, job, inputs):
                record.activity_time.GetCurrentTime()
            slides.finish_job(record, job.job)

        record, latest = self.write(job.case_key, edit), self._latest(job)
        if latest.job.HasField("finish_time") and not job.job.HasField("finish_time"):
            return self.take_job(latest, inputs)  # It may have ended before its slides were here.
        return self._publish_unless_deleted(job, latest.deleted, record), latest.deleted

    def take_shadow_job(self, job: JobRecord) -> None:
        def edit(record: CaseRecord, rules: pb.CaseSettings) -> None:
            if not job.job.result.slides or job.job.id in {s.job for s in record.shadow_slides}:
                return
            for slide in (slide for slide in record.case.slides if slide.job == job.shadow_of):
                record.shadow_slides.append(slide)
                shadow = record.shadow_slides[-1]
                shadow.job, shadow.model = job.job.id, job.job.model
                slides.finish(shadow, job.job)

        record = self.write(job.case_key, edit)
        self._publish_unless_deleted(job, self._latest(job).deleted, record)

    def drop_job(self, case_id: str, job_id: str, whole_case: bool = False) -> CaseRecord:
        """Take a deleted job's slides out of its case. A case with nothing left goes too."""

        def edit(record: CaseRecord, rules: pb.CaseSettings) -> None:
            if whole_case and any(slide.job == job_id for slide in record.case.slides):
                record.Clear()
            elif record.HasField("case"):
                slides.remove(record, job_id)

        if not self.store.exists(case_key(case_id)) or self._sound(case_key(case_id)) is None:
            return CaseRecord()
        record = self.publish(case_id, self.write(case_id, edit))
        self.store.forget_versions(case_key(case_id))
        return record

    def erase(self, case_id: str) -> None:
        """Empty the record, even a damaged one. It stays, so that a late swap fails."""
        if self.store.exists(case_key(case_id)):
            self.store.put(case_key(case_id), encode(CaseRecord()))
            self.publish(case_id, CaseRecord())

    def results_since(self, cursor: int, count: int) -> list[tuple[pb.Case, int] | None]:
        """The next results, each as its case and its place there. None is a duplicate or gone."""

        def result_at(number: int) -> tuple[pb.Case, int] | None:
            entry = self._feed.read(number, "[0-9a-f]{32} [0-9a-f]{20}")
            case_id, _, result_id = entry.partition(" ")
            record = self._sound(case_key(case_id)) if entry else None
            if record is None:  # One damaged case holds up no other.
                return None
            if not all(result.cursor for result in record.case.results):
                record = self._number(case_id, result_id, number)
            cursors = [result.cursor for result in record.case.results]
            return (record.case, cursors.index(str(number))) if str(number) in cursors else None

        return list(self.store.each(result_at, self._feed.numbers_after(cursor, count)))

    def catch_up(self) -> None:
        """Issue the results whose wait has run out, and publish for writers that died."""
        now = time.time()
        waited = [one.case.id for one in self.worklist.all() if one.due and one.due <= now]
        markers = [e for e in self.store.list(_UNPUBLISHED) if now - e.modified > _PUBLISH_AFTER_S]
        left = [marker.key.removeprefix(_UNPUBLISHED)[:32] for marker in markers]
        for case_id in dict.fromkeys([*waited, *left]):
            if self._sound(case_key(case_id)) is not None:
                self.refresh(case_id)
        for marker in markers:
            if now - marker.modified > _WRITER_GONE_AFTER_S:
                self.store.delete(marker.key)

    def _latest(self, job: JobRecord) -> JobRecord:
        return load(self.store, job_key(job.job.id), JobRecord) or job

    def _publish_unless_deleted(
        self, job: JobRecord, deleted: bool, record: CaseRecord
    ) -> CaseRecord:
        """A deletion marks the job and then sweeps, so either it or this check sees the slides."""
        if deleted:
            return self.drop_job(job.case_key, job.job.id)
        return self.publish(job.case_key, record)

    def _number(self, case_id: str, result_id: str, number: int) -> CaseRecord:
        """Two gateways may both enter a result. The entry whose number it holds counts."""

        def change(record: CaseRecord) -> bool:
            for result in record.case.results:
                if result.id == result_id and not result.cursor:
                    result.cursor = str(number)
                    return True
            return False

        return update(self.store, case_key(case_id), CaseRecord, change)

    def _sound(self, key: str) -> CaseRecord | None:
        found = self.store.read(key)
        return decode(found[0], CaseRecord) if found else CaseRecord()

    def _row(self, record: CaseRecord | None) -> CaseRow | None:
        if record is None or not record.HasField("case"):
            return None
        rules = settings.current(self.store) if record.shadow_slides else pb.CaseSettings()
        return rows.row_of(record, rules)

    def _rows_in(self, shard: str) -> dict[str, CaseRow]:
        found = (self._row(self._sound(entry.key)) for entry in self.store.list(f"cases/{shard}/"))
        return {row.case.id: row for row in found if row}
