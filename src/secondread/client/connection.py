"""The gateway's methods as plain calls: slides in, jobs followed, artefacts out."""

import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import grpc

from secondread import rpc
from secondread.errors import Code, SecondreadError
from secondread.slides import slide_files
from secondread.store import FolderStore
from secondread.store.base import CHUNK_BYTES
from secondread.store.records import job_key
from secondread.store.sources import content_hash, link_files
from secondread.v1 import gateway_pb2 as pb
from secondread.v1 import jobs_pb2
from secondread.v1.gateway_pb2_grpc import GatewayServiceStub
from secondread.v1.jobs_pb2 import Job, JobSpec

Answer = TypeVar("Answer")

_PATIENCE_S = 120
_DEADLINE_S = 1800
_UNFINISHED = (jobs_pb2.QUEUED, jobs_pb2.RUNNING)


class Connection:
    """`local` is the store of an embedded gateway, into which slides are linked and not sent."""

    def __init__(self, channel: grpc.Channel, local: FolderStore | None = None) -> None:
        self.stub, self.local = GatewayServiceStub(channel), local
        self._reached = False
        self._following: set[str] = set()

    def call(self, method: Callable[..., Answer], request: Any) -> Answer:
        return self.patiently(lambda: method(request, timeout=_DEADLINE_S))

    def patiently(self, attempt: Callable[[], Answer]) -> Answer:
        """Outlast a restart or a full queue, once the server is known to be there."""
        failing_since = None
        while True:
            started = time.monotonic()
            try:
                answer = attempt()
            except grpc.RpcError as failure:
                error = rpc.from_status(failure)
                self._reached |= rpc.was_answered(failure)
                if failing_since is None or time.monotonic() - started > _PATIENCE_S:
                    failing_since = time.monotonic()
                passing = error.code in (Code.UNAVAILABLE, Code.BUSY) and not self.local
                if not (passing and self._reached) or started > failing_since + _PATIENCE_S:
                    raise error from None
                time.sleep(1)
            else:
                self._reached = True
                return answer

    def register(self, path: Path) -> str:
        """Make a slide known to the gateway, and give its hash."""
        return self.register_files(slide_files(path))

    def register_files(self, files: Sequence[Path]) -> str:
        if self.local:
            return link_files(self.local, files)
        sha256, sizes = content_hash(files), [file.stat().st_size for file in files]
        request = pb.GetUploadRequest(sha256=sha256)

        def resume() -> pb.Upload:
            upload = self.stub.GetUpload(request, timeout=_DEADLINE_S)
            self._reached = True
            if upload.complete:
                return upload
            offset = upload.received_bytes
            first = pb.UploadSlideRequest(sha256=sha256, file_sizes=sizes, offset=offset)
            return self.stub.UploadSlide(_upload(first, files))

        if not any(self.patiently(resume).complete for _ in range(3)):
            raise SecondreadError("The file changed while it was being sent. Try again.")
        return sha256

    @contextmanager
    def job(self, spec: JobSpec, tell: Callable[[Job], None]) -> Iterator[Job]:
        """Run a job to its end, or cancel it if this is interrupted.

        `tell` hears of it once it is submitted, and whenever it changes. An embedded store then
        gives up its copy of the artefacts, unless they belong to a case.
        """
        request = pb.SubmitJobRequest(request_id=str(uuid.uuid4()), spec=spec)
        job = self.call(self.stub.SubmitJob, request)
        self._following.add(job.id)

        def watch() -> Job:
            latest = job
            for latest in self.stub.WatchJob(pb.WatchJobRequest(id=job.id)):
                tell(latest)
            return latest

        try:
            tell(job)
            while job.state in _UNFINISHED:
                job = self.patiently(watch)
        except BaseException:
            self.cancel([job.id])
            raise
        finally:
            self._following.discard(job.id)
        if job.state == jobs_pb2.CANCELLED:
            raise SecondreadError("The job was cancelled.", Code.CANCELLED)
        try:
            yield job
        finally:
            if self.local and not spec.accession:
                self.local.delete_all(job_key(job.id, "artefacts/"))

    def cancel(self, job_ids: Iterable[str] | None = None) -> None:
        """Stop those of these jobs that are still being followed; by default, all of them."""
        following = self._following.copy()
        for job_id in following if job_ids is None else following.intersection(job_ids):
            with suppress(grpc.RpcError, ValueError):  # ValueError: the channel is closed.
                self.stub.CancelJob(pb.CancelJobRequest(id=job_id), timeout=5)

    def artefact(self, job: Job, name: str) -> Iterator[bytes]:
        chunks = self.stub.FetchArtefact(pb.FetchArtefactRequest(id=job.id, name=name))
        return (chunk.data for chunk in chunks)


def _upload(first: pb.UploadSlideRequest, files: Sequence[Path]) -> Iterator[pb.UploadSlideRequest]:
    yield first
    skip = first.offset
    for path, size in zip(files, first.file_sizes, strict=True):
        with path.open("rb") as file:
            file.seek(min(skip, size))
            skip = max(skip - size, 0)
            while data := file.read(CHUNK_BYTES):
                yield pb.UploadSlideRequest(data=data)
