"""A model file: a zip of a manifest and named parts, each of which only its own service reads."""

import json
from dataclasses import dataclass

from google.protobuf import json_format

from secondread import archives
from secondread.errors import SecondreadError
from secondread.v1.models_pb2 import Manifest

FORMAT = 1


@dataclass(frozen=True)
class ModelFile:
    """The parts are `segmenter`, `classifier` and, with textons, `codebook`."""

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
            if manifest.format > FORMAT:
                raise SecondreadError(
                    f"The model has format {manifest.format}, from a later release of secondread. "
                    "Upgrade to use it."
                )
            names = ["segmenter", "classifier"] + ["codebook"] * bool(manifest.recipe.size)
            parts = {name: members[f"parts/{name}.zip"] for name in names}
        except (KeyError, ValueError, json_format.ParseError):
            raise archives.damaged("model") from None
        if manifest.format < 1 or not 2 <= len(set(manifest.classes)) == len(manifest.classes):
            raise archives.damaged("model")
        return cls(manifest, parts)
