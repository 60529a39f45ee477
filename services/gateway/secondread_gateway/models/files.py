"""A model file: a zip of a manifest and named parts, each of which only its own service reads."""

import json
from dataclasses import dataclass

from google.protobuf import json_format

from secondread import archives
from secondread.blocks import BLOCKS, SQUARE_UM
from secondread.errors import SecondreadError
from secondread.v1.models_pb2 import Manifest

FORMAT = 2


@dataclass(frozen=True)
class ModelFile:
    """The parts are `segmenter`, `classifier`, and `codebook` and `encoder` if it uses them.

    The encoder's part may be left out, for a gateway that holds the same encoder.
    """

    manifest: Manifest
    parts: dict[str, bytes]

    def encode(self) -> bytes:
        fields = json_format.MessageToDict(self.manifest, preserving_proto_field_name=True)
        parts = {f"parts/{name}.zip": data for name, data in self.parts.items()}
        manifest = json.dumps(fields, indent=1, sort_keys=True).encode()
        return archives.pack({"manifest.json": manifest, **parts})

    @classmethod
    def decode(cls, data: bytes) -> "ModelFile":
        members = archives.unpack(data, "model")
        try:
            manifest = json_format.Parse(members["manifest.json"], Manifest(), True)
            _require_known(manifest)
            names = ["segmenter", "classifier"] + ["codebook"] * bool(manifest.recipe.size)
            names += ["encoder"] * ("parts/encoder.zip" in members)
            parts = {name: members[f"parts/{name}.zip"] for name in names}
        except (KeyError, ValueError, json_format.ParseError):
            raise archives.damaged("model") from None
        if manifest.format < 1 or not 2 <= len(set(manifest.classes)) == len(manifest.classes):
            raise archives.damaged("model")
        needed = {BLOCKS[block.name].part for block in manifest.recipe.blocks} - {""}
        if needed - {*parts, "encoder" * manifest.HasField("encoder")}:
            raise archives.damaged("model")
        if manifest.recipe.square_um != SQUARE_UM * bool(manifest.recipe.blocks):
            raise archives.damaged("model")
        return cls(manifest, parts)

    def without_encoder_weights(self) -> "ModelFile":
        parts = {name: data for name, data in self.parts.items() if name != "encoder"}
        return ModelFile(self.manifest, parts)


def _require_known(manifest: Manifest) -> None:
    unknown = [f"format {manifest.format}"] * (manifest.format > FORMAT) + [
        f"version {block.version} of the block {block.name[:40]!r}"
        for block in manifest.recipe.blocks
        if block.name not in BLOCKS or block.version != BLOCKS[block.name].version
    ]
    if unknown:
        raise SecondreadError(
            f"The model has {unknown[0]}, from a later release of secondread. Upgrade to use it."
        )
