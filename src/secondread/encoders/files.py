"""An encoder file: a zip of what the encoder says of itself, and its network."""

import json
import re
from dataclasses import dataclass

from google.protobuf import json_format

from secondread import archives, limits
from secondread.encoders import NO_ENCODER
from secondread.errors import SecondreadError
from secondread.v1.models_pb2 import Encoder

FORMAT = 1
MIN_SIDE_PX, MAX_SIDE_PX = 32, 2048


@dataclass(frozen=True)
class EncoderFile:
    """`onnx` takes (n, side, side, 3) RGB bytes, and gives (n, channels, rows, columns) maps.

    In some networks n can only be 1.
    """

    encoder: Encoder
    onnx: bytes

    def encode(self) -> bytes:
        fields = json_format.MessageToDict(self.encoder, preserving_proto_field_name=True)
        settings = json.dumps({"format": FORMAT, **fields}, indent=1, sort_keys=True)
        return archives.pack({"encoder.json": settings.encode(), "network.onnx": self.onnx})

    @classmethod
    def decode(cls, data: bytes) -> "EncoderFile":
        members = archives.unpack(data, "encoder")
        try:
            fields = json.loads(members["encoder.json"])
            if fields["format"] > FORMAT:
                raise SecondreadError(
                    "The encoder is from a later release of secondread. Upgrade to use it."
                )
            file = cls(json_format.ParseDict(fields, Encoder(), True), members["network.onnx"])
        except (KeyError, TypeError, ValueError, RecursionError, json_format.ParseError):
            raise archives.damaged("encoder") from None
        if not (file.encoder.channels and file.encoder.fingerprint):
            raise archives.damaged("encoder")
        check_name(file.encoder.name)
        check_input(file.encoder.side_px, file.encoder.mpp)
        return file


def check_name(name: str) -> str:
    if name == NO_ENCODER or not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,79}", name):
        raise SecondreadError(
            f"An encoder cannot be named {name[:80]!r}. A name is up to 80 letters, digits, dots "
            f"and dashes, and is not {NO_ENCODER}. Choose one with --name."
        )
    return name


def check_input(side_px: int, mpp: float | None) -> None:
    if not MIN_SIDE_PX <= side_px <= MAX_SIDE_PX:
        raise SecondreadError(
            f"An encoder's input is {MIN_SIDE_PX} to {MAX_SIDE_PX:,} pixels a side, not "
            f"{side_px:,}. Give it with --size."
        )
    if mpp is not None and not limits.MIN_MPP <= mpp <= limits.MAX_MPP:
        raise SecondreadError(
            f"An encoder reads at {limits.MIN_MPP} to {limits.MAX_MPP:g} µm per pixel, not "
            f"{mpp:g}. Give it with --mpp: a network trained at 20× takes 0.5."
        )
