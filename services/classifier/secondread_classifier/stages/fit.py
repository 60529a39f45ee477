"""Fit: one method with its calibration and guards, as a model part."""

import numpy as np

from secondread.serving.workspace import Workspace
from secondread.store.parts import Part
from secondread.v1.classifier_pb2 import FitRequest, FitResponse, SelectionCurve
from secondread_classifier.learners.textons import DIMENSION
from secondread_classifier.packing import FORMAT, pack
from secondread_classifier.stages.tables import read_bag
from secondread_classifier.training import FALSE_ALARM_RATE, MISS_RATE, Recipe, train

VERSION = 5


def fit(request: FitRequest, workspace: Workspace) -> FitResponse:
    key = workspace.key("classifier", VERSION, FORMAT, request)
    return workspace.reply(key, FitResponse, lambda: _fit(request, workspace))


def _fit(request: FitRequest, workspace: Workspace) -> FitResponse:
    recipe = Recipe(
        request.method or "auto",
        request.features,
        request.miss_rate or MISS_RATE,
        request.false_alarm_rate or FALSE_ALARM_RATE,
        request.seed,
    )
    trained = train(
        recipe,
        request.classes,
        [read_bag(bag, workspace, recipe.needs_textons)[0] for bag in request.bags],
        np.array([bag.label for bag in request.bags], int),
        np.array([bag.patient for bag in request.bags], int),
    )
    curves = (
        SelectionCurve(
            setting=search.parameter,
            measure=search.measure,
            values=map(float, search.tried),
            scores=search.results,
            chosen=float(search.chosen),
        )
        for search in trained.searches
        if search.parameter == DIMENSION
    )
    part = workspace.put_part(Part(*pack(trained.model)))
    return FitResponse(part=part, notes=trained.notes, curve=next(curves, None))
