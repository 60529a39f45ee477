import subprocess
import sys

import pytest

import secondread
from secondread import SecondreadError, synthetic
from secondread.client import models
from secondread.encoders.files import EncoderFile
from secondread.encoders.network import Network
from secondread_gateway.models.files import ModelFile
from tests.encoders.small import encoder_file


@pytest.fixture
def session(tmp_path):
    with secondread.connect(store=tmp_path / "store") as opened:
        yield opened


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with a cohort, an encoder, a model with it, and the notes of one without."""
    folder = tmp_path_factory.mktemp("trained")
    cohort = synthetic.write_cohort(folder, patients=8, width_px=256)
    with secondread.connect(store=folder / "store") as opened:
        without = opened.train(cohort, folder / "without.model")
        opened.encoders.add(encoder_file(folder / "small.encoder"))
        opened.train(cohort, folder / "with.model")
        opened.train(cohort, folder / "none.model", encoder="none")
        opened.encoders.remove("small")
    return folder, without.manifest.notes


def states(session):
    return [(one.name, one.is_default) for one in session.encoders.list()]


def test_the_first_encoder_is_the_default_and_a_name_keeps_its_meaning(session, tmp_path):
    first, second = encoder_file(tmp_path / "b.encoder"), encoder_file(tmp_path / "a.encoder", 1)
    for path in first, second, first:
        session.encoders.add(path)
    assert states(session) == [("a", False), ("b", True)]
    with pytest.raises(SecondreadError, match="already an encoder with other weights"):
        session.encoders.add(second, name="b")

    session.encoders.make_default("a")
    session.encoders.remove("a")
    assert states(session) == [("b", False)]
    with pytest.raises(SecondreadError, match="the choices are b, none"):
        session.encoders.make_default("a")


@pytest.mark.parametrize("folder", ["files", "records"])
def test_adding_an_encoder_again_mends_a_damaged_copy(session, tmp_path, folder):
    file = encoder_file(tmp_path / "small.encoder")
    session.encoders.add(file)
    (stored,) = (tmp_path / "store/models/encoders" / folder).glob("[!.]*")
    sound = stored.read_bytes()
    stored.write_bytes(sound[:-9])
    session.encoders.add(file)

    assert stored.read_bytes() == sound and states(session) == [("small", True)]


def test_what_cannot_be_an_encoder_is_refused_with_its_cause(session, tmp_path):
    def refusal(source, **options):
        with pytest.raises(SecondreadError) as caught:
            session.encoders.add(source, **options)
        assert caught.value.exit_status == 2 and not states(session)
        return caught.value.message

    sound = encoder_file(tmp_path / "small.encoder")
    (tmp_path / "cut").write_bytes(sound.read_bytes()[:-30])
    assert "not a secondread encoder" in refusal(tmp_path / "cut")
    assert "not a secondread encoder" in refusal(models.STARTER)
    assert "cannot be named" in refusal(sound, name="../x") + refusal(sound, name="none")
    assert "settings are fixed" in refusal(sound, mpp=0.5)
    assert "µm per pixel" in refusal(encoder_file(tmp_path / "x", mpp=20))
    assert "pip install" in refusal(tmp_path, name="folder")
    for onnx, side_px in (b"not ONNX", 64), (EncoderFile.decode(sound.read_bytes()).onnx, 32):
        with pytest.raises(SecondreadError, match="damaged"):
            Network(onnx, side_px, 2)


def test_a_model_with_no_encoder_holds_none_and_is_told_what_one_would_add(trained):
    folder, notes = trained
    assert any("secondread encoders add" in note for note in notes)
    assert (folder / "none.model").read_bytes() == (folder / "without.model").read_bytes()
    model = ModelFile.decode((folder / "without.model").read_bytes())
    assert "encoder" not in model.parts and not model.manifest.HasField("encoder")


def test_a_model_with_an_encoder_is_one_file_that_needs_no_pytorch(trained, tmp_path):
    folder, _ = trained
    program = f"""
import sys, secondread
with secondread.connect(store="store") as session:
    images = [{str(folder)!r} + f"/synthetic-00{{n}}-1.jpg" for n in (1, 2)]
    found = session.analyze(images, "out", model={str(folder / "with.model")!r}, mpp=0.5)
print(*(one.result.label for one in found), "torch" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)

    assert done.stdout.split() == [b"benign", b"malignant", b"False"], done.stderr
    assert list((tmp_path / "store").glob("slides/*/cache/block-embedding/*"))


def test_the_starter_uses_the_default_encoder_only_if_it_is_the_one_that_it_names(
    trained, session, tmp_path, monkeypatch
):
    folder, _ = trained
    light = tmp_path / "light.model"
    whole = ModelFile.decode((folder / "with.model").read_bytes())
    light.write_bytes(whole.without_encoder_weights().encode())
    monkeypatch.setattr(models, "STARTER_WITH_ENCODER", light)
    image = folder / "synthetic-002-1.jpg"

    assert not session.models.get().manifest.HasField("encoder")
    with pytest.raises(SecondreadError, match="needs the encoder small"):
        session.features(folder / "cohort.csv", tmp_path / "f.csv", model=light)
    session.encoders.add(encoder_file(tmp_path / "other.encoder", 1))
    assert not session.models.get().manifest.HasField("encoder")
    session.encoders.make_default(session.encoders.add(folder / "small.encoder", name="ours").name)
    (named,) = session.analyze(image, tmp_path / "named", mpp=0.5)
    (held,) = session.analyze(image, tmp_path / "held", mpp=0.5, model=folder / "with.model")

    assert named.result.model_sha256 == session.models.add(light).sha256
    assert named.result.probabilities == held.result.probabilities


def test_an_encoder_that_would_go_unused_or_is_not_there_is_refused(trained, session):
    cohort = trained[0] / "cohort.csv"
    with pytest.raises(SecondreadError, match="no encoder named 'uni'"):
        session.train(cohort, encoder="uni")
    with pytest.raises(SecondreadError, match="--encoder needs --method auto"):
        session.train(cohort, encoder="uni", method="mil-svm")
    with pytest.raises(SecondreadError, match="needs an encoder or an `embeddings` column"):
        session.train(cohort, features="embedding")
