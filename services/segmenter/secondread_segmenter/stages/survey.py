"""Survey, and how its tissue map and regions are stored."""

import shapely

from secondread import messages
from secondread.geometry import Frame
from secondread.serving.workspace import Workspace
from secondread.slides import Scene
from secondread.v1 import common_pb2, result_pb2, work_pb2
from secondread.v1.regions_pb2 import SurveyRequest, SurveyResponse
from secondread_segmenter.nuclei.tiles import MPP
from secondread_segmenter.regions.drawn import check_resolution, fit_a_later_scene, fit_drawn
from secondread_segmenter.regions.region import Region
from secondread_segmenter.regions.survey import survey_outlines, survey_slide
from secondread_segmenter.tissue.detection import find_tissue

_VERSION = 13
_TILE_PX = 1024


def survey(request: SurveyRequest, workspace: Workspace) -> SurveyResponse:
    key = workspace.key("survey", _VERSION, request, slide=request.slide)
    return workspace.reply(key, SurveyResponse, lambda: _survey(request, workspace, key))


def from_region(number: int, region: Region) -> work_pb2.Region:
    return work_pb2.Region(
        id=number,
        kind=common_pb2.RegionKind.Value(region.kind),
        outline=region.outline_um.wkb,
        area_um2=region.outline_um.area,
        tissue_um2=region.tissue_um2,
        artefact_um2=region.artefact_um2,
    )


def _box_um(scene: Scene, frame: Frame) -> shapely.Polygon:
    right, bottom = scene.x_px + scene.width_px, scene.y_px + scene.height_px
    mpp_x, mpp_y = frame.mpp_x, frame.mpp_y
    return shapely.box(scene.x_px * mpp_x, scene.y_px * mpp_y, right * mpp_x, bottom * mpp_y)


def _survey(request: SurveyRequest, workspace: Workspace, key: str) -> SurveyResponse:
    drawn = request.HasField("annotations")
    notes: list[str] = []
    with workspace.slide(request.slide) as slide:
        slide.require_brightfield()
        frame, origin = slide.frame, slide.origin
        scenes = slide.scenes
        if drawn:
            shapes = [messages.to_shape(region.polygons) for region in request.annotations.regions]
            notes = check_resolution(request.annotations.mpp, frame, bool(request.slide.mpp))
            outlines_um, fitting_notes = fit_drawn(shapes, frame, request.cores)
            notes += fitting_notes
        tissue = find_tissue(slide.read_seen, frame)

    grid = frame.whole(MPP).tiles(_TILE_PX)
    if drawn:
        found = survey_outlines(tissue, outlines_um, "CORE" if request.cores else "DRAWN", grid)
    else:
        found = survey_slide(tissue, [_box_um(scene, frame) for scene in scenes], grid)
    workspace.store.put(f"{key}-tissue", found.asked.encode())
    return SurveyResponse(
        frame=messages.from_frame(frame),
        tiles=map(messages.from_window, found.tiles),
        regions=[
            from_region(number, region)
            for number, region in enumerate(found.regions, start=1)
            if request.cores or not region.outline_um.is_empty
        ],
        find_ducts=any(region.kind == "FIELD" for region in found.regions),
        tissue=f"{key}-tissue",
        tissue_um2=found.tissue_um2,
        origin=origin,
        scenes=[result_pb2.Scene(**vars(scene)) for scene in scenes] if len(scenes) > 1 else (),
        scene_in_doubt=drawn and not request.cores and fit_a_later_scene(shapes, scenes),
        notes=notes,
    )
