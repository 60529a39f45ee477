"""Importing, exporting, listing and retiring models and encoders, and choosing the defaults."""

from collections.abc import Iterable, Iterator

from secondread.errors import Code, SecondreadError
from secondread.limits import MAX_ENCODER_BYTES, MAX_MODEL_BYTES
from secondread.serving.service import Call
from secondread.store import Store
from secondread.store.base import CHUNK_BYTES
from secondread.v1 import gateway_pb2 as pb
from secondread.v1.models_pb2 import (
    Encoder,
    ImportEncoderRequest,
    ListEncodersRequest,
    ListEncodersResponse,
    Model,
    RemoveEncoderRequest,
    SetDefaultEncoderRequest,
)
from secondread_gateway.api.audit import Audit
from secondread_gateway.models.encoders import EncoderRegistry
from secondread_gateway.models.registry import Registry


class Models:
    def __init__(self, store: Store, registry: Registry, audit: Audit) -> None:
        self._store, self._registry, self._audit = store, registry, audit

    def import_file(self, requests: Iterator[pb.ImportModelRequest], call: Call) -> Model:
        data = _joined((request.data for request in requests), MAX_MODEL_BYTES, "A model")
        return self._noted(self._registry.add(data), call)

    def export(self, request: pb.ExportModelRequest, call: Call) -> Iterator[pb.Chunk]:
        model = self._noted(self._registry.get(request.sha256), call)
        data = self._registry.data(model.sha256)
        return (pb.Chunk(data=data[n : n + CHUNK_BYTES]) for n in range(0, len(data), CHUNK_BYTES))

    def get(self, request: pb.GetModelRequest, call: Call) -> Model:
        model = self._registry.get(request.sha256)
        self._registry.data(model.sha256)  # Refuses a damaged copy, so that it is sent again.
        return model

    def list(self, request: pb.ListModelsRequest, call: Call) -> pb.ListModelsResponse:
        return pb.ListModelsResponse(models=self._registry.all())

    def retire(self, request: pb.RetireModelRequest, call: Call) -> Model:
        return self._noted(self._registry.retire(_named(request.sha256)), call)

    def set_default(self, request: pb.SetDefaultModelRequest, call: Call) -> Model:
        return self._noted(self._registry.make_default(_named(request.sha256)), call)

    def _noted(self, model: Model, call: Call) -> Model:
        self._audit.note(call, [model.sha256])
        return model


class Encoders:
    def __init__(self, registry: EncoderRegistry, audit: Audit) -> None:
        self._registry, self._audit = registry, audit

    def import_file(self, requests: Iterator[ImportEncoderRequest], call: Call) -> Encoder:
        data = _joined((request.data for request in requests), MAX_ENCODER_BYTES, "An encoder")
        return self._noted(self._registry.add(data), call)

    def list(self, request: ListEncodersRequest, call: Call) -> ListEncodersResponse:
        return ListEncodersResponse(encoders=self._registry.all())

    def set_default(self, request: SetDefaultEncoderRequest, call: Call) -> Encoder:
        return self._noted(self._registry.make_default(request.name), call)

    def remove(self, request: RemoveEncoderRequest, call: Call) -> Encoder:
        return self._noted(self._registry.remove(request.name), call)

    def _noted(self, encoder: Encoder, call: Call) -> Encoder:
        self._audit.note(call, filter(None, [encoder.sha256]))
        return encoder


def _joined(chunks: Iterable[bytes], limit_bytes: int, what: str) -> bytes:
    data = bytearray()
    for chunk in chunks:
        data += chunk
        if len(data) > limit_bytes:
            message = f"{what} file may be at most {limit_bytes >> 20:,} MiB."
            raise SecondreadError(message, Code.TOO_LARGE)
    return bytes(data)


def _named(sha256: str) -> str:
    if not sha256:
        raise SecondreadError("Name the model by its sha256.")
    return sha256
