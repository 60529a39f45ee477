"""The segmenter's methods."""

from secondread.serving.service import Service, Site, worker
from secondread.v1.segmenter_pb2 import DESCRIPTOR


def build(site: Site) -> Service:
    return worker(
        DESCRIPTOR.services_by_name["SegmenterService"],
        site,
        "secondread_segmenter.stages",
        Survey="survey:survey",
        FitSegmenter="nuclei:fit_segmenter",
        SegmentTiles="tiles:segment_tiles",
        FindRegions="regions:find_regions",
        WriteLabels="labels:write_labels",
        Dearray="dearray:dearray",
        DrawArray="dearray:draw_array",
        DrawOverview="pictures:draw_overview",
        DrawTiles="pictures:draw_tiles",
        WriteOutlines="pictures:write_outlines",
    )
