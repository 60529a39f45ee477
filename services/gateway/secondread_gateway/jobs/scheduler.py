"""Takes jobs from the queue, holds their leases while they run, and commits them."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from secondread.errors import Code, SecondreadError
from secondread.messages import from_error
from secondread.serving.logs import as_error, log
from secondread.serving.service import LANES, Site
from secondread.store.base import missing
from secondread.v1.jobs_pb2 import Job, JobSpec, Progress
from secondread.v1.records_pb2 import JobRecord
from secondread_gateway import metrics
from secondread_gateway.jobs import indexes
from secondread_gateway.jobs.ledger import Ledger, artefact_key, lease_left_s
from secondread_gateway.pipeline.calls import PASSING
from secondread_gateway.pipeline.run import Run

_SCAN_S = 1.0
_BEAT_S = 0.25
_RESTARTS = 2


class Scheduler:
    """`perform` does a job's work. An embedded gateway takes only the jobs sent to it."""

    def __init__(self, site: Site, ledger: Ledger, perform: Callable[[Run, JobSpec], Job]) -> None:
        self._site, self._ledger, self._perform = site, ledger, perform
        policy = site.policy
        self._slots = dict(zip(LANES, (policy.analysis_slots, policy.research_slots), strict=True))
        self._pools = {lane: ThreadPoolExecutor(policy.parallel_calls, lane) for lane in LANES}
        self._running: dict[str, tuple[Run, threading.Thread]] = {}
        self._submitted: set[str] = set()
        self._leased_until: dict[str, float] = {}
        self._wake, self._stopping = threading.Event(), threading.Event()
        self._scanner = threading.Thread(target=self._keep_scanning, daemon=True)
        self._listed: dict[str, str] = {}
        self._added: dict[str, str] = {}
        """The lane of each unfinished job: from the latest scan, and sent here since it began."""
        self._ended = threading.Condition()
        self.endings = 0
        self.lost: dict[str, SecondreadError] = {}
        """Embedded jobs whose end could not be recorded, as on a full disk."""

    def start(self) -> None:
        if self._ledger.owner:  # Now, so that the first answer is already right.
            with suppress(SecondreadError):
                self.scan()
        self._scanner.start()

    def stop(self) -> None:
        """Give up running jobs. Their finished stages are in the store for whoever goes on."""
        self._stopping.set()
        self._wake.set()
        self._scanner.join()
        running = list(self._running.values())
        for run, _ in running:
            run.stop()
        for _, thread in running:
            thread.join()
        for pool in self._pools.values():
            pool.shutdown(cancel_futures=True)
        if self._ledger.owner:
            self._ledger.owner.release()

    def submitted(self, job: Job) -> None:
        if self._site.policy.embedded:
            self._submitted.add(job.id)
        lane = self._added[job.id] = indexes.lane_of(job)
        if self._has_room(lane):
            self._wake.set()

    def depth(self, lane: str) -> int:
        """Jobs queued or running. Those sent to other gateways count from the next scan."""
        return list((self._added.copy() | self._listed).values()).count(lane)

    @property
    def stopping(self) -> bool:
        return self._stopping.is_set()

    def wait_for_an_ending(self, seen: int, timeout_s: float) -> int:
        """Wait until a job ends here, unless one has since `endings` was `seen`."""
        with self._ended:
            self._ended.wait_for(lambda: self.endings != seen, timeout_s)
            return self.endings

    def interrupt(self, job_id: str) -> None:
        if running := self._running.get(job_id):
            running[0].stop()

    def scan(self) -> None:
        """One listing of the queue, and a read of each job that might be free to take."""
        added = list(self._added)
        queue = list(indexes.waiting(self._ledger.store))
        if self._site.policy.embedded:
            queue = [marker for marker in queue if self._is_own(marker.job_id)]
        now = time.time()
        self._listed = {marker.job_id: marker.lane for marker in queue}
        for job_id in added:
            del self._added[job_id]
        for lane in LANES:
            oldest = min((marker.created for marker in queue if marker.lane == lane), default=now)
            metrics.QUEUE_DEPTH.labels(lane).set(self.depth(lane))
            metrics.OLDEST_JOB_AGE.labels(lane).set(now - oldest)
        self._leased_until = {job: end for job, end in self._leased_until.items() if end > now}
        for marker in queue:
            taken = marker.job_id in self._running or marker.job_id in self._leased_until
            if not taken and self._has_room(marker.lane) and not self._stopping.is_set():
                try:
                    self._try_to_take(marker)
                except Exception as raised:  # One damaged record must not stop the queue.
                    error = as_error(raised, job=marker.job_id)
                    if error.code in PASSING:
                        raise
                    log("job not taken", logging.ERROR, job=marker.job_id, code=error.code.value)
                    self._lose(marker.job_id, error)
                    self._leased_until[marker.job_id] = now + self._ledger.lease_s

    def _is_own(self, job_id: str) -> bool:
        """Whether an embedded gateway is to run a job. One whose process has gone is ended."""
        if job_id not in self._submitted and self._ledger.owner:
            record = self._ledger.find(job_id) or JobRecord()
            if record.owner == self._ledger.owner.id:  # It may be a shadow model's.
                self._submitted.add(job_id)
            elif record.HasField("job") and self._ledger.owner.is_abandoned(record):
                with suppress(SecondreadError):  # One damaged case must not stop the queue.
                    self._ledger.abandon(job_id)
        return job_id in self._submitted

    def _has_room(self, lane: str) -> bool:
        return sum(run.lane == lane for run, _ in list(self._running.values())) < self._slots[lane]

    def _lose(self, job_id: str, error: SecondreadError) -> None:
        if self._site.policy.embedded:
            self.lost[job_id] = error

    def _keep_scanning(self) -> None:
        while not self._stopping.is_set():
            self._wake.clear()
            try:
                self.scan()
            except Exception as error:
                log("scan failed", logging.WARNING, code=as_error(error).code.value)
            self._wake.wait(_SCAN_S)

    def _try_to_take(self, marker: indexes.Waiting) -> None:
        record, taken = self._ledger.claim(marker.job_id)
        if taken:
            lane = marker.lane
            run = Run(record, lane, self._site, self._pools[lane])
            thread = threading.Thread(target=self._hold, args=(run, record), daemon=True)
            self._running[run.id] = run, thread
            thread.start()
        elif record.deleted or not record.HasField("job"):
            self._ledger.store.delete(marker.key)
        else:
            self._ledger.settle(record)
            self._leased_until[marker.job_id] = time.time() + lease_left_s(record)

    def _hold(self, run: Run, record: JobRecord) -> None:
        log("job started", job=run.id, epoch=record.epoch)
        over = threading.Event()
        threading.Thread(target=self._keep_lease, args=(run, over), daemon=True).start()
        try:
            self._conclude(run, self._work(run))
        except Exception as raised:  # The lease runs out, and the job is taken again.
            error = as_error(raised, job=run.id)
            log("job interrupted", logging.WARNING, job=run.id, code=error.code.value)
            self._lose(run.id, error)
        finally:
            over.set()
            del self._running[run.id]
            self._wake.set()
            with self._ended:
                self.endings += 1
                self._ended.notify_all()

    def _work(self, run: Run, restarts: int = _RESTARTS) -> Job | None:
        """The outcome, or None if the run was stopped."""
        try:
            spec = self._ledger.spec(run.id)
            if spec is None:
                raise missing()
            return self._perform(run, spec)
        except Exception as raised:
            error = as_error(raised, job=run.id)
            if run.stopped.is_set() or error.code == Code.CANCELLED:
                return None
            if error.code == Code.NOT_FOUND and restarts:  # The cache was pruned meanwhile.
                run.notes.clear()
                return self._work(run, restarts - 1)
            if error.code in PASSING and not self._site.policy.embedded:
                raise error from None
            return Job(error=from_error(error))

    def _conclude(self, run: Run, outcome: Job | None) -> None:
        ledger = self._ledger
        if outcome is None:
            ledger.release(run.id, run.epoch)
        else:
            outcome.artefacts.extend(run.artefacts())
            outcome.notes.extend(dict.fromkeys(run.notes))
            ledger.commit(run.id, run.epoch, outcome)
        record = ledger.find(run.id) or JobRecord()
        if record.epoch == run.epoch and outcome is not None:
            ledger.settle(record)
            log("job finished", job=run.id, code=outcome.error.code or "OK")
        else:
            ledger.store.delete_all(artefact_key(run.id, run.epoch))
            log("job given up", job=run.id)

    def _keep_lease(self, run: Run, over: threading.Event) -> None:
        renewed, told = time.monotonic(), Progress()
        while not over.wait(_BEAT_S):
            progress, age_s = run.progress, time.monotonic() - renewed
            if age_s > self._ledger.lease_s / 4 or (progress != told and age_s > 2 * _BEAT_S):
                try:
                    if not self._ledger.renew(run.id, run.epoch, progress):
                        run.stop()
                        return
                    renewed, told = time.monotonic(), progress
                except SecondreadError:
                    log("lease not renewed", logging.WARNING, job=run.id)
