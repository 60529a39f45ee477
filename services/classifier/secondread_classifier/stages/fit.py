"""Fit and Calibrate: one method with its calibration and guards, as a model part."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from secondread.arrays import IntArray
from secondread.methods import FALSE_ALARM_RATE, MISS_RATE
from secondread.serving.workspace import Workspace
from secondread.store.parts import Part
from secondread.v1 import common_pb2
from secondread.v1.classifier_pb2 import (
    Bag,
    CalibrateRequest,
    FitRequest,
    FitResponse,
    SelectionCurve,
)
from secondread_classifier import training
from secondread_classifier.learners.textons import DIMENSION
from secondread_classifier.model import Model
from secondread_classifier.packing import FORMAT, pack, unpack
from secondread_classifier.stages.tables import read_regions, read_squares

VERSION = 7


def fit(request: FitRequest, workspace: Workspace) -> FitResponse:
    def compute() -> FitResponse:
        recipe = training.Recipe(
            request.method or "auto",
            request.features,
            request.miss_rate or MISS_RATE,
            request.false_alarm_rate or FALSE_ALARM_RATE,
            request.seed,
        )
        patches = recipe.method not in training.LEARNERS
        cohort = _read(request.bags, workspace, patches, recipe.feature_set == "textons")
        trained = training.train(recipe, request.classes, *cohort)
        return _response(trained, len(request.bags) - len(cohort[0]), workspace)

    key = workspace.key("classifier", VERSION, FORMAT, request)
    return workspace.reply(key, FitResponse, compute)


def calibrate(request: CalibrateRequest, workspace: Workspace) -> FitResponse:
    part = workspace.part(request.part)
    model = unpack(part.settings, part.arrays)
    textons = isinstance(model, Model) and model.textons > 0
    cohort = _read(request.bags, workspace, not isinstance(model, Model), textons)
    trained = training.calibrate(model, *cohort)
    return _response(trained, len(request.bags) - len(cohort[0]), workspace)


def _read(
    bags: Sequence[Bag], workspace: Workspace, patches: bool, textons: bool
) -> tuple[list[Any], IntArray, IntArray]:
    """The bags that have something to score, with their labels and their patients."""
    read = [
        read_squares(bag, workspace)[0] if patches else read_regions(bag, workspace, textons)[0]
        for bag in bags
    ]
    kept = [bag for bag, rows in zip(bags, read, strict=True) if rows]
    labels, patients = (np.array([getattr(b, n) for b in kept], int) for n in ("label", "patient"))
    return [rows for rows in read if rows], labels, patients


def _response(trained: training.Trained, left_out: int, workspace: Workspace) -> FitResponse:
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
    sources = [
        common_pb2.Source(
            origin=common_pb2.Origin(**asdict(source.origin)),
            patients=source.rules.patients.tolist(),
        )
        for source in trained.model.sources
    ]
    few = [f"Cases left out, with too few nuclei to measure: {left_out}."] if left_out else []
    return FitResponse(
        part=workspace.put_part(Part(*pack(trained.model))),
        notes=few + trained.notes,
        curve=next(curves, None),
        sources=sources,
        held_out=trained.figures,
    )
