"""DrawOverview, DrawTiles and WriteOutlines."""

from secondread import archives, messages
from secondread.errors import SecondreadError
from secondread.measured import COLUMNS
from secondread.outlines import Nuclei
from secondread.serving.measurements import load_measurements
from secondread.serving.workspace import Workspace
from secondread.v1 import pictures_pb2 as pb
from secondread_segmenter.pictures import views


def draw_overview(request: pb.DrawOverviewRequest, workspace: Workspace) -> pb.DrawOverviewResponse:
    with workspace.slide(request.slide) as slide:
        whole = views.overview_window(slide.frame)
        window = messages.to_window(request.window) if request.HasField("window") else whole
        rgb = views.readable_pixels(slide.read, window)
    workspace.store.put(request.output, views.jpeg(rgb))
    return pb.DrawOverviewResponse(window=messages.from_window(window))


def draw_tiles(request: pb.DrawTilesRequest, workspace: Workspace) -> pb.DrawTilesResponse:
    files: dict[str, bytes] = {}
    response = pb.DrawTilesResponse()
    with workspace.slide(request.slide) as slide:
        for tile in request.tiles:
            window = messages.to_window(tile.tile)
            if (rgb := views.read_if_sound(slide.read, window)) is None:
                continue
            nuclei = Nuclei.from_table(workspace.table(tile.table))
            files |= views.tile_files(rgb, nuclei, window, request.shrinks)
            response.tiles.append(tile.tile)
    workspace.store.put(request.output, archives.pack(files))
    return response


def write_outlines(
    request: pb.WriteOutlinesRequest, workspace: Workspace
) -> pb.WriteOutlinesResponse:
    # Imported here because pyarrow.compute is slow to load, and few reports ask for this.
    from secondread_segmenter.pictures.detections import detections

    if [tile.nuclei for tile in request.tiles] != [tile.nuclei for tile in request.measured]:
        raise SecondreadError("Give the measurements of the same tiles, in the same order.")
    with workspace.slide(request.slide) as slide:
        frame = slide.frame
    first_id = request.first_id
    with workspace.store.writing(request.output) as file:
        for tile, measured in zip(request.tiles, request.measured, strict=True):
            nuclei = Nuclei.from_table(workspace.table(tile.table))
            every = load_measurements(measured, workspace).nuclei
            columns = {name: every[name] for name in COLUMNS}
            file.write(detections(nuclei, columns, frame, first_id).encode())
            first_id += len(nuclei)
    return pb.WriteOutlinesResponse()
