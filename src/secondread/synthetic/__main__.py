"""`python -m secondread.synthetic FOLDER`: a small cohort, and a new patient's slide."""

import sys
from pathlib import Path

from secondread.synthetic import write_cohort, write_slide

folder = Path(sys.argv[1])
write_cohort(folder, patients=40)
write_slide(folder / "synthetic-slide.tiff", width_px=2560, height_px=2048, lesions=1, patient=999)
