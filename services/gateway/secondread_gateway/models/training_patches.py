"""Pictures of the tissue that a model was trained on: made when asked for, and never stored."""

import math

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
        import simplejpeg

        model = self._registry.get(request.model).sha256
        spec = require_training(training_of(self._ledger, self._registry, model))
        slides = {image.input.sha256: image.input for image in spec.training.cohort}
        if request.image not in self._registry.file(model).manifest.trained_on:
            raise SecondreadError("The model was not trained on that image.", Code.NOT_FOUND)
        with self._workspace.slide(
            SlideRef(sha256=request.image, mpp=slides[request.image].mpp)
        ) as slide:
            whole, x_px, y_px = slide.frame.whole(_MPP), request.x_um / _MPP, request.y_um / _MPP
            if not (0 <= x_px <= whole.width_px and 0 <= y_px <= whole.height_px):
                raise SecondreadError("The patch's middle is outside the image.")
            self._audit.note(call, [model, request.image], spec.accession)
            middle = Window(math.floor(x_px), math.floor(y_px), 0, 0, _MPP)
            rgb = slide.read(middle.padded(_SIDE_PX // 2), strict=False)
        return TrainingPatch(
            jpeg=simplejpeg.encode_jpeg(rgb, 92),
            side_um=_SIDE_PX * _MPP,
            slide_id=slides[request.image].slide_id,
        )
