"""The featurizer's methods."""

from secondread.serving.service import Service, Site, worker
from secondread.v1.featurizer_pb2 import DESCRIPTOR


def build(site: Site) -> Service:
    return worker(
        DESCRIPTOR.services_by_name["FeaturizerService"],
        site,
        "secondread_featurizer.stages",
        SummariseRegions="summarise:summarise_regions",
        Describe="describe:describe",
        ExportNuclei="export:export_nuclei",
    )
