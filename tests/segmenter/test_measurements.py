import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from skimage.measure import regionprops


def assert_agrees_with_regionprops(scene):
    (measured,) = scene.measure()
    grey = cv2.cvtColor(scene.rgb, cv2.COLOR_RGB2GRAY)
    expected = regionprops(scene.labels, np.dstack([grey, scene.rgb]))
    thinnest_um = 0.5 * 4 / np.sqrt(12)
    length_um = np.maximum([0.5 * p.axis_major_length for p in expected], thinnest_um)
    width_um = np.maximum([0.5 * p.axis_minor_length for p in expected], thinnest_um)
    means = np.reshape([p.intensity_mean for p in expected], (-1, 4)).T
    columns = {
        "x_um": [0.5 * (p.centroid[1] + 0.5) for p in expected],
        "y_um": [0.5 * (p.centroid[0] + 0.5) for p in expected],
        "area_um2": [0.25 * p.area for p in expected],
        "perimeter_um": [0.5 * p.perimeter for p in expected],
        "length_um": length_um,
        "width_um": width_um,
        "axis_ratio": length_um / width_um,
        **dict(zip(("grey", "red", "green", "blue"), means, strict=True)),
    }
    for name, values in columns.items():
        np.testing.assert_allclose(measured.nuclei[name], values, rtol=1e-5, err_msg=name)
    # scikit-image measures from the y axis, the other way round.
    turn = np.radians(measured.nuclei["orientation_deg"]) + [p.orientation for p in expected]
    np.testing.assert_allclose(np.cos(turn)[length_um > 1.05 * width_um], 0, atol=1e-4)
    assert all(np.isfinite(values).all() for values in measured.nuclei.values())


def test_generated_nuclei_agree_with_regionprops(malignant):
    assert_agrees_with_regionprops(malignant)


def test_real_nuclei_agree_with_regionprops(shared, scene):
    folder = shared / "data/nuclei/tnbc"
    rgb = cv2.imread(str(folder / "images/01_1.png"), cv2.IMREAD_COLOR_RGB)
    labels = cv2.imread(str(folder / "labels/01_1.png"), cv2.IMREAD_UNCHANGED)
    assert_agrees_with_regionprops(scene(rgb, labels))


@given(
    arrays(np.int32, st.tuples(st.integers(1, 12), st.integers(1, 12)), elements=st.integers(0, 3))
)
def test_specks_lines_and_enclosed_nuclei_agree_with_regionprops(scene, labels):
    rgb = np.random.default_rng(0).integers(0, 256, (*labels.shape, 3), np.uint8)
    assert_agrees_with_regionprops(scene(rgb, labels))


@pytest.mark.parametrize("size_px", [96, 256])
def test_nuclei_on_seams_measure_the_same_at_any_tile_size(malignant, size_px):
    def rows(measured):
        table = np.vstack([np.column_stack(list(tile.nuclei.values())) for tile in measured])
        return table[np.lexsort(table[:, :2].T)]

    np.testing.assert_array_equal(rows(malignant.measure(size_px)), rows(malignant.measure()))


def test_texture_matches_the_obvious_computation(malignant):
    (measured,) = malignant.measure()
    smooth = cv2.GaussianBlur(cv2.cvtColor(malignant.rgb, cv2.COLOR_RGB2GRAY), (0, 0), 1)
    density = -np.log(smooth / 255)
    for index, nucleus in enumerate(regionprops(malignant.labels)):
        if nucleus.area < 60 or min(nucleus.bbox) < 4 or max(nucleus.bbox) > 600:
            continue
        offsets = nucleus.coords - nucleus.centroid
        inverse = np.linalg.inv(np.cov(offsets.T, bias=True))
        radius = np.sqrt(np.einsum("ni,ij,nj->n", offsets, inverse, offsets)) / 2
        values = density[*nucleus.coords.T]
        core, interior = radius <= 0.45, radius <= 0.8
        expected = {
            "irregularity": np.mean(radius > 1),
            "interior_od": values[interior].mean(),
            "unevenness_od": values[interior].std(),
            "margination_od": values[interior & ~core].mean() - values[core].mean(),
            "clearing_od": values[interior].mean() - values[core].min(),
        }
        found = {name: measured.nuclei[name][index] for name in expected}
        assert found == pytest.approx(expected, abs=1e-5)
