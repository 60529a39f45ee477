"""WriteLabels."""

from secondread import messages
from secondread.outlines import Nuclei
from secondread.serving.workspace import Workspace
from secondread.v1 import nuclei_pb2
from secondread_segmenter.nuclei.label_image import write_label_image


def write_labels(
    request: nuclei_pb2.WriteLabelsRequest, workspace: Workspace
) -> nuclei_pb2.WriteLabelsResponse:
    with workspace.slide(request.slide) as slide:
        frame = slide.frame
    with workspace.store.writing(request.output) as file:
        write_label_image(
            file,
            frame,
            [messages.to_window(tile.tile) for tile in request.tiles],
            [tile.nuclei for tile in request.tiles],
            lambda index: Nuclei.from_table(workspace.table(request.tiles[index].table)),
        )
    return nuclei_pb2.WriteLabelsResponse()
