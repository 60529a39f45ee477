"""200 jobs, while every process is killed in turn."""

import hashlib
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial

import psutil
import pytest

import secondread
from deploy.stack import Stack
from secondread.store.records import job_key, load
from secondread.v1 import jobs_pb2
from secondread.v1.records_pb2 import JobRecord
from secondread.v1.result_pb2 import Result
from secondread_gateway.jobs import indexes
from tests.deployment.gateway_lab import SETTINGS, Caller, events, eventually, new_image

pytest_plugins = ["tests.deployment.gateway_lab"]
pytestmark = pytest.mark.servers

JOBS, JOBS_AN_IMAGE = 200, 5
KILLS = [
    # Who is killed; and who is frozen first, so that jobs are sure to be caught at which step.
    # Textons are counted in the step "nuclei", while the tiles are decoded.
    ("gateway", "texton", "nuclei"),
    ("segmenter", "segmenter", "tissue"),
    ("featurizer", "featurizer", "regions"),
    ("texton", "texton", "nuclei"),
    ("classifier", "classifier", "verdict"),
    ("ray-worker", "ray-worker", "nuclei"),
    ("minio", "featurizer", "regions"),
]


def signal_all(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def with_children(stack, name):
    process = psutil.Process(stack.pid(name))
    return [process, *process.children(recursive=True)]


def is_caught(store, step):
    records = (load(store, job_key(job.job_id), JobRecord) for job in indexes.waiting(store))
    return any(record.job.progress.step == step for record in records)


def findings(result):
    """A result without the caller's ids."""
    bare = Result.FromString(result.SerializeToString())
    for field in ("accession", "slide_id", "specimen_id"):
        bare.ClearField(field)
    return bare


def test_no_acknowledged_job_is_lost_doubled_or_changed(lab_model, tmp_path):
    paths = [new_image(tmp_path, 192) for _ in range(JOBS // JOBS_AN_IMAGE)]
    with secondread.connect(store=tmp_path / "store", threads=2) as session:
        outcomes = session.analyze(paths, tmp_path / "out", model=lab_model, mpp=0.5)
    # So small a field may have too few nuclei, which is a result to compare like any other.
    assert sum(bool(outcome.result.probabilities) for outcome in outcomes) > 0.75 * len(paths)

    model, acknowledged = hashlib.sha256(lab_model.read_bytes()).hexdigest(), {}
    with (
        Stack(tmp_path / "stack", SETTINGS, ray=True) as stack,
        closing(Caller(stack, "gateway", model)) as caller,
        ThreadPoolExecutor(2) as pool,
    ):
        caller.import_model(lab_model)

        def submit(number):
            slide = caller.register(paths[number // JOBS_AN_IMAGE])
            return caller.submit(slide, accession=f"case {number}", request_id=f"order {number}")

        def send(number):
            acknowledged[number] = submit(number)

        store, seen = stack.store(), {}
        for turn, (victim, frozen, step) in enumerate(KILLS):
            first, *numbers = range(turn * JOBS // len(KILLS), (turn + 1) * JOBS // len(KILLS))
            send(first)
            seen[first] = caller.finished(acknowledged[first])
            asleep = with_children(stack, frozen)
            signal_all(asleep, signal.SIGSTOP)
            sending = [pool.submit(send, number) for number in reversed(numbers)]
            eventually(partial(is_caught, store, step))
            signal_all(with_children(stack, victim), signal.SIGKILL)
            stack[victim].wait()
            signal_all(asleep, signal.SIGCONT)
            if victim == "minio":
                eventually(partial(events, stack["gateway"], event="scan failed"))
            stack.start(victim)
            for sent in sending:
                sent.result()

        jobs = [caller.finished(acknowledged[number]) for number in range(JOBS)]
        assert [submit(number).id for number in range(0, JOBS, 10)] == [j.id for j in jobs[::10]]
        assert sorted(job.id for job in caller.completions()) == sorted(job.id for job in jobs)
        assert sorted((one.accession, one.verdict.label) for one in caller.results()) == sorted(
            (job.accession, job.result.label) for job in jobs
        )
        eventually(lambda: not any(store.list("queue/")))
        stored = {entry.key: entry.size for entry in store.list("jobs/")}
        records = [load(store, key, JobRecord) for key in stored if key.endswith("/record")]

    assert len({job.id for job in jobs}) == len(records) == JOBS
    assert any(record.takeovers for record in records)
    assert all(jobs[number] == job for number, job in seen.items())
    for number, job in enumerate(jobs):
        assert (job.state, job.accession) == (jobs_pb2.SUCCEEDED, f"case {number}")
        assert job.create_time == acknowledged[number].create_time
        assert findings(job.result.slides[0]) == findings(outcomes[number // JOBS_AN_IMAGE].result)
        ours = {(k.split("/", 4)[4], size) for k, size in stored.items() if f"{job.id}/art" in k}
        assert {(artefact.name, artefact.size_bytes) for artefact in job.artefacts} <= ours
        assert [a.name for a in job.artefacts] == [a.name for a in jobs[0].artefacts]
