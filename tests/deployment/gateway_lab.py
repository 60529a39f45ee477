"""One deployment that the gateway's tests share, and a laboratory system to call it with.

Test modules import this before they name it as a plugin, hence PYTEST_DONT_REWRITE.
"""

import hashlib
import itertools
import json
import signal
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import grpc
import pytest
import urllib3
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

import secondread
from deploy.stack import Stack
from secondread import rpc, synthetic
from secondread.client.connection import Connection
from secondread.v1 import gateway_pb2 as pb
from secondread.v1 import jobs_pb2
from secondread.v1.cases_pb2 import ListCaseResultsRequest
from secondread.v1.common_pb2 import SlideInput
from tests.deployment.gateway_proxy import PATIENCE_S, Proxy

ROOT = Path(__file__).resolve().parents[2]
SCANS = "laboratory-scans"
SETTINGS = {
    "SECONDREAD_THREADS": "2",
    "SECONDREAD_LEASE_S": "4",
    "SECONDREAD_ALLOWED_BUCKETS": SCANS,
}
RECIPE = {"method": "auto", "segmenter": "stain", "features": "all", "size": 16}
PRIVATE = "Zyzzyva"
"""In every accession, slide id and file name, so that a leak of any can be searched for."""

_seeds = itertools.count(1000)


def eventually(condition, patience_s=PATIENCE_S):
    deadline = time.monotonic() + patience_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def refusal(method, request):
    """The status with which a call is refused."""
    with pytest.raises(grpc.RpcError) as raised:
        method(request)
    return raised.value.code().name


def new_image(folder, side_px=224):
    """A field that nothing has been cached for."""
    seed = next(_seeds)
    path = folder / f"{PRIVATE}-file-{seed}.png"
    field = synthetic.field(seed % 2 == 1, seed, width_px=side_px, height_px=side_px)
    Image.fromarray(field.rgb).save(path, compress_level=1)
    return path


def new_accession():
    return f"{PRIVATE} é/{next(_seeds)}"


def analysis(slides, model, accession):
    inputs = [
        SlideInput(sha256=sha256, mpp=0.5, slide_id=f"{PRIVATE}-{n}", specimen_id=f"{PRIVATE} A")
        for n, sha256 in enumerate(slides)
    ]
    work = jobs_pb2.Analysis(slides=inputs, model=model)
    return jobs_pb2.JobSpec(accession=accession, analysis=work)


def channel_to(stack, name="gateway", token=None, authority=None):
    credentials = grpc.ssl_channel_credentials(authority or stack.ca_file.read_bytes())
    if token:
        bearer = grpc.access_token_call_credentials(token)
        credentials = grpc.composite_channel_credentials(credentials, bearer)
    options = [*rpc.CHANNEL_OPTIONS, ("grpc.use_local_subchannel_pool", 1)]
    return grpc.secure_channel(stack[name].address, credentials, options)


class Caller(Connection):
    """A laboratory system with an admin's token."""

    def __init__(self, stack, name, model):
        self.channel, self.model = channel_to(stack, name, stack.tokens["admin"]), model
        super().__init__(self.channel)
        self._reached = True

    def close(self):
        self.channel.close()

    def import_model(self, path):
        request = pb.ImportModelRequest(data=path.read_bytes())
        return self.patiently(lambda: self.stub.ImportModel(iter([request])))

    def submit(self, *slides, accession=None, request_id=None):
        accession = accession or new_accession()
        spec = analysis(slides, self.model, accession)
        request_id = request_id or f"{PRIVATE} order {next(_seeds)}"
        return self.call(self.stub.SubmitJob, pb.SubmitJobRequest(request_id=request_id, spec=spec))

    def get(self, job):
        return self.call(self.stub.GetJob, pb.GetJobRequest(id=job.id))

    def finished(self, job):
        request = pb.WatchJobRequest(id=job.id)
        return self.patiently(lambda: list(self.stub.WatchJob(request, timeout=PATIENCE_S))[-1])

    def completions(self):
        request, jobs = pb.ListCompletionsRequest(page_size=100), []
        while (page := self.call(self.stub.ListCompletions, request)).cursor != request.cursor:
            jobs += page.jobs
            request.cursor = page.cursor
        return jobs

    def results(self):
        request, results = ListCaseResultsRequest(page_size=100), []
        while (page := self.call(self.stub.ListCaseResults, request)).cursor != request.cursor:
            results += page.results
            request.cursor = page.cursor
        return results


