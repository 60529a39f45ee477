"""Run each kind of work once, as the image is built, so that numba's cache holds its kernels."""

import tempfile
from pathlib import Path

import secondread
from secondread.synthetic import write_cohort, write_slide


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        slide, model = folder / "slide.tiff", folder / "trained.model"
        write_slide(slide, width_px=2304, height_px=2304, mpp=0.4, lesions=1)
        cohort = write_cohort(folder / "cohort", patients=8, width_px=512, height_px=512)
        with secondread.connect(store=folder / "store") as session:
            session.train(cohort, model, size=32)
            outcomes = [
                *session.analyze(slide, folder / "starter", nuclei=True),
                *session.analyze(slide, folder / "trained", model=model),
                *session.segment(slide, folder / "nuclei", segmenter="stain"),
            ]
    for outcome in outcomes:
        if outcome.error:
            raise outcome.error


if __name__ == "__main__":
    main()
