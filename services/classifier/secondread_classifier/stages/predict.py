"""Predict: a verdict on each bag. Nothing here imports scikit-learn, scipy or cvxpy."""

import numpy as np

from secondread.serving.workspace import Workspace
from secondread.v1.classifier_pb2 import (
    Bag,
    BagVerdict,
    PredictRequest,
    PredictResponse,
    RegionScore,
)
from secondread.v1.result_pb2 import (
    CANNOT_ASSESS,
    DECIDED,
    NEEDS_REVIEW,
    TOO_FEW_NUCLEI,
    UNLIKE_TRAINING_DATA,
    Reason,
    ReasonCode,
    Reference,
)
from secondread_classifier.model import Model
from secondread_classifier.packing import unpack
from secondread_classifier.stages.tables import read_bag


def predict(request: PredictRequest, workspace: Workspace) -> PredictResponse:
    part = workspace.part(request.part)
    model = unpack(part.settings, part.arrays)
    verdicts = [_verdict(model, bag, workspace, request.explain) for bag in request.bags]
    known = model.references
    references = [
        Reference(feature=feature, label=name, quantiles=known.quantiles(label, column))
        for column, feature in enumerate(known.columns if request.explain else ())
        for label, name in enumerate(known.classes)
    ]
    return PredictResponse(verdicts=verdicts, references=references)


def _verdict(model: Model, bag: Bag, workspace: Workspace, explain: bool) -> BagVerdict:
    regions, usable, scorable = read_bag(bag, workspace, model.textons > 0)
    rows = [
        RegionScore(unscored=UNLIKE_TRAINING_DATA) if broken else RegionScore()
        for broken in scorable & ~usable
    ]
    if not len(regions):
        reason = Reason(code=TOO_FEW_NUCLEI, message="No region could be measured.")
        worst = len(model.references.classes) - 1
        return BagVerdict(status=CANNOT_ASSESS, label=worst, reasons=[reason], regions=rows)

    verdict = model.judge(regions, explain)
    for index, row in enumerate(rows[r] for r in np.flatnonzero(usable)):
        if verdict.refused[index]:
            row.unscored = UNLIKE_TRAINING_DATA
            continue
        row.score = verdict.suspicion[index]
        if explain:
            row.explanation.text = verdict.explanations[index].text
            for feature, value, share in verdict.explanations[index].shares:
                row.explanation.contributions.add(feature=feature, value=value, share=share)
    status = NEEDS_REVIEW if verdict.doubts else DECIDED
    return BagVerdict(
        status=status if verdict.assessed else CANNOT_ASSESS,
        label=verdict.label,
        probabilities=verdict.probabilities,
        reasons=[Reason(code=ReasonCode.Value(c), message=text) for c, text in verdict.doubts],
        regions=rows,
    )
