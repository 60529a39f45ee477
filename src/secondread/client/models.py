"""A gateway's models: `session.models`."""

import hashlib
import re
from pathlib import Path

from secondread.client import outputs
from secondread.client.connection import Connection
from secondread.client.files import naming, read_bytes
from secondread.client.inputs import Location
from secondread.errors import Code, SecondreadError
from secondread.limits import MAX_MODEL_BYTES
from secondread.store.base import CHUNK_BYTES
from secondread.v1 import gateway_pb2 as pb
from secondread.v1.models_pb2 import Model

STARTER = Path(__file__).parents[1] / "starter.model"


class Models:
    """A model is named by its file, by its hash, or as "starter" for the bundled one."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._stub = connection, connection.stub

    def add(self, model: Location) -> Model:
        """The model as the gateway holds it. A file that it does not hold is imported."""
        if re.fullmatch("[0-9a-f]{64}", str(model)):
            return self.get(str(model))
        with naming(model):
            path = STARTER if model == "starter" else Path(model)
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
        """With no hash, the default. With no server and no default, the starter model."""
        try:
            return self._connection.call(self._stub.GetModel, pb.GetModelRequest(sha256=sha256))
        except SecondreadError as error:
            if error.code == Code.NOT_READY and self._connection.local:
                return self.add("starter")
            raise

    def list(self) -> list[Model]:
        return list(self._connection.call(self._stub.ListModels, pb.ListModelsRequest()).models)

    def export(self, sha256: str, out: Location) -> Path:
        request = pb.ExportModelRequest(sha256=self.add(sha256).sha256)
        return self._connection.patiently(
            lambda: outputs.save(Path(out), (c.data for c in self._stub.ExportModel(request)))
        )

    def retire(self, model: Location) -> Model:
        request = pb.RetireModelRequest(sha256=self.add(model).sha256)
        return self._connection.call(self._stub.RetireModel, request)

    def make_default(self, model: Location) -> Model:
        request = pb.SetDefaultModelRequest(sha256=self.add(model).sha256)
        return self._connection.call(self._stub.SetDefaultModel, request)
