"""One attempt at one job: its workers, its share of the threads, its progress and its artefacts."""

import io
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import islice
from typing import TextIO, TypeVar

from secondread.serving.service import Site
from secondread.v1.classifier_pb2_grpc import ClassifierServiceStub
from secondread.v1.featurizer_pb2_grpc import FeaturizerServiceStub
from secondread.v1.jobs_pb2 import Artefact, Progress
from secondread.v1.records_pb2 import JobRecord
from secondread.v1.segmenter_pb2_grpc import SegmenterServiceStub
from secondread.v1.texton_pb2_grpc import TextonServiceStub
from secondread_gateway.jobs.ledger import artefact_key
from secondread_gateway.pipeline.calls import PASSING, Calls

__all__ = ["PASSING", "Run"]

Item = TypeVar("Item")
Done = TypeVar("Done")


class Run:
    def __init__(self, record: JobRecord, lane: str, site: Site, pool: ThreadPoolExecutor) -> None:
        self.id, self.model, self.epoch = record.job.id, record.job.model, record.epoch
        self.accession, self.lane = record.job.accession, lane
        self.workspace, self.width = site.workspace, site.policy.parallel_calls
        calls = Calls(site.channels, self.id, lane)
        self.stop, self.stopped = calls.stop, calls.stopped
        self.segmenter = SegmenterServiceStub(calls.channel("segmenter"))
        self.featurizer = FeaturizerServiceStub(calls.channel("featurizer"))
        self.texton = TextonServiceStub(calls.channel("texton"))
        self.classifier = ClassifierServiceStub(calls.channel("classifier"))
        self.progress = Progress()
        self.phase = ""
        """Goes before each step's name, as in "fold 2 of 5: "."""
        self.notes: list[str] = []
        self._pool = pool

    def map(self, step: str, work: Callable[[Item], Done], items: Sequence[Item]) -> list[Done]:
        """`work` on each item, side by side, with the results in order. `work` must not call this.

        Only `width` items wait at a time, so the jobs of a lane take turns on its threads.
        """
        results: dict[int, Done] = {}
        pending: dict[Future[Done], int] = {}
        queue = enumerate(items)
        try:
            while len(results) < len(items):
                self.progress = Progress(
                    step=self.phase + step, done=len(results), total=len(items)
                )
                for index, item in islice(queue, self.width - len(pending)):
                    pending[self._pool.submit(work, item)] = index
                for future in wait(pending, return_when=FIRST_COMPLETED).done:
                    results[pending.pop(future)] = future.result()
        finally:
            wait([future for future in pending if not future.cancel()])
        return [results[index] for index in range(len(items))]

    def step(self, step: str, work: Callable[[], Done]) -> Done:
        """One piece of work, shown as a step of its own."""
        self.progress = Progress(step=self.phase + step, total=1)
        return work()

    def output(self, name: str) -> str:
        """The key for an artefact, for a worker to write to."""
        return artefact_key(self.id, self.epoch, name)

    def write(self, name: str, data: bytes) -> None:
        self.workspace.store.put(self.output(name), data)

    @contextmanager
    def writing_text(self, name: str) -> Iterator[TextIO]:
        with self.workspace.store.writing(self.output(name)) as file:
            text = io.TextIOWrapper(file, "utf-8", newline="")
            try:
                yield text
            finally:
                text.detach()

    def artefacts(self) -> list[Artefact]:
        folder = self.output("")
        entries = sorted(self.workspace.store.list(folder), key=lambda entry: entry.key)
        return [Artefact(name=e.key.removeprefix(folder), size_bytes=e.size) for e in entries]
