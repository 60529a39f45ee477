"""Write the folder of the current format, before it is released: python -m tests.formats.write"""

import json
import shutil
import tempfile
import zipfile
from pathlib import Path

from PIL import Image

import secondread
from secondread import synthetic
from secondread_gateway.models.files import FORMAT
from tests.encoders.small import encoder_file

HERE = Path(__file__).parent


def write(folder, scratch):
    cohort = synthetic.write_cohort(scratch / "cohort", patients=40, width_px=320)
    field = synthetic.field(True, 7001, width_px=320, height_px=320, patient=7001)
    Image.fromarray(field.rgb).save(folder / "field.jpg", quality=95, subsampling=0)
    encoder, expected = encoder_file(folder / "small.encoder"), {}
    with secondread.connect(store=scratch / "training") as session:
        session.train(cohort, folder / "auto.model", name="Released")
        session.train(cohort, folder / "mil-svm.model", method="mil-svm")
        session.train(cohort, folder / "knn3.model", method="knn3", size=12, sample_px=2048)
        session.calibrate(HERE / "format-1/auto.model", cohort_after(scratch), folder / "old.model")
        session.encoders.add(encoder)
        session.train(cohort, folder / "encoder.model", size=12)
        for model in sorted(folder.glob("*.model")):
            result = session.analyze(folder / "field.jpg", model=model, mpp=0.5)[0].result
            probability = round(result.probabilities[result.label], 4)
            expected[model.name] = [result.status.name, result.label, probability]
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")

    store = scratch / "store"
    with secondread.connect(store=store) as session:
        session.encoders.add(encoder)
        model = folder / "auto.model"
        session.analyze(folder / "field.jpg", model=model, mpp=0.5, accession="case-1")
    with zipfile.ZipFile(folder / "store.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(store.rglob("*")):
            name = path.relative_to(store)
            if path.is_file() and not {"cache", "source", "artefacts"} & {*name.parts}:
                archive.write(path, name)


def cohort_after(scratch):
    """Patients whom no released model has seen."""
    return synthetic.write_cohort(scratch / "later", patients=16, seed=9, width_px=320)


if __name__ == "__main__":
    folder = HERE / f"format-{FORMAT}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        write(folder, Path(scratch))
