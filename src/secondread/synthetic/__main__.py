"""`python -m secondread.synthetic FOLDER`: a small cohort, and a new patient's slide."""

from argparse import ArgumentParser
from pathlib import Path

from secondread.synthetic import write_cohort, write_slide
from secondread.synthetic.look_alike import write_study

parser = ArgumentParser(
    "python -m secondread.synthetic",
    description="Generate images to practise on: 40 patients' fields with their cohort.csv, and "
    "synthetic-slide.tiff, another patient's slide with a lesion.",
)
parser.add_argument("folder", type=Path, help="The folder to write to.")
parser.add_argument("--tutorial", action="store_true", help="Write the tutorial's study instead.")
arguments = parser.parse_args()
folder: Path = arguments.folder
try:
    if arguments.tutorial:
        write_study(folder)
    else:
        write_cohort(folder, patients=40)
        slide = folder / "synthetic-slide.tiff"
        write_slide(slide, width_px=2560, height_px=2048, lesions=1, lesion_um=512, patient=999)
except OSError as error:
    parser.error(f"{folder} cannot be written: {error.strerror}.")
