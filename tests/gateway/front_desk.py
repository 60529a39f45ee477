"""A gateway's methods with no server and no workers: the test finishes each job itself."""

import hashlib
import io
import itertools
import time

from google.protobuf.message_factory import GetMessageClass

from secondread.errors import SecondreadError
from secondread.serving.service import Call, Policy, Site
from secondread.serving.workspace import Workspace
from secondread.store import Entry, Store
from secondread.store.records import slide_key
from secondread.v1 import gateway_pb2 as pb
from secondread.v1 import jobs_pb2, result_pb2
from secondread.v1.common_pb2 import SlideInput
from secondread.v1.models_pb2 import Manifest
from secondread_gateway.jobs.ledger import Ledger, artefact_key
from secondread_gateway.models.files import FORMAT, ModelFile
from secondread_gateway.models.registry import Registry
from secondread_gateway.service import build

_numbers = itertools.count()


def model_file(note=""):
    manifest = Manifest(format=FORMAT, classes=["benign", "malignant"], notes=[note])
    return ModelFile(manifest, {"segmenter": b"s", "classifier": b"c"}).encode()


def slide_result(verdict, classes=("benign", "malignant"), **fields):
    """`verdict` is a class, a leaning as "benign?", "?" for cannot assess, or "unreadable"."""
    result = result_pb2.Result(classes=classes, status=result_pb2.CANNOT_ASSESS, **fields)
    if verdict == "unreadable":
        result.error.code = "INVALID_ARGUMENT"
    elif label := verdict.removesuffix("?"):
        result.status = result_pb2.DECIDED if label == verdict else result_pb2.NEEDS_REVIEW
        result.label = label
        result.probabilities.update(dict.fromkeys(classes, 0.1 / (len(classes) - 1)) | {label: 0.9})
    return result


def words(verdict):
    """The reverse of `slide_result`."""
    return verdict.label + "?" * (verdict.status != result_pb2.DECIDED)


def code_of(action, *arguments, **fields):
    """The code with which something is refused, or None."""
    try:
        action(*arguments, **fields)
    except SecondreadError as error:
        return error.code
    return None


class Crash(BaseException):
    """The process dies here."""


class MemoryStore(Store):
    """Quick enough for property tests. `before_write` may raise, or act as another process."""

    def __init__(self):
        self.objects, self.before_write = {}, lambda key: None

    def read(self, key):
        return (self.objects[key][0],) * 2 if key in self.objects else None

    def put(self, key, data):
        self._write_if(key, data, lambda: True)

    def create(self, key, data):
        return self._write_if(key, data, lambda: key not in self.objects)

    def swap(self, key, data, token):
        return self._write_if(key, data, lambda: self.read(key) == (token, token))

    def _write_if(self, key, data, condition):
        self.before_write(key)
        if allowed := condition():
            self.objects[key] = data, Entry(key, len(data), time.time(), str(next(_numbers)))
        return allowed

    def put_stream(self, key, source, size):
        self.put(key, source.read())

    def stat(self, key):
        return self.objects.get(key, (None, None))[1]

    def list(self, prefix, after=""):
        keys = sorted(key for key in self.objects if key.startswith(prefix) and key > after)
        return iter([self.stat(key) for key in keys])

    def delete(self, key):
        self.before_write(key)
        self.objects.pop(key, None)

    def open(self, key):
        return io.BytesIO(self.get(key))

    def chunks(self, key):
        return iter([self.get(key)])


def dying_after(writes):
    """A `before_write` that lets this many writes through."""
    left = iter(range(writes))

    def before_write(key):
        if next(left, None) is None:
            raise Crash

    return before_write


class Desk:
    """`desk.GetJob(id=...)` calls that method with a request of those fields."""

    def __init__(self, store, buckets=None, default_model=True, **policy):
        self.store, self.workspace = store, Workspace(store, buckets)
        self.service = build(Site(store, self.workspace, 1, Policy(**policy)))
        self.ledger = Ledger(store, Registry(store), lease_s=600)
        if default_model:
            self.ListCases()  # So that what a new store needs once is not among a test's writes.
            self.model = self.SetDefaultModel(sha256=self.add_model().sha256).sha256

    def __getattr__(self, method):
        request = GetMessageClass(self.service.descriptor.methods_by_name[method].input_type)
        return lambda person="", **fields: self.send(method, request(**fields), person)

    def send(self, method, request, person="", caller="admin.test"):
        call = Call(caller, method, "", lambda: True, person=person)
        return self.service.handlers[method](request, call)

    def add_model(self, note=""):
        return self.send("ImportModel", iter([pb.ImportModelRequest(data=model_file(note))]))

    def slide(self, data=None):
        data = data or f"slide {next(_numbers)}".encode()
        sha256 = hashlib.sha256(data).hexdigest()
        request = pb.UploadSlideRequest(sha256=sha256, file_sizes=[len(data)], data=data)
        return self.send("UploadSlide", iter([request])).sha256

    def submit(self, accession="", slides=None, request_id="", model="", ids=(), trial=False):
        """`ids` are a slide's each, as "SPECIMEN/SLIDE"."""
        slides = slides or [self.slide() for _ in ids or [""]]
        inputs = [SlideInput(sha256=sha256) for sha256 in slides]
        for slide, both in zip(inputs, ids, strict=False):
            slide.specimen_id, slide.slide_id = both.split("/")
        analysis = jobs_pb2.Analysis(slides=inputs, model=model, trial=trial)
        spec = jobs_pb2.JobSpec(accession=accession, analysis=analysis)
        return self.SubmitJob(request_id=request_id, spec=spec)

    def commit(self, job, *verdicts, files=None, **fields):
        """Do what a scheduler and the workers would, leaving a cache and artefacts."""
        record, taken = self.ledger.claim(job.id)
        if not taken:
            return
        for sha256 in record.slides:
            self.workspace.store.put(slide_key(sha256, "cache/nuclei/0"), b"nuclei")
        files = files or {"0/result.json": b"{}"}
        for name, data in files.items():
            self.workspace.store.put(artefact_key(job.id, record.epoch, name), data)
        inputs = self.ledger.spec(job.id).analysis.slides
        verdicts = verdicts or ["malignant"] * max(len(inputs), 1)
        fields["model_sha256"] = record.job.model
        slides = [slide_result(verdict, **fields) for verdict in verdicts]
        for slide, given in zip(slides, inputs, strict=False):
            slide.slide_sha256 = given.sha256
        result = result_pb2.CaseResult(slides=slides)
        for field in ("status", "label"):
            setattr(result, field, getattr(slides[0], field))
        outcome = jobs_pb2.Job(result=result, artefacts=[{"name": name} for name in files])
        assert self.ledger.commit(job.id, record.epoch, outcome)

    def finish(self, job, *verdicts, **fields):
        self.commit(job, *verdicts, **fields)
        return self.ledger.settle(self.ledger.get(job.id)).job

    def read(self, accession, verdict, ids="/", **fields):
        """One more slide for a case, from submission to its result."""
        return self.finish(self.submit(accession, ids=[ids]), verdict, **fields)

    def issued(self, page_size=100):
        results, cursor = [], ""
        while (page := self.ListCaseResults(cursor=cursor, page_size=page_size)).cursor != cursor:
            results, cursor = [*results, *page.results], page.cursor
        return results

    def completed(self, page_size=100):
        ids, cursor = [], ""
        while (page := self.ListCompletions(cursor=cursor, page_size=page_size)).cursor != cursor:
            ids, cursor = ids + [job.id for job in page.jobs], page.cursor
        return ids

    def stored(self, prefix=""):
        return {entry.key for entry in self.store.list(prefix)}
