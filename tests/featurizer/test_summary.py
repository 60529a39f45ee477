from itertools import product
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely

from secondread.features import FEATURES, names
from secondread.measured import COLUMNS
from secondread_featurizer import summary

PLACES = list(product(range(20, 290, 14), repeat=2))


def sheet(length=9, width=9, angle=0):
    return [(x, y, length, width, angle) for x, y in PLACES]


def ring(x, y, across=30, down=30):
    turns = np.arange(24) * 15
    cos, sin = np.cos(np.radians(turns)), np.sin(np.radians(turns))
    return [
        (x + across * c, y + down * s, 8, 5, t) for c, s, t in zip(cos, sin, turns, strict=True)
    ]


def test_every_listed_feature_is_given_and_finite(benign):
    features = benign.summary().features
    assert list(features) == [feature.name for feature in FEATURES]
    assert np.isfinite(list(features.values())).all()
    assert len(names("paper")) == 12


def test_identical_nuclei_on_a_blank_ground_give_finite_features(draw):
    scene = draw(sheet())
    scene.rgb[scene.labels == 0] = 255
    assert np.isfinite(list(scene.summary().features.values())).all()


def test_the_papers_features_are_plain_statistics(benign):
    (measured,) = benign.measure()
    features = benign.summary().features
    for name in ("perimeter_um", "axis_ratio", "grey"):
        values = measured.nuclei[name]
        found = [features[f"{name}_{statistic}"] for statistic in ("mean", "sd", "median")]
        assert found == pytest.approx([values.mean(), values.std(ddof=1), np.median(values)], 1e-5)


def test_features_do_not_depend_on_tile_size(benign):
    outline = shapely.Point(170, 150).buffer(130)
    whole, tiled = benign.summary(outline), benign.summary(outline, size_px=160)
    assert tiled.nuclei == whole.nuclei
    assert tiled.features == pytest.approx(whole.features, rel=1e-5)


def test_a_region_of_many_blocks_counts_each_nucleus_once(malignant, monkeypatch):
    whole = malignant.summary()
    monkeypatch.setattr(summary, "BLOCK_PX", 11)
    blocks = malignant.summary()
    assert (blocks.nuclei, blocks.read_um2) == (whole.nuclei, whole.read_um2)
    assert blocks.features["grey_mean"] == pytest.approx(whole.features["grey_mean"])


def test_a_nucleus_on_the_border_of_two_regions_belongs_to_one(draw):
    scene = draw(sheet())
    border = scene.measure()[0].nuclei["x_um"][200]
    halves = shapely.box(0, 0, border, 300), shapely.box(border, 0, 300, 300)
    assert sum(scene.summary(half).nuclei for half in halves) == len(PLACES)


@pytest.mark.parametrize(("strength", "lamp"), [(0.6, 1), (1.4, 1), (1, 0.8)])
def test_morphology_ignores_the_strength_of_stain_and_lamp(malignant, scene, strength, lamp):
    restained = (255 * lamp * (malignant.rgb / 255) ** strength).round().astype(np.uint8)
    before, after = malignant.summary(), scene(restained, malignant.labels).summary()
    for name in names("morphology"):
        relative = 0.4 if name.startswith("lumen") else 0.1  # There are three lumens.
        assert after.features[name] == pytest.approx(before.features[name], relative, 0.03), name


def test_morphology_ignores_a_quarter_turn(benign, scene):
    turned = scene(*(np.ascontiguousarray(np.rot90(a)) for a in (benign.rgb, benign.labels)))
    before, after = benign.summary(), turned.summary()
    for name in names("morphology"):
        assert after.features[name] == pytest.approx(before.features[name], 0.15, 0.01), name


def test_malignant_nuclei_are_larger_and_more_pleomorphic(benign, malignant):
    mild, severe = benign.summary().features, malignant.summary().features
    for name in ("area_um2_median", "large_share", "sheet_share"):
        assert severe[name] > mild[name]
    assert mild["lumen_lining_share"] > severe["lumen_lining_share"]


def test_streaming_is_high_for_parallel_nuclei_alone(draw):
    rng = np.random.default_rng(0)
    random = [(x, y, 11, 5, rng.uniform(0, 180)) for x, y in PLACES]
    assert draw(sheet(11, 5, 30)).summary().features["streaming"] > 0.95
    assert abs(draw(random).summary().features["streaming"]) < 0.1


