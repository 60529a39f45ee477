"""Finished jobs put straight into a bucket, far faster than they could be run."""

import io
import tarfile

from minio import Minio

from secondread.store.records import job_key
from secondread.v1 import jobs_pb2, result_pb2
from secondread.v1.records_pb2 import JobRecord
from secondread_gateway.jobs import indexes


def add_history(stack, bucket, numbers):
    """A job for each number, from 1, whose accession is "case NUMBER"."""
    hashes, archive = indexes.KeyedHashes(stack.store(bucket)), io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for number in numbers:
            job = jobs_pb2.Job(
                id=hashes.job(f"old order {number}"),
                kind="analysis",
                state=jobs_pb2.SUCCEEDED,
                accession=f"case {number}",
                result=result_pb2.CaseResult(status=result_pb2.NEEDS_REVIEW, label="benign"),
            )
            job.create_time.FromSeconds(1_700_000_000 + number)
            job.finish_time.CopyFrom(job.create_time)
            record = JobRecord(job=job, completion=number, case_key=hashes.case(job.accession))
            for key, data in {
                job_key(job.id): record.SerializeToString(),
                indexes.BY_TIME + indexes.newest_first(job): b"",
                indexes.by_case(record.case_key) + indexes.newest_first(job): b"",
                f"completions/{number:016d}": job.id.encode(),
            }.items():
                member = tarfile.TarInfo(key)
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))
    keys = {"access_key": stack.s3_access_key, "secret_key": stack.s3_secret_key}
    client = Minio(stack["minio"].address, secure=False, **keys)
    size, unpack = archive.tell(), {"X-Amz-Meta-Snowball-Auto-Extract": "true"}
    archive.seek(0)
    client.put_object(bucket, "history.tar", archive, size, metadata=unpack, part_size=1 << 30)
