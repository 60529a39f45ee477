"""`analyze` on a batch: a job for each slide, or one for a case, and the batch's summary."""

from collections.abc import Sequence
from pathlib import Path

from google.protobuf.json_format import MessageToJson

from secondread.client import outputs
from secondread.client.files import naming
from secondread.client.runner import Outcome, Runner, require_success
from secondread.messages import from_error, to_error
from secondread.v1.common_pb2 import SlideInput
from secondread.v1.jobs_pb2 import JobSpec
from secondread.v1.result_pb2 import CANNOT_ASSESS, UNREADABLE, CaseResult, Reason, Result


def analyze_batch(
    runner: Runner,
    outcomes: Sequence[Outcome],
    template: SlideInput,
    spec: JobSpec,
    out: Path,
    inputs: Sequence[Path],
) -> None:
    """Fills in each outcome. `inputs` are the other files that the command has read."""
    written = [out / one.name / name for one in outcomes for name in outputs.OF_A_SLIDE]
    of_the_batch = [out / name for name in ("summary.csv", "patients.csv", "case.json")]
    outputs.spare_inputs([*written, *of_the_batch], inputs)
    outputs.prepare_folder(out)
    with outputs.writing_to(out):  # However this run ends, no earlier verdict is left.
        for path in of_the_batch:
            path.unlink(missing_ok=True)
    for outcome in outcomes:
        if (out / outcome.name).is_dir():
            outputs.clear_slide_folder(out / outcome.name)

    def run(case: Sequence[Outcome], slides: Sequence[SlideInput]) -> None:
        request = JobSpec()
        request.CopyFrom(spec)
        request.analysis.slides.extend(slides)
        with runner.job(spec.accession or case[0].name, request) as job:
            require_success(job)
            for index, (outcome, result) in enumerate(zip(case, job.result.slides, strict=True)):
                folder = out / outcome.name
                outcome.case = job.result if spec.accession else None
                outputs.download_folder(runner.connection, job, folder, f"{index}/")
                outcome.result, outcome.notes = result, list(result.notes)
                if not result.HasField("error"):
                    outcome.output = folder / "report.html"
                    continue
                outcome.error = to_error(result.error)
                if any(artefact.name == f"{index}/overview.png" for artefact in job.artefacts):
                    outcome.output = folder

    if spec.accession:  # A case is never judged on some of its slides.

        def registered(outcome: Outcome) -> SlideInput:
            with naming(outcome.path):
                return runner.slide(outcome, template)

        run(outcomes, runner.map(registered, outcomes))
        text = MessageToJson(outcomes[0].case or CaseResult(), preserving_proto_field_name=True)
        outputs.save(out / "case.json", [text.encode()])
    else:
        runner.each(outcomes, lambda outcome: run([outcome], [runner.slide(outcome, template)]))
    for outcome in outcomes:
        if outcome.error and not outcome.result.status:
            outcome.result = Result(
                status=CANNOT_ASSESS,
                reasons=[Reason(code=UNREADABLE, message=outputs.as_text(outcome.error.message))],
                error=from_error(outcome.error),
            )
    results = {outcome.name: outcome.result for outcome in outcomes}
    outputs.write_summary(out, results)
    if len(outcomes) > 1 or (out / "index.html").exists():
        from secondread.client.index import write_index

        with outputs.writing_to(out):
            write_index(out, results)
