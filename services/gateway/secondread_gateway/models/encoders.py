"""The encoders that a gateway holds, by name, and which is the default."""

import hashlib
from collections.abc import Sequence

from secondread.encoders import NO_ENCODER
from secondread.encoders.files import EncoderFile
from secondread.errors import Code, SecondreadError
from secondread.store import Store
from secondread.v1.models_pb2 import Encoder

_RECORDS, _FILES = "models/encoders/records/", "models/encoders/files/"
_DEFAULT = "models/encoders/default"


class EncoderRegistry:
    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, data: bytes) -> Encoder:
        """Adding an encoder again changes nothing, and a name never comes to mean another."""
        encoder = EncoderFile.decode(data).encoder
        encoder.sha256, encoder.size_bytes = hashlib.sha256(data).hexdigest(), len(data)
        held = {one.name: one for one in self.all()}
        if encoder.name not in held:
            self._store.put(_FILES + encoder.sha256, data)
            self._store.create(_RECORDS + encoder.name, encoder.SerializeToString())
            if not held:
                self.make_default(encoder.name)
        if (added := self.get(encoder.name)).fingerprint != encoder.fingerprint:
            raise SecondreadError(
                f"{encoder.name} is already an encoder with other weights or settings. Choose "
                "another name with --name, or remove that one first.",
                Code.CONFLICT,
            )
        return added

    def all(self) -> Sequence[Encoder]:
        keys = [entry.key for entry in self._store.list(_RECORDS)]
        encoders = [Encoder.FromString(data) for data in self._store.each(self._store.get, keys)]
        default = self._store.read(_DEFAULT) if encoders else None
        for encoder in encoders:
            encoder.is_default = default is not None and encoder.name == default[0].decode()
        return encoders

    def get(self, name: str) -> Encoder:
        encoders = {one.name: one for one in self.all()}
        if name not in encoders:
            raise SecondreadError(
                f"There is no encoder named {name[:80]!r}; the choices are "
                f"{', '.join([*encoders, NO_ENCODER])}. Add one with `secondread encoders add`.",
                Code.NOT_FOUND,
            )
        return encoders[name]

    def chosen(self, name: str) -> Encoder | None:
        """What `Recipe.encoder` asks for."""
        if not name:
            return next((one for one in self.all() if one.is_default), None)
        return None if name == NO_ENCODER else self.get(name)

    def file(self, encoder: Encoder) -> bytes:
        """The file of any encoder here with the same weights and settings."""
        for held in sorted(self.all(), key=lambda one: one.name != encoder.name):
            if held.fingerprint == encoder.fingerprint:
                return self._store.get(_FILES + held.sha256)
        raise SecondreadError(
            f"The model needs the encoder {encoder.name}, which is not here. Add it with "
            f"`secondread encoders add {encoder.source or 'FOLDER'}`.",
            Code.NOT_READY,
        )

    def make_default(self, name: str) -> Encoder:
        if name == NO_ENCODER:
            self._store.delete(_DEFAULT)
            return Encoder()
        self._store.put(_DEFAULT, self.get(name).name.encode())
        return self.get(name)

    def remove(self, name: str) -> Encoder:
        encoder = self.get(name)
        if encoder.is_default:
            self._store.delete(_DEFAULT)
        self._store.delete(_RECORDS + encoder.name)
        self._store.delete(_FILES + encoder.sha256)
        return encoder
