"""The encoders that a gateway holds, by name, and which is the default."""

import hashlib
from collections.abc import Sequence

from secondread.encoders import NO_ENCODER
from secondread.encoders.files import EncoderFile
from secondread.errors import Code, SecondreadError
from secondread.store import Store, records
from secondread.v1.models_pb2 import Encoder

_RECORDS, _FILES = "models/encoders/records/", "models/encoders/files/"
_DEFAULT = "models/encoders/default"


class EncoderRegistry:
    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, data: bytes) -> Encoder:
        """Adding an encoder again only mends a damaged copy. A name keeps its meaning."""
        encoder = EncoderFile.decode(data).encoder
        encoder.sha256, encoder.size_bytes = hashlib.sha256(data).hexdigest(), len(data)
        held = {one.name: one for one in self.all()}
        earlier = held.get(encoder.name)
        if earlier and earlier.fingerprint != encoder.fingerprint:
            raise SecondreadError(
                f"{encoder.name} is already an encoder with other weights or settings. Choose "
                "another name with --name, or remove that one first.",
                Code.CONFLICT,
            )
        if not (earlier and self._data(earlier)):
            self._store.put(_FILES + encoder.sha256, data)
            self._store.put(_RECORDS + encoder.name, records.encode(encoder))
        if not held:
            self.make_default(encoder.name)
        return self.get(encoder.name)

    def all(self) -> Sequence[Encoder]:
        """A damaged record counts as absent."""
        keys = [entry.key for entry in self._store.list(_RECORDS)]
        stored = self._store.each(self._store.get, keys)
        encoders = [one for data in stored if (one := records.decode(data, Encoder))]
        default = self._default() if encoders else ""
        for encoder in encoders:
            encoder.is_default = encoder.name == default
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
        name = name or self._default() or NO_ENCODER
        return None if name == NO_ENCODER else self.get(name)

    def file(self, encoder: Encoder) -> bytes:
        """The file of any encoder here with the same weights and settings."""
        for held in sorted(self.all(), key=lambda one: one.name != encoder.name):
            if held.fingerprint == encoder.fingerprint and (data := self._data(held)):
                return data
        raise SecondreadError(
            f"This needs the encoder {encoder.name}, which is missing or damaged. Add it with "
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

    def _data(self, encoder: Encoder) -> bytes | None:
        data, _ = self._store.read(_FILES + encoder.sha256) or (b"", "")
        return data if hashlib.sha256(data).hexdigest() == encoder.sha256 else None

    def _default(self) -> str:
        name, _ = self._store.read(_DEFAULT) or (b"", "")
        return name.decode(errors="replace")
