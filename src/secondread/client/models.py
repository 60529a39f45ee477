"""A gateway's models: `session.models`."""

import hashlib
import json
import os
import re
import zipfile
from pathlib import Path

from secondread import cards
from secondread.client import outputs
from secondread.client.connection import Connection
from secondread.client.files import naming, read_bytes
from secondread.client.inputs import Location
from secondread.errors import Code, SecondreadError
from secondread.limits import MAX_MODEL_BYTES
from secondread.store.base import CHUNK_BYTES
from secondread.v1 import gateway_pb2 as pb
from secondread.v1.models_pb2 import ListEncodersRequest, Model

STARTER = Path(__file__).parents[1] / "starter.model"
STARTER_WITH_ENCODER = STARTER.with_name("starter-encoder.model")
"""It names its encoder and does not hold it, so it is used only where that is the default."""

ModelSource = Model | Location


class Models:
    """The models in the store.

    A `model` is a file, a name, a hash or its first 12 digits, what `train` gave, or "starter".

    Example:
        >>> session.models.card("starter")["classes"]
        ['benign, malignant (mildest first)']
    """

    def __init__(self, connection: Connection) -> None:
        self._connection, self._stub = connection, connection.stub

    def add(self, model: ModelSource) -> Model:
        """The `model` as the gateway holds it. A file that it does not hold is imported."""
        if isinstance(model, Model):
            return self.get(model.sha256)
        if re.fullmatch("[0-9a-f]{64}", str(model)):
            return self.get(str(model))
        with naming(model):
            path = self._starter() if model == "starter" else Path(model)
            if not os.path.lexists(path) or path.is_dir():
                return self._named(str(model))
            data = read_bytes(path, MAX_MODEL_BYTES, "Check that it is a model.")
            try:
                return self.get(hashlib.sha256(data).hexdigest())
            except SecondreadError as error:
                if error.code != Code.NOT_FOUND:
                    raise
            starts = range(0, len(data), CHUNK_BYTES)
            requests = [pb.ImportModelRequest(data=data[n : n + CHUNK_BYTES]) for n in starts]
            return self._connection.patiently(lambda: self._stub.ImportModel(iter(requests)))

    def get(self, sha256: str = "") -> Model:
        """The model `sha256`, or the default. With no server and no default, the starter."""
        try:
            return self._connection.call(self._stub.GetModel, pb.GetModelRequest(sha256=sha256))
        except SecondreadError as error:
            if error.code == Code.NOT_READY and self._connection.local:
                return self.add("starter")
            raise

    def card(self, model: ModelSource | None = None) -> dict[str, list[str]]:
        """What `models show` prints, by heading. With no `model`, the default's."""
        return cards.card(self.add(model) if model else self.get())

    def list(self) -> list[Model]:
        """All of them, retired ones too."""
        return list(self._connection.call(self._stub.ListModels, pb.ListModelsRequest()).models)

    def export(self, sha256: ModelSource, out: Location) -> Path:
        """Write the file of the model `sha256`, which may be named in any way, to `out`."""
        request = pb.ExportModelRequest(sha256=self.add(sha256).sha256)
        return self._connection.patiently(
            lambda: outputs.save(Path(out), (c.data for c in self._stub.ExportModel(request)))
        )

    def retire(self, model: ModelSource) -> Model:
        """Keep new jobs from using `model`."""
        request = pb.RetireModelRequest(sha256=self.add(model).sha256)
        return self._connection.call(self._stub.RetireModel, request)

    def make_default(self, model: ModelSource) -> Model:
        """Choose `model` for analyses that name none."""
        request = pb.SetDefaultModelRequest(sha256=self.add(model).sha256)
        return self._connection.call(self._stub.SetDefaultModel, request)

    def _named(self, name: str) -> Model:
        """The one model with this name, or whose hash starts so. A retired one gives way."""
        found = [
            model
            for model in self.list()
            if name == model.manifest.name or (len(name) >= 12 and model.sha256.startswith(name))
        ]
        found = [model for model in found if not model.retired] or found
        if len(found) > 1:
            hashes = ", ".join(model.sha256[:12] for model in found)
            raise SecondreadError(f"{len(found)} models have this name. Give a hash: {hashes}.")
        if not found:
            raise SecondreadError(
                "There is no such file, and no model of that name. Check the path, or see "
                "`secondread models list`.",
                Code.NOT_FOUND,
            )
        return found[0]

    def _starter(self) -> Path:
        if not STARTER_WITH_ENCODER.exists():
            return STARTER
        held = self._connection.call(self._stub.ListEncoders, ListEncodersRequest()).encoders
        default = next((encoder for encoder in held if encoder.is_default), None)
        if default is None:
            return STARTER
        with zipfile.ZipFile(STARTER_WITH_ENCODER) as archive:
            needed = json.loads(archive.read("manifest.json"))["encoder"]["fingerprint"]
        return STARTER_WITH_ENCODER if default.fingerprint == needed else STARTER
