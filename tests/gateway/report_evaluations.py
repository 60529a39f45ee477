"""Evaluations of answers that a test picks."""

from types import SimpleNamespace

import numpy as np
from PIL import Image

from secondread.v1.common_pb2 import CohortImage, SlideInput
from secondread.v1.jobs_pb2 import Evaluation
from secondread.v1.result_pb2 import (
    CANNOT_ASSESS,
    DECIDED,
    NEEDS_REVIEW,
)
from secondread_classifier.stages.score import score
from secondread_gateway.pipeline.bags import Bag
from secondread_gateway.pipeline.cohorts import Case
from secondread_gateway.pipeline.scoring import write_scores
from secondread_gateway.reports.evaluation import protocol_of, write_evaluation_report
from secondread_gateway.reports.mistakes import Evidence, HeldOut
from secondread_gateway.verdicts import Verdict
from tests.gateway.report_cases import MARKUP, downloaded, running


def answer(number, truth, status, shares, method="model", repeat=0, reasons=()):
    image = CohortImage(input=SlideInput(slide_id=f"case {number}" if number else MARKUP))
    image.columns.update(site=MARKUP if number % 4 else "other", age=str(number % 3))
    case = Case(Bag([]), [image], f"patient {number}", number, truth)
    label = int(np.argmax(shares)) if shares else 0
    return HeldOut(method, repeat, number, case, Verdict(status, label, shares, reasons))


def answers(classes, methods, truths, repeats=1, assessed=True):
    rng, found = np.random.default_rng(0), []
    for method, repeat in ((method, repeat) for method in methods for repeat in range(repeats)):
        for number, truth in enumerate(truths):
            shares = rng.dirichlet(1 + 2 * np.eye(len(classes))[truth]).tolist()
            status = DECIDED if max(shares) > 0.7 else NEEDS_REVIEW
            said = (status, shares) if assessed else (CANNOT_ASSESS, [])
            found.append(answer(number, truth, *said, method, repeat))
            found[-1].case.image.readers.update({MARKUP: classes[truth], "reader_b": classes[0]})
    return found


def evaluated(folder, classes, held_out, curves=None, **fields):
    """Writes the report into `folder`, and gives the page and the metrics."""
    evaluation = Evaluation(**fields)
    evidence = {
        (one.method, one.number): [Evidence("why.html", f"tissue.jpg?{one.number}", 0)]
        for one in held_out
    }
    with running(folder / "store") as run:
        run.classifier = SimpleNamespace(Score=lambda request: score(request, None))
        run.notes.append(f"Overlap is unchecked. {MARKUP}")
        metrics, protocol = (
            write_scores(run, evaluation, classes, held_out),
            protocol_of(evaluation),
        )
        write_evaluation_report(run, protocol, classes, metrics, curves or {}, held_out, evidence)
        downloaded(run, folder)
    Image.new("RGB", (240, 240), "#c878b4").save(folder / "tissue.jpg")
    return metrics