class Lab:
    """The segmenter reaches the store through `proxy`, so a test can hold a job where it likes."""

    def __init__(self, stack, proxy, caller, folder):
        self.stack, self.proxy, self.caller, self.folder = stack, proxy, caller, folder
        self.store = stack.store()

    def slide(self):
        return self.caller.register(new_image(self.folder))

    def session(self):
        token = self.stack.tokens["admin"]
        address = self.stack["gateway"].address
        return secondread.connect(address, token=token, ca_file=self.stack.ca_file)

    def holding(self, *slides):
        return self.proxy.holding(lambda request: any(s in request.path for s in slides))

    def contents(self):
        """Each object's version, but for the audit records."""
        entries = self.store.list("")
        return {e.key: e.version for e in entries if not e.key.startswith(("audit/", "probes/"))}

    @contextmanager
    def replica(self, service, settings=None):
        """A second replica with these settings. Gives its name."""
        name, stack = f"{service}-2", self.stack
        try:
            if name in stack.processes:
                ports = {k: v for k, v in stack[name].environment.items() if k.endswith("_PORT")}
                stack[name].environment = stack.service_env | ports | (settings or {})
                stack.start(name)
            else:
                stack.add(service, settings)
            yield name
        finally:
            if stack[name].running:
                stack.kill(name)

    @contextmanager
    def only_gateway(self, settings=None):
        """A caller of a second gateway, while the first is frozen and can take none of its jobs."""
        with (
            self.replica("gateway", settings) as name,
            closing(Caller(self.stack, name, self.caller.model)) as caller,
        ):
            self.stack.kill("gateway", signal.SIGSTOP)
            try:
                yield caller
            finally:
                self.stack.kill("gateway", signal.SIGCONT)


def events(process, **wanted):
    """The lines that a service has logged since it started, with these fields."""
    lines = map(json.loads, process.output().split("\n")[:-1])
    return [line for line in lines if wanted.items() <= line.items()]


def scrape(process):
    with urllib3.PoolManager() as http:
        return http.request("GET", f"http://127.0.0.1:{process.metrics_port}/metrics").data.decode()


def metric(process, name, **labels):
    samples = (s for f in text_string_to_metric_families(scrape(process)) for s in f.samples)
    found = [s.value for s in samples if s.name == name and labels.items() <= s.labels.items()]
    return sum(found) if found else None


@pytest.fixture(scope="session")
def lab_cohort(tmp_path_factory):
    return synthetic.write_cohort(tmp_path_factory.mktemp("cohort"), patients=8, width_px=256)


@pytest.fixture(scope="session")
def lab_model(lab_cohort):
    """A small model that needs every service, trained embedded."""
    path = lab_cohort.with_name("small.model")
    with secondread.connect(store=lab_cohort.with_name("store"), threads=2) as session:
        session.train(lab_cohort, path, **RECIPE)
    return path


@pytest.fixture(scope="session")
def lab(tmp_path_factory, lab_model):
    folder = tmp_path_factory.mktemp("lab")
    stack = Stack(folder / "stack", SETTINGS)
    with ExitStack() as held:
        proxy = held.enter_context(closing(Proxy(stack["minio"].port)))
        stack["segmenter"].environment |= proxy.settings
        held.enter_context(stack)
        model = hashlib.sha256(lab_model.read_bytes()).hexdigest()
        caller = held.enter_context(closing(Caller(stack, "gateway", model)))
        caller.import_model(lab_model)
        stack.store(SCANS).prepare()
        yield Lab(stack, proxy, caller, folder)
