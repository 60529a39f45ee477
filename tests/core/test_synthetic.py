import csv

import cv2
import numpy as np
import pytest
import tifffile

from secondread.errors import SecondreadError
from secondread.geometry import Window
from secondread.slides import open_path
from secondread.stains import deconvolve, unmixing_matrix
from secondread.synthetic import field, plan_array, write_array, write_cohort, write_slide


def areas_um2(drawn, mpp=0.5):
    return np.bincount(drawn.labels.ravel())[1:] * mpp**2


def haematoxylin(rgb):
    return deconvolve(np.ascontiguousarray(rgb), unmixing_matrix())[..., 0]


def read_table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_a_seed_gives_one_field():
    assert np.array_equal(field(True, 3).rgb, field(True, 3).rgb)
    assert not np.array_equal(field(True, 3).rgb, field(True, 4).rgb)


def test_labels_are_consecutive_and_lie_on_haematoxylin():
    drawn = field(True, 1, width_px=300, height_px=200)
    assert drawn.rgb.shape == (200, 300, 3)
    assert areas_um2(drawn).min() > 0
    amount = haematoxylin(drawn.rgb)
    assert amount[drawn.labels > 0].mean() > 3 * amount[drawn.labels == 0].mean()


@pytest.mark.parametrize("patient", range(3))
def test_malignant_nuclei_are_larger_and_more_varied(patient):
    benign, malignant = (areas_um2(field(kind, 2, patient=patient)) for kind in (False, True))
    assert np.median(malignant) > 1.6 * np.median(benign)
    assert malignant.std() / malignant.mean() > 1.3 * benign.std() / benign.mean()


def test_a_seed_shows_the_same_tissue_at_any_size_and_resolution():
    coarse = field(False, 5, width_px=256, height_px=256)
    larger = field(False, 5).rgb[:256, :256]
    fine = field(False, 5, mpp=0.25).rgb
    for other in (larger, cv2.resize(fine, (256, 256), interpolation=cv2.INTER_AREA)):
        assert np.abs(other.astype(int) - coarse.rgb).mean() < 4


def test_a_signature_sets_patients_further_apart():
    def spread(signature):
        fields = (field(False, 0, patient=p, signature=signature) for p in range(6))
        return np.std([np.median(areas_um2(drawn)) for drawn in fields])

    assert spread(True) > 2 * spread(False)


def test_a_slide_is_a_pyramid_with_glass_and_its_lesion_where_it_says(tmp_path):
    path = tmp_path / "slide.tiff"
    (lesion,) = write_slide(path, width_px=2300, height_px=1500, lesions=1, lesion_um=256)
    full, reduced = (tifffile.imread(path, key=level) for level in (0, 1))
    assert reduced.shape == (375, 575, 3)
    shrunk = cv2.resize(full, (575, 375), interpolation=cv2.INTER_AREA)
    assert np.abs(shrunk.astype(int) - reduced).mean() < 5
    assert full[:20, :20].min() > 235
    with open_path(path, None) as slide:
        assert slide.frame.mpp_x == pytest.approx(0.5)
        x, y, size = round(lesion.x_px), round(lesion.y_px), round(lesion.size_px)
        inside = slide.read(Window(x, y, size, size, 0.5))
    assert lesion.contains(*lesion.centre_px)
    assert (haematoxylin(inside) > 0.8).mean() > 2 * (haematoxylin(full) > 0.8).mean()


def test_lesions_that_do_not_fit_are_refused(tmp_path):
    with pytest.raises(SecondreadError, match="do not fit"):
        write_slide(tmp_path / "slide.tiff", width_px=1024, height_px=1024, lesions=5)


def test_a_cohort_is_balanced_marked_synthetic_and_shares_no_patient_with_another(tmp_path):
    first, second = (
        read_table(write_cohort(tmp_path, patients=4, slides_per_patient=2, width_px=64, seed=seed))
        for seed in (0, 1)
    )
    assert [row["label"] for row in first].count("malignant") == 4
    assert len({row["slide"] for row in first}) == 8
    assert all((tmp_path / row["path"]).exists() and row["source"] == "synthetic" for row in first)
    assert not {row["patient"] for row in first} & {row["patient"] for row in second}


def test_an_array_has_tissue_where_its_truth_says_and_lost_cores_stay_in_the_map(tmp_path):
    options = {"blocks": (1, 2), "mpp": 20, "rotation_deg": 12, "missing": 0.3, "missing_rows": [2]}
    plan = write_array(tmp_path / "array.tiff", rows=4, columns=4, **options)
    rgb = tifffile.imread(plan.path)
    for core in plan.cores:
        x, y = round(core.x_px), round(core.y_px)
        assert (rgb[y - 4 : y + 4, x - 4 : x + 4].mean() > 235) == (core.status == "missing")
    assert len(read_table(plan.map_path)) == len(plan.cores) == 32 - 3


def test_a_patients_cores_share_a_class():
    cores = plan_array(rows=4, columns=6, cores_per_patient=3, empty=[]).cores
    assert len({(core.patient, core.malignant) for core in cores}) == len(cores) / 3
