"""What the gateway adds to the metrics of every service."""

from prometheus_client import Counter, Gauge, Histogram

from secondread.serving.metrics import MEGAPIXELS, NUCLEI, SECONDS
from secondread.v1.jobs_pb2 import Job, JobState
from secondread.v1.result_pb2 import Status

QUEUE_DEPTH = Gauge("secondread_queue_depth", "Jobs queued or running, on all gateways.", ["lane"])
OLDEST_JOB_AGE = Gauge(
    "secondread_oldest_job_age_seconds", "Age of the oldest unfinished job.", ["lane"]
)
STORED_BYTES = Gauge("secondread_stored_bytes", "Bytes in the store.", ["kind"])
TURNAROUND = Histogram(
    "secondread_turnaround_seconds", "From submission to the end.", ["kind"], buckets=SECONDS
)
JOBS = Counter("secondread_jobs", "Jobs that this gateway finished.", ["kind", "state"])
RESULTS = Counter("secondread_results", "Slides given a verdict.", ["status"])

for _status in Status.keys()[1:]:
    RESULTS.labels(_status)


def count_finished(job: Job) -> None:
    JOBS.labels(job.kind, JobState.Name(job.state)).inc()
    milliseconds = job.finish_time.ToMilliseconds() - job.create_time.ToMilliseconds()
    TURNAROUND.labels(job.kind).observe(milliseconds / 1000)
    for result in job.result.slides:
        RESULTS.labels(Status.Name(result.status)).inc()
        MEGAPIXELS.labels("gateway").inc(result.coverage.scored_um2 / 0.5**2 / 1e6)
        NUCLEI.labels("gateway").inc(result.nuclei)