def test_crowding_is_near_the_true_density(draw):
    points = np.random.default_rng(0).uniform(0, 300, (450, 2))
    features = draw([(x, y, 3, 3, 0) for x, y in points]).summary().features
    assert features["crowding_per_mm2"] == pytest.approx(5000, rel=0.1)


def test_nucleoli_and_vesicular_chromatin_are_told_apart(draw):
    def centres(radius_px, colour):
        return lambda rgb: [
            cv2.circle(rgb, (2 * x, 2 * y), radius_px, colour, -1) for x, y in PLACES
        ]

    plain = draw(sheet()).summary().features
    spotted = draw(sheet(), centres(2, (50, 20, 70))).summary().features
    hollow = draw(sheet(), centres(5, (170, 150, 200))).summary().features
    assert [f["nucleolus_share"] for f in (plain, spotted, hollow)] == [0, 1, 0]
    assert [f["vesicular_share"] for f in (plain, spotted, hollow)] == [0, 0, 1]
    assert spotted["chromatin_clumping"] > 2 * plain["chromatin_clumping"]


def test_a_lumen_is_lined_by_nuclei_and_a_fat_cell_is_not(draw):
    def spaces(rgb):
        for centre in ((160, 160), (420, 420)):
            cv2.circle(rgb, centre, 44, (250, 250, 250), -1)

    features = draw(ring(80, 80), spaces).summary().features
    assert features["lumens_per_1000_nuclei"] == pytest.approx(1000 / 24)
    assert features["lumen_diameter_um"] == pytest.approx(38, abs=3)  # 44 µm, and the prior.
    assert features["lumen_roundness"] > 0.8
    assert features["lumen_lining_share"] == features["row_share"] == 1
    assert features["palisading"] > 0.8


def test_a_slit_is_not_round(draw):
    def slit(rgb):
        cv2.ellipse(rgb, ((300, 300), (150, 20), 0), (250, 250, 250), -1)

    assert draw(ring(150, 150, 46, 13), slit).summary().features["lumen_roundness"] < 0.5


@pytest.mark.parametrize("sigma_um", [3, 8, 40])
def test_blur_is_out_of_focus_even_when_no_nucleus_is_found(malignant, scene, sigma_um):
    noise = np.random.default_rng(0).normal(0, 1.5, malignant.rgb.shape)
    blurred = (cv2.GaussianBlur(malignant.rgb, (0, 0), 2 * sigma_um) + noise).astype(np.uint8)
    assert scene(blurred, np.zeros_like(malignant.labels)).summary().out_of_focus
    assert not malignant.summary().out_of_focus


def test_a_blurred_corner_is_reported_and_the_rest_described(malignant, scene):
    rgb = malignant.rgb.copy()
    rgb[:260, :260] = cv2.GaussianBlur(rgb, (0, 0), 8)[:260, :260]
    found = scene(rgb, malignant.labels).summary()
    assert found.features
    assert not found.out_of_focus
    assert found.blurred_um2 == pytest.approx(130**2, rel=0.4)


def test_fat_has_few_nuclei_but_is_in_focus(scene):
    rgb = np.full((600, 600, 3), 243, np.uint8)
    for centre in product(range(0, 700, 150), repeat=2):
        cv2.circle(rgb, centre, 78, (225, 170, 205), 2)
    found = scene(rgb, np.zeros((600, 600), np.int32)).summary()
    assert not found.features
    assert not found.out_of_focus


def test_a_brown_stain_shows_in_appearance(benign, scene):
    brown = scene(np.ascontiguousarray(benign.rgb[..., [2, 0, 1]]), benign.labels)
    assert brown.summary().features["nuclear_blueness"] < 0
    assert benign.summary().features["nuclear_blueness"] > 0


def test_the_manual_defines_every_feature_and_column():
    manual = (Path(__file__).parents[2] / "docs/methods/features.md").read_text("utf-8")
    missing = [
        name for name in (*names("morphology", "appearance"), *COLUMNS) if f"`{name}`" not in manual
    ]
    assert not missing
