"""Predict: a verdict on each bag. Nothing here imports scikit-learn, scipy or cvxpy."""

import numpy as np

from secondread.serving.workspace import Workspace
from secondread.v1 import result_pb2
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
    Contribution,
    Reason,
    ReasonCode,
    Reference,
)
from secondread_classifier.explanations import Explanation
from secondread_classifier.model import Model
from secondread_classifier.packing import unpack
from secondread_classifier.patches.model import PatchModel
from secondread_classifier.sources import Verdict
from secondread_classifier.stages.tables import read_regions, read_squares


def predict(request: PredictRequest, workspace: Workspace) -> PredictResponse:
    part = workspace.part(request.part)
    model = unpack(part.settings, part.arrays)
    verdicts = [
        _of_regions(model, bag, workspace, request.explain)
        if isinstance(model, Model)
        else _of_squares(model, bag, workspace, request.explain)
        for bag in request.bags
    ]
    known = model.references
    references = [
        Reference(feature=feature, label=name, quantiles=known.quantiles(label, column))
        for column, feature in enumerate(known.columns if request.explain else ())
        for label, name in enumerate(known.classes)
    ]
    return PredictResponse(verdicts=verdicts, references=references)


def _of_regions(model: Model, bag: Bag, workspace: Workspace, explain: bool) -> BagVerdict:
    regions, usable, scorable = read_regions(bag, workspace, model.textons > 0)
    rows = [
        RegionScore(unscored=UNLIKE_TRAINING_DATA) if broken else RegionScore()
        for broken in scorable & ~usable
    ]
    if not len(regions):
        return _unmeasured(model, rows)
    verdict = model.judge(regions, explain)
    for index, row in enumerate(np.flatnonzero(usable)):
        explanation = verdict.explanations[index] if explain else None
        refused = RegionScore(unscored=UNLIKE_TRAINING_DATA)
        rows[row] = (
            refused if verdict.refused[index] else _row(verdict.suspicion[index], explanation)
        )
    return _message(verdict.bag, rows)


def _of_squares(model: PatchModel, bag: Bag, workspace: Workspace, explain: bool) -> BagVerdict:
    squares, kept = read_squares(bag, workspace)
    scores, labels = np.full(len(kept), np.nan), np.zeros(len(kept), int)
    alarms = np.zeros(len(kept), bool)
    if squares is None:
        message = _unmeasured(model, [RegionScore(unscored=TOO_FEW_NUCLEI) for _ in bag.regions])
    else:
        numbers = np.cumsum(kept) - 1
        asked = (np.array(region.indices, int) for region in bag.regions)
        regions = [numbers[own[kept[own]]] for own in asked]
        verdict = model.judge(squares, regions, explain)
        scores[kept], labels[kept], alarms[kept] = verdict.suspicion, verdict.labels, verdict.alarms
        rows = [_row(*found) if found else RegionScore() for found in verdict.regions]
        for row, found, own in zip(rows, verdict.regions, regions, strict=True):
            if len(own) and not found:
                row.unscored = UNLIKE_TRAINING_DATA
        message = _message(verdict.bag, rows)
    message.square_scores.extend(scores.tolist())
    message.square_labels.extend(labels.tolist())
    message.square_alarms.extend(alarms.tolist())
    return message


def _unmeasured(model: Model | PatchModel, rows: list[RegionScore]) -> BagVerdict:
    reason = Reason(code=TOO_FEW_NUCLEI, message="No region could be measured.")
    worst = len(model.references.classes) - 1
    return BagVerdict(status=CANNOT_ASSESS, label=worst, reasons=[reason], regions=rows)


def _row(score: float, explanation: Explanation | None) -> RegionScore:
    if explanation is None:
        return RegionScore(score=score)
    shares = (Contribution(feature=f, value=v, share=s) for f, v, s in explanation.shares)
    explained = result_pb2.Explanation(
        text=explanation.text, contributions=shares, appearance_share=explanation.appearance
    )
    return RegionScore(score=score, explanation=explained)


def _message(verdict: Verdict, rows: list[RegionScore]) -> BagVerdict:
    status = NEEDS_REVIEW if verdict.doubts else DECIDED
    return BagVerdict(
        status=status if verdict.assessed else CANNOT_ASSESS,
        label=verdict.label,
        probabilities=verdict.probabilities,
        reasons=[Reason(code=ReasonCode.Value(c), message=text) for c, text in verdict.doubts],
        regions=rows,
        possible=verdict.possible,
        look_distance=verdict.look_distance,
        score_percentile=verdict.percentile,
    )
