from collections import Counter

import cv2
import numpy as np
import pytest

from benchmarks.cores_accuracy import count_matches, detect, outcome, read_rgb, scores, trial
from secondread.errors import SecondreadError
from secondread.synthetic import field, plan_array
from secondread_segmenter.cores.numbering import number_cores


def small_array(**options):
    plan = plan_array(**{"rows": 5, "columns": 7, "mpp": 25} | options)
    return plan, plan.paint(plan.whole)


def test_cores_of_the_public_arrays_are_found(shared):
    assert scores(count_matches(shared, detect).values())[2] >= 0.97


def test_the_h_and_e_array_has_six_blocks_and_four_markers_and_fits_its_own_map(shared):
    rgb = read_rgb(shared / "data/tma/extra/histoprep_tma_spots.jpeg")
    cores = number_cores(rgb).cores
    blocks = Counter(core.block for core in cores if core.status != "missing")
    assert list(blocks.values()) == [16, 15, 16, 15, 16, 12, 4]
    mapped = number_cores(rgb, [core.place for core in cores])
    assert not mapped.problem
    assert [(c.place, c.x_px) for c in mapped.cores if c.status == "ok"] == [
        (c.place, c.x_px) for c in cores if c.status == "ok"
    ]


@pytest.mark.parametrize("given", [None, "origin"])
def test_hard_arrays_are_fully_indexed(given):
    assert [trial("inner", given, seed) for seed in range(10)] == ["right"] * 10


@pytest.mark.parametrize(("kind", "given"), [("turned", "map"), ("edge", "origin")])
def test_flips_and_lost_edge_rows_are_resolved_or_refused(kind, given):
    assert {trial(kind, given, seed) for seed in range(8)} == {"right", "refused"}


@pytest.mark.parametrize(
    "options",
    [
        {"spacing": 1.03},
        {"spacing": 3},
        {"rows": 1},
        {"rows": 2, "columns": 2, "mpp": 6},
        {"mpp": 70},
    ],
    ids=["touching", "far apart", "one row", "four large", "tiny"],
)
def test_any_spacing_and_size_is_found(options):
    plan, rgb = small_array(empty=[], **options)
    assert outcome(plan, number_cores(rgb)) == "right"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda rgb: 244 - (244.0 - rgb) / 10,
        lambda rgb: rgb * np.linspace(0.7, 1, rgb.shape[1])[:, None],
        lambda rgb: rgb + np.random.default_rng(0).normal(0, 8, rgb.shape),
        lambda rgb: np.pad(rgb, ((0, 60), (0, 200), (0, 0))),
        lambda rgb: np.pad(rgb * 0.9, ((0, 500), (0, 1500), (0, 0)), constant_values=255),
        lambda rgb: cv2.circle(
            np.pad(rgb, ((0, 0), (0, 200), (0, 0)), "edge"), (390, 100), 70, 90, -1
        ),
    ],
    ids=["pale", "uneven light", "noise", "black margin", "white margin", "control section"],
)
def test_a_poor_scan_is_still_numbered(spoil):
    plan, rgb = small_array()
    assert outcome(plan, number_cores(spoil(rgb).clip(0, 255).astype(np.uint8))) == "right"


def test_artefacts_are_named_and_missing_cores_keep_their_place():
    artefacts = {(1, 1): "fold", (2, 5): "blur", (3, 3): "too_little_tissue", (4, 7): "missing"}
    plan, rgb = small_array(mpp=10, rotation_deg=9, artefacts=artefacts, missing_rows=[2], empty=[])
    for core, true in zip(number_cores(rgb).cores, plan.cores, strict=True):
        assert (core.row, core.column, core.status) == (true.row, true.column, true.status)
        assert np.hypot(core.x_px - true.x_px, core.y_px - true.y_px) < 0.7 * true.radius_px


@pytest.mark.parametrize(
    "rgb",
    [
        np.full((400, 600, 3), 245, np.uint8),
        np.zeros((1, 1, 3), np.uint8),
        np.zeros((2, 900, 3), np.uint8),
        field(False, 0).rgb,
        field(True, 1).rgb,
        255 - small_array()[1],
    ],
    ids=["glass", "a pixel", "a strip", "benign tissue", "malignant tissue", "fluorescence"],
)
def test_an_image_without_cores_is_refused(rgb):
    with pytest.raises(SecondreadError, match="No array of cores"):
        number_cores(rgb)
