"""Pictures of the tissue that a model was trained on: made when asked for, and never stored."""

from secondread.errors import Code, SecondreadError
from secondread.geometry import Window
from secondread.serving.service import Call
from secondread.serving.workspace import Workspace
from secondread.v1.models_pb2 import GetTrainingPatchRequest, TrainingPatch
from secondread.v1.work_pb2 import SlideRef
from secondread_gateway.api.audit import Audit
from secondread_gateway.jobs.ledger import Ledger
from secondread_gateway.models.lineage import require_training, training_of
from secondread_gateway.models.registry import Registry

_SIDE_PX, _MPP = 512, 0.5


class TrainingPatches:
    def __init__(
        self, workspace: Workspace, ledger: Ledger, registry: Registry, audit: Audit
    ) -> None:
        self._workspace, self._ledger = workspace, ledger
        self._registry, self._audit = registry, audit

    def get(self, request: GetTrainingPatchRequest, call: Call) -> TrainingPatch:
        model = self._registry.get(request.model).sha256
        spec = require_training(training_of(self._ledger, self._registry, model))
        slides = {image.input.sha256: image.input for image in spec.training.cohort}
        if request.image not in self._registry.file(model).manifest.trained_on:
            raise SecondreadError("The model was not trained on that image.", Code.NOT_FOUND)
        given = slides[request.image]
        ref = SlideRef(sha256=given.sha256, mpp=given.mpp)
        jpeg = picture(self._workspace, ref, request.x_um, request.y_um)
        self._audit.note(call, [model, request.image], spec.accession)
        return TrainingPatch(jpeg=jpeg, side_um=_SIDE_PX * _MPP, slide_id=given.slide_id)


def picture(workspace: Workspace, ref: SlideRef, x_um: float, y_um: float) -> bytes:
    """A JPEG of the tissue around a point, moved in at the image's edges."""
    import simplejpeg

    with workspace.slide(ref) as slide:
        whole, x_px, y_px = slide.frame.whole(_MPP), x_um / _MPP, y_um / _MPP
        half_px = _SIDE_PX // 2
        if not (0 <= x_px < whole.width_px + half_px and 0 <= y_px < whole.height_px + half_px):
            raise SecondreadError("The patch is outside the image.")
        left, top = (
            max(min(int(middle) - half_px, end - _SIDE_PX), 0)
            for middle, end in ((x_px, whole.width_px), (y_px, whole.height_px))
        )
        rgb = slide.read(Window(left, top, _SIDE_PX, _SIDE_PX, _MPP), strict=False)
    return bytes(simplejpeg.encode_jpeg(rgb, 92))
