"""HistomicsTK's default detection and features, timed. It runs in the peer's own environment.

Arguments: the feature groups, joined by commas, then the images. Prints CPU-seconds and nuclei.
"""

import sys
import time
import warnings

import numpy as np
from histomicstk.features import compute_nuclei_features
from histomicstk.preprocessing.color_deconvolution import color_deconvolution, stain_color_map
from histomicstk.preprocessing.color_normalization import reinhard
from histomicstk.segmentation.nuclear import detect_nuclei_kofahi
from PIL import Image

GROUPS = ("morphometry", "fsd", "intensity", "gradient", "haralick")
REFERENCE_LAB = [8.63234435, -0.11501964, 0.03868433], [0.57506023, 0.10403329, 0.01364062]
STAINS = np.array([stain_color_map[name] for name in ("hematoxylin", "eosin", "null")]).T


def measure(path: str, groups: list[str]) -> int:
    rgb = reinhard(np.asarray(Image.open(path).convert("RGB")), *REFERENCE_LAB)
    haematoxylin = color_deconvolution(rgb, STAINS).Stains[:, :, 0].astype(float)
    labels = detect_nuclei_kofahi(haematoxylin, haematoxylin < 60, 6, 20, 80, 10)
    if not labels.any():
        return 0
    flags = {f"{group}_features_flag": group in groups for group in GROUPS}
    return len(compute_nuclei_features(labels, haematoxylin, **flags))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    wanted, paths = sys.argv[1].split(","), sys.argv[2:]
    measure(paths[0], wanted)
    start = time.process_time()
    nuclei = sum(measure(path, wanted) for path in paths)
    print(time.process_time() - start, nuclei)
