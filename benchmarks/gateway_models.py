"""The methods for encoders and training patches, for `methods` in benchmarks/gateway.py."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from secondread.client.session import Session
from secondread.store.base import CHUNK_BYTES
from secondread.synthetic import write_slide
from secondread.v1 import models_pb2 as pb
from tests.encoders.small import encoder_file


def time_encoders(measure: Callable[..., Any], stub: Any, folder: Path, scale: int) -> None:
    def imported(number: int) -> Any:
        data = encoder_file(folder / f"encoder-{number}.encoder", number).read_bytes()
        starts = range(0, len(data), CHUNK_BYTES)
        return iter([pb.ImportEncoderRequest(data=data[at : at + CHUNK_BYTES]) for at in starts])

    usual = "2 encoders of one layer"
    others = [stub.ImportEncoder(imported(number)).name for number in range(1, 2 * scale)]
    name = measure("ImportEncoder", usual, imported(0)).name
    measure("ListEncoders", usual, pb.ListEncodersRequest())
    measure("SetDefaultEncoder", usual, pb.SetDefaultEncoderRequest(name=name))
    measure("RemoveEncoder", usual, pb.RemoveEncoderRequest(name=name))
    for other in others:
        stub.RemoveEncoder(pb.RemoveEncoderRequest(name=other))


def time_training_patch(
    measure: Callable[..., Any], session: Session, folder: Path, scale: int, side_px: int
) -> None:
    """The patch is from the first slide of a cohort, whose area grows with `scale`."""
    cohort = folder / f"cohort-{scale}"
    cohort.mkdir()
    rows = ["path,patient,label"]
    for number in range(6):
        side, worse = round(side_px * scale**0.5) if number == 0 else 256, number % 2 == 1
        path = cohort / f"{number}.tiff"
        write_slide(path, width_px=side, height_px=side, seed=number, malignant=worse)
        rows.append(f"{path.name},{number},{'malignant' if worse else 'benign'}")
    (cohort / "cohort.csv").write_text("\n".join(rows))
    model = session.train(cohort / "cohort.csv").sha256
    image = session.connection.register(cohort / "0.tiff")
    request = pb.GetTrainingPatchRequest(model=model, image=image, x_um=64, y_um=64)
    measure("GetTrainingPatch", f"a slide of {side_px} pixels square", request)
