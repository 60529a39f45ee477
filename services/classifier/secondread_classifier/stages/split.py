"""Split: the outer folds of an evaluation."""

import numpy as np

from secondread.serving.workspace import Workspace
from secondread.v1.classifier_pb2 import Fold, SplitRequest, SplitResponse
from secondread_classifier import folds


def split(request: SplitRequest, workspace: Workspace) -> SplitResponse:
    labels = np.array([bag.label for bag in request.bags], int)
    patients = np.array([bag.patient for bag in request.bags], int)
    marks = [bag.split for bag in request.bags]
    if any(marks):
        repeats = [[folds.given_split(marks, labels, patients, request.classes)]]
    else:
        folds.require_patients(labels, patients, request.classes, 2, "Evaluating a method")
        seeds = np.random.SeedSequence(request.seed).generate_state(max(request.repeats, 1))
        repeats = [
            folds.outer_folds(labels, patients, request.folds, request.train_fraction, seed)
            for seed in seeds.tolist()
        ]
    return SplitResponse(
        folds=[
            Fold(train=np.flatnonzero(~held), test=np.flatnonzero(held), repeat=repeat)
            for repeat, masks in enumerate(repeats)
            for held in masks
        ]
    )
