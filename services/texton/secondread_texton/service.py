"""The texton service's methods."""

from secondread.serving.service import Service, Site, worker
from secondread.v1.texton_pb2 import DESCRIPTOR


def build(site: Site) -> Service:
    return worker(
        DESCRIPTOR.services_by_name["TextonService"],
        site,
        "secondread_texton.stages",
        FitCodebook="codebook:fit_codebook",
        Encode="encode:encode",
        Describe="describe:describe",
    )
