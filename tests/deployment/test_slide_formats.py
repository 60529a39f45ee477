"""Every format gives the same result from an object store as from a file."""

import numpy as np
import pytest
from PIL import Image

import secondread
from secondread import synthetic
from secondread.v1 import gateway_pb2 as pb
from tests.core.slide_files import write_dicom
from tests.core.vendor_files import WRITERS, write_ome
from tests.deployment.gateway_lab import PRIVATE, SCANS

pytest_plugins = ["tests.deployment.gateway_lab"]
pytestmark = pytest.mark.servers


def write_plain(path, pixels, kind):
    Image.fromarray(pixels).save(path, kind, dpi=(50_800, 50_800))
    return path


FORMATS = WRITERS | {
    "ome": lambda path, rgb: write_ome(path, rgb, rgb[:192, ::-1], mpps=(0.5, 0.5)),
    "png": lambda path, rgb: write_plain(path, rgb, "png"),
    "jpeg": lambda path, rgb: write_plain(path, rgb, "jpeg"),
}


def tissue(seed):
    return np.ascontiguousarray(synthetic.field(True, seed, width_px=256, height_px=256).rgb)


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    with secondread.connect(store=tmp_path_factory.mktemp("embedded") / "store") as session:
        yield session


def assert_same(ours, theirs):
    assert ours.nuclei > 0 and not ours.HasField("error")
    for name in (
        "slide_sha256",
        "status",
        "label",
        "nuclei",
        "frame",
        "origin",
        "scenes",
        "coverage",
    ):
        assert getattr(ours, name) == getattr(theirs, name), name
    assert dict(ours.probabilities) == pytest.approx(dict(theirs.probabilities))


def test_each_format_gives_the_same_result_uploaded(lab, lab_model, embedded, tmp_path):
    pixels = tissue(1)
    paths = [write(tmp_path / f"{PRIVATE} {name}", pixels) for name, write in FORMATS.items()]
    paths = [path.parent if path.suffix == ".dcm" else path for path in paths]
    local = embedded.analyze(paths, tmp_path / "local", model=lab_model)
    with lab.session() as session:
        deployed = session.analyze(paths, tmp_path / "deployed", model=lab_model)
    for ours, theirs in zip(deployed, local, strict=True):
        assert ours.error is None and theirs.error is None, ours.name
        assert_same(ours.result, theirs.result)
    assert not [key for key in lab.contents() if PRIVATE in key or ".dat" in key]


@pytest.mark.parametrize("name", ["mirax", "dicom", "philips"])
def test_a_slide_in_the_laboratorys_bucket_gives_the_same_result(
    lab, lab_model, embedded, tmp_path, name
):
    """MIRAX is named by its .mrxs alone, and DICOM by all its instances, the label among them."""
    (folder := tmp_path / name).mkdir()
    path = WRITERS[name](folder / PRIVATE, tissue(2))
    if name == "dicom":
        write_dicom(path.with_name("label.dcm"), tissue(3), flavour="LABEL")
    keys = {file: str(file.relative_to(tmp_path)) for file in folder.rglob("*") if file.is_file()}
    for file, key in keys.items():
        lab.stack.store(SCANS).put(key, file.read_bytes())
    named = keys.values() if name == "dicom" else [keys[path]]
    request = pb.RegisterSlideRequest(uris=[f"s3://{SCANS}/{key}" for key in named])
    sha256 = lab.caller.stub.RegisterSlide(request).sha256

    (local,) = embedded.analyze(path, tmp_path / "local", model=lab_model, mpp=0.5)
    (deployed,) = lab.caller.finished(lab.caller.submit(sha256)).result.slides
    assert_same(deployed, local.result)
    assert not list(lab.store.list(f"slides/{sha256}/source/"))
