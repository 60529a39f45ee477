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

VERDICTS = Counter(
    "secondread_slide_verdicts",
    "Slides given a verdict. The label is the class or the leaning.",
    ["status", "label", "model", "scanner"],
)


class Bounded:
    """Values for a label: the first few that are seen, cut short, and then "other"."""

    def __init__(self, most: int, letters: int) -> None:
        self._most, self._letters = most, letters
        self._seen: set[str] = set()

    def label(self, text: str) -> str:
        text = text[: self._letters]
        if len(self._seen) < self._most:
            self._seen.add(text)
        return text if text in self._seen else "other"


MODELS, SCANNERS, CLASSES = Bounded(20, 12), Bounded(20, 60), Bounded(40, 40)

for _status in Status.keys()[1:]:
    RESULTS.labels(_status)


def count_finished(job: Job) -> None:
    """A trial's verdicts are not counted."""
    kind = "trial" if job.trial else job.kind
    JOBS.labels(kind, JobState.Name(job.state)).inc()
    milliseconds = job.finish_time.ToMilliseconds() - job.create_time.ToMilliseconds()
    TURNAROUND.labels(kind).observe(milliseconds / 1000)
    for result in job.result.slides:
        if not job.trial:
            status, scanner = Status.Name(result.status), SCANNERS.label(result.origin.scanner)
            RESULTS.labels(status).inc()
            VERDICTS.labels(
                status, CLASSES.label(result.label), MODELS.label(job.model), scanner
            ).inc()
        MEGAPIXELS.labels("gateway").inc(result.coverage.scored_um2 / 0.5**2 / 1e6)
        NUCLEI.labels("gateway").inc(result.nuclei)
