"""The classifier's methods."""

from secondread.serving.service import Service, Site, worker
from secondread.v1.classifier_pb2 import DESCRIPTOR


def build(site: Site) -> Service:
    return worker(
        DESCRIPTOR.services_by_name["ClassifierService"],
        site,
        "secondread_classifier.stages",
        Split="split:split",
        Fit="fit:fit",
        Calibrate="fit:calibrate",
        Predict="predict:predict",
        Score="score:score",
    )
