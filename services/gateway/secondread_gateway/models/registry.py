"""The models that a gateway holds, by the hash of their files, and which is the default."""

import hashlib
import re
from collections.abc import Sequence
from functools import lru_cache

from secondread.errors import Code, SecondreadError
from secondread.store import Store
from secondread.store.records import load, update
from secondread.v1.models_pb2 import Model
from secondread_gateway.models.encoders import EncoderRegistry
from secondread_gateway.models.files import ModelFile

_RECORDS, _FILES, _DEFAULT = "models/records/", "models/files/", "models/default"


class Registry:
    def __init__(self, store: Store) -> None:
        self._store, self.encoders = store, EncoderRegistry(store)
        self.file = lru_cache(2)(self._file)
        """A model's file, which callers share and must not change."""

    def add(self, data: bytes, training_job: str = "") -> Model:
        """Adding a model again replaces a damaged copy, and does not bring a retired one back."""
        sha256 = hashlib.sha256(data).hexdigest()
        if training_job:
            self._store.put(f"models/training/{sha256}", training_job.encode())
        manifest = ModelFile.decode(data).manifest
        manifest.ClearField("trained_on")
        manifest.ClearField("calibrated_on")

        def describe(model: Model) -> bool:
            sound = Model(sha256=sha256, manifest=manifest, retired=model.retired)
            changed = model != sound
            model.CopyFrom(sound)
            return changed

        if (self._store.read(_FILES + sha256) or (None,))[0] != data:
            self._store.put(_FILES + sha256, data)
        update(self._store, _RECORDS + sha256, Model, describe)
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
        if model is None or model.sha256 != sha256 or not model.manifest.classes:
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
        found = self._store.each(lambda key: load(self._store, key, Model), keys)
        models = [model for model in found if model and model.sha256]
        for model in models:
            model.is_default = model.sha256 == default
        return models

    def data(self, sha256: str) -> bytes:
        """A model's file. A damaged one counts as absent, so a client that has it sends it."""
        found = self._store.read(_FILES + sha256)
        if found is None or hashlib.sha256(found[0]).hexdigest() != sha256:
            raise SecondreadError(
                "The store's copy of this model is damaged. Replace it with "
                "`secondread models import FILE`.",
                Code.NOT_FOUND,
            )
        return found[0]

    def _file(self, sha256: str) -> ModelFile:
        model = ModelFile.decode(self.data(sha256))
        if model.manifest.HasField("encoder") and "encoder" not in model.parts:
            model.parts["encoder"] = self.encoders.file(model.manifest.encoder)
        return model

    def training_job(self, sha256: str) -> str | None:
        """The job that trained or calibrated it, if that ran here."""
        found = self._store.read(f"models/training/{sha256}")
        return found[0].decode(errors="replace") if found else None

    def retire(self, sha256: str) -> Model:
        def change(model: Model) -> bool:
            model.retired = True
            return True

        found = self.get(sha256)
        update(self._store, _RECORDS + found.sha256, Model, change)
        default, token = self._store.read(_DEFAULT) or (b"", "")
        if default == found.sha256.encode():
            self._store.swap(_DEFAULT, b"", token)  # If another has been chosen since, it stays.
        return self.get(found.sha256)

    def make_default(self, sha256: str) -> Model:
        self._store.put(_DEFAULT, self.usable(sha256).sha256.encode())
        return self.get(sha256)

    def _default(self) -> str:
        found = self._store.read(_DEFAULT)
        return found[0].decode(errors="replace") if found else ""
