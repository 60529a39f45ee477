"""The models that a gateway holds, by the hash of their files, and which is the default."""

import hashlib
import re
from collections.abc import Sequence
from functools import lru_cache

from secondread.errors import Code, SecondreadError
from secondread.store import Store
from secondread.store.records import load, update
from secondread.v1.models_pb2 import Model
from secondread_gateway.models.files import ModelFile

_RECORDS, _DEFAULT = "models/records/", "models/default"


class Registry:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.file = lru_cache(2)(self._file)
        """A model's file, which callers share and must not change."""

    def add(self, data: bytes, training_job: str = "") -> Model:
        """Adding a model again changes nothing, and does not bring a retired one back."""
        sha256 = hashlib.sha256(data).hexdigest()
        if training_job:
            self._store.put(f"models/training/{sha256}", training_job.encode())
        if not self._store.exists(_RECORDS + sha256):
            model = Model(sha256=sha256, manifest=ModelFile.decode(data).manifest)
            model.manifest.ClearField("trained_on")
            self._store.put(self.file_key(sha256), data)
            self._store.create(_RECORDS + sha256, model.SerializeToString())
        return self.get(sha256)

    def get(self, sha256: str) -> Model:
        """With no hash, the default."""
        default = self._default()
        if not sha256 and not default:
            raise SecondreadError(
                "There is no default model. Name one with --model, or have an admin choose one "
                "with `secondread models default`.",
                Code.NOT_READY,
            )
        sha256 = sha256 or default
        valid = re.fullmatch("[0-9a-f]{64}", sha256)
        model = load(self._store, _RECORDS + sha256, Model) if valid else None
        if model is None:
            raise SecondreadError(
                "There is no such model. See `secondread models list`, or have an admin import it.",
                Code.NOT_FOUND,
            )
        model.is_default = sha256 == default
        return model

    def usable(self, sha256: str) -> Model:
        model = self.get(sha256)
        if model.retired:
            raise SecondreadError("That model has been retired. Use another.", Code.NOT_READY)
        return model

    def all(self) -> Sequence[Model]:
        default, keys = self._default(), [entry.key for entry in self._store.list(_RECORDS)]
        models = [Model.FromString(data) for data in self._store.each(self._store.get, keys)]
        for model in models:
            model.is_default = model.sha256 == default
        return models

    def file_key(self, sha256: str) -> str:
        return f"models/files/{sha256}"

    def _file(self, sha256: str) -> ModelFile:
        return ModelFile.decode(self._store.get(self.file_key(sha256)))

    def training_job(self, sha256: str) -> str | None:
        found = self._store.read(f"models/training/{sha256}")
        return found[0].decode() if found else None

    def retire(self, sha256: str) -> Model:
        def change(model: Model) -> bool:
            model.retired = True
            return True

        found = self.get(sha256)
        update(self._store, _RECORDS + found.sha256, Model, change)
        default, token = self._store.read(_DEFAULT) or (b"", "")
        if default.decode() == found.sha256:
            self._store.swap(_DEFAULT, b"", token)  # If another has been chosen since, it stays.
        return self.get(found.sha256)

    def make_default(self, sha256: str) -> Model:
        self._store.put(_DEFAULT, self.usable(sha256).sha256.encode())
        return self.get(sha256)

    def _default(self) -> str:
        found = self._store.read(_DEFAULT)
        return found[0].decode() if found else ""
