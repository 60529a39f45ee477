"""A gateway's encoders: `session.encoders`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypedDict, Unpack

from secondread.client import outputs
from secondread.client.connection import Connection
from secondread.client.files import naming, read_bytes
from secondread.client.inputs import Location
from secondread.encoders import DEFAULT_SOURCE
from secondread.encoders.files import EncoderFile, check_name
from secondread.errors import SecondreadError
from secondread.limits import MAX_ENCODER_BYTES
from secondread.store.base import CHUNK_BYTES
from secondread.v1 import models_pb2 as pb
from secondread.v1.models_pb2 import Encoder


class EncoderOptions(TypedDict, total=False):
    """Settings of a conversion, in place of those in the model's own files.

    `mpp` is the resolution to read at, and `size` the input's side in pixels. `mean` and `std`
    are three shares each. `options` are arguments for the library that builds the model.
    """

    mpp: float | None
    size: int | None
    mean: Sequence[float] | None
    std: Sequence[float] | None
    options: Mapping[str, str] | None


class Encoders:
    """Pretrained image networks, whose embeddings `auto` can learn from."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._stub = connection, connection.stub

    def add(
        self,
        source: Location = DEFAULT_SOURCE,
        *,
        name: str | None = None,
        **settings: Unpack[EncoderOptions],
    ) -> Encoder:
        """Add a Hugging Face repository, a model's folder, or a file from `convert`.

        The first encoder becomes the default. Only a file needs no PyTorch.

        Args:
            source: By default, facebook/dinov2-small.
            name: What `train` calls it. By default, the last part of `source`.
            settings: See `EncoderOptions`.
        """
        self.list()  # A server that is not there should be found before the work is done.
        data = _file_of(source, name, settings).encode()
        starts = range(0, len(data), CHUNK_BYTES)
        return self._connection.patiently(
            lambda: self._stub.ImportEncoder(
                pb.ImportEncoderRequest(data=data[n : n + CHUNK_BYTES]) for n in starts
            )
        )

    def list(self) -> list[Encoder]:
        """All encoders, by name."""
        listed = self._connection.call(self._stub.ListEncoders, pb.ListEncodersRequest())
        return list(listed.encoders)

    def make_default(self, name: str) -> Encoder:
        """Choose the encoder for training that names none. With "none" there is no default."""
        request = pb.SetDefaultEncoderRequest(name=outputs.as_text(name))
        return self._connection.call(self._stub.SetDefaultEncoder, request)

    def remove(self, name: str) -> Encoder:
        """Models that were trained with it keep their own copy."""
        request = pb.RemoveEncoderRequest(name=outputs.as_text(name))
        return self._connection.call(self._stub.RemoveEncoder, request)

    @staticmethod
    def convert(
        source: Location,
        out: Location,
        *,
        name: str | None = None,
        **settings: Unpack[EncoderOptions],
    ) -> Encoder:
        """Write an encoder file, to `add` where there is no PyTorch or no network."""
        outputs.prepare_folder(Path(out).parent)
        file = _file_of(source, name, settings)
        outputs.save(Path(out), [file.encode()])
        return file.encoder


def _file_of(source: Location, name: str | None, settings: EncoderOptions) -> EncoderFile:
    with naming(source):
        if not Path(source).is_file():
            from secondread.encoders.conversion import convert

            return convert(str(source), name, **settings)
        if any(settings.values()):
            raise SecondreadError("A converted encoder's settings are fixed. Give only --name.")
        data = read_bytes(Path(source), MAX_ENCODER_BYTES, "Check that it is an encoder.")
        file = EncoderFile.decode(data)
        file.encoder.name = check_name(name or file.encoder.name)
        return file
