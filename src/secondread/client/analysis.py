"""`analyze` on a batch: a job for each slide, patient or case, and the batch's summary."""

from collections import defaultdict
from collections.abc import Sequence

from google.protobuf.json_format import MessageToJson

from secondread.client import outputs, summaries
from secondread.client.destination import Destination
from secondread.client.files import naming
from secondread.client.outcomes import Outcome, Outcomes
from secondread.client.runner import Runner, failing, require_success
from secondread.client.views import bare, named
from secondread.client.wording import counted
from secondread.errors import SecondreadError
from secondread.limits import MAX_CASE_SLIDES
from secondread.messages import from_error, to_error
from secondread.v1 import result_pb2 as pb
from secondread.v1.jobs_pb2 import JobSpec

_VERDICTS_OF_A_BATCH = ("index.html", "summary.csv", "patients.csv", "case.json")
_VERDICTS_OF_A_SLIDE = ("result.json", "report.html")
_TABLES_OF_A_SLIDE = {"regions": "regions.csv", "nuclei": "nuclei.parquet"}


class Analysis:
    """Fills in each outcome of a batch. `spec` lacks only its slides."""

    def __init__(self, runner: Runner, batch: Outcomes, spec: JobSpec) -> None:
        self._runner, self._batch, self._spec = runner, batch, spec
        self._summary = Destination(batch.out, "analyze", batch.inputs)
        self._folders = {
            one.name: Destination(batch.out, f"analyze {one.name}", batch.inputs) for one in batch
        }

    def run(self) -> None:
        batch, accession = self._batch, self._spec.accession
        patients = defaultdict(list)
        for outcome in batch:
            patients["" if outcome.given.HasField("array") else outcome.patient].append(outcome)
            if not accession:
                outcome.given.specimen_id = ""
        alone = patients.pop("", [])
        if accession and len(patients) > 1:
            raise SecondreadError(
                f"--accession files the slides as one case, but the table names {len(patients)} "
                "patients. Leave it out, or give only one patient's slides."
            )
        self._clear()
        if accession:
            self._case()
        else:
            groups = [*patients.items(), *(("", [outcome]) for outcome in alone)]
            self._runner.map(lambda group: self._patient(*group), groups)
            batch.patients = {patient: batch.patients[patient] for patient in patients}
        self._summarise()

    def _clear(self) -> None:
        """However this run ends, no earlier verdict is left."""
        out = self._batch.out
        names = (*_VERDICTS_OF_A_SLIDE, *_TABLES_OF_A_SLIDE.values(), "regions.geojson")
        written = [out / name for name in _VERDICTS_OF_A_BATCH]
        written += [out / one.name / name for one in self._batch for name in names]
        outputs.spare_inputs(written, self._batch.inputs)
        outputs.prepare_folder(out)
        self._summary.clear(out / name for name in _VERDICTS_OF_A_BATCH)
        for slide, folder in self._folders.items():
            folder.clear(out / slide / name for name in _VERDICTS_OF_A_SLIDE)

    def _case(self) -> None:
        """A case is never judged on some of its slides."""

        def register(outcome: Outcome) -> None:
            with naming(outcome.path):
                self._runner.slide(outcome)

        self._runner.map(register, self._batch)
        case = self._job(self._spec.accession, self._batch)
        for outcome in self._batch:
            outcome.case = named(case)
        text = MessageToJson(case, preserving_proto_field_name=True)
        self._summary.save(self._batch.out / "case.json", text)

    def _patient(self, patient: str, slides: Sequence[Outcome]) -> None:
        for outcome in slides:
            with failing([outcome]):
                self._runner.slide(outcome)
        ready, verdict = [one for one in slides if not one.error], None
        for start in range(0, len(ready), MAX_CASE_SLIDES):
            with failing(some := ready[start : start + MAX_CASE_SLIDES]):
                verdict = self._job(patient or some[0].name, some)
        if patient:
            self._batch.patients[patient] = named(_of_all(verdict, slides))

    def _job(self, name: str, slides: Sequence[Outcome]) -> pb.CaseResult:
        request = JobSpec()
        request.CopyFrom(self._spec)
        request.analysis.slides.extend(outcome.given for outcome in slides)
        with self._runner.job(name, request) as job:
            require_success(job)
            if self._spec.accession:  # What the case has to say, such as a milder replacement.
                self._batch.notes += job.notes
            for index, (outcome, result) in enumerate(zip(slides, job.result.slides, strict=True)):
                folder, destination = self._batch.out / outcome.name, self._folders[outcome.name]
                destination.download(self._runner.connection, job, folder, f"{index}/")
                outcome.result = named(result)
                outcome.notes += result.notes
                if not result.HasField("error"):
                    outcome.output = folder / "report.html"
                    outcome.files = {kind: folder / n for kind, n in _TABLES_OF_A_SLIDE.items()}
                    continue
                outcome.error = to_error(result.error)
                if any(artefact.name == f"{index}/overview.png" for artefact in job.artefacts):
                    outcome.output = folder
            return job.result

    def _summarise(self) -> None:
        from secondread.client.index import write_index

        batch, summary = self._batch, self._summary
        for outcome in batch:
            batch.notes += self._folders[outcome.name].notes
            if outcome.error and not outcome.result.status:
                outcome.result = named(_failure(outcome.error))
        summary.save(batch.out / "summary.csv", summaries.as_csv(*summaries.summary_table(batch)))
        if batch.patients or any(outcome.result.cores for outcome in batch):
            table = summaries.patients_table(batch, batch.patients)
            summary.save(batch.out / "patients.csv", summaries.as_csv(*table))
        with outputs.writing_to(index := batch.out / "index.html"):
            summary.make_way(index)
            results = {outcome.name: bare(outcome.result) for outcome in batch}
            write_index(batch.out, results, bare(batch[0].case))
            summary.record(index)
        batch.notes += summary.notes


def _failure(error: SecondreadError) -> pb.Result:
    error = SecondreadError(outputs.as_text(error.message), error.code)
    reason = pb.Reason(code=pb.UNREADABLE, message=error.message)
    return pb.Result(status=pb.CANNOT_ASSESS, reasons=[reason], error=from_error(error))


def _of_all(verdict: pb.CaseResult | None, slides: Sequence[Outcome]) -> pb.CaseResult:
    """A patient's verdict, from that of a job which may have lacked some of their slides."""
    if verdict is None or len(slides) > MAX_CASE_SLIDES:
        message = (
            f"Over {MAX_CASE_SLIDES} images are not judged together. See each one's result."
            if verdict
            else "None of the patient's slides could be read."
        )
        reason = pb.Reason(code=pb.INCOMPLETE if verdict else pb.UNREADABLE, message=message)
        return pb.CaseResult(status=pb.CANNOT_ASSESS, reasons=[reason])
    lacking = len(slides) - len(verdict.slides)
    classes = verdict.slides[0].classes
    if lacking and verdict.label and verdict.label != classes[-1]:
        message = f"{counted(lacking, 'slide')} of the patient's could not be read."
        verdict.reasons.add(code=pb.INCOMPLETE, message=message)
        verdict.status = pb.NEEDS_REVIEW
        mildest = list(classes).index(next(iter(verdict.possible), classes[0]))
        verdict.possible[:] = classes[mildest:]
    return verdict
