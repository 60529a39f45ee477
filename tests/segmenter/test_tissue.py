from itertools import product

import cv2
import numpy as np
import pytest

from secondread import synthetic
from secondread.cover import Cover
from secondread.geometry import Frame
from secondread.slides import Seen, open_path
from secondread_segmenter.tissue.detection import find_tissue

MPP = 8
BLOCK = np.s_[100:400, 100:400]


def cover_of(rgb, seen=None):
    seen = np.zeros(rgb.shape[:2], np.uint8) if seen is None else seen
    frame = Frame(rgb.shape[1], rgb.shape[0], MPP, MPP)

    def read(window, strict):
        at = window.within(frame.whole(MPP))
        return rgb[at], seen[at]

    return find_tissue(read, frame).cover


def glass(colour=(243, 243, 243)):
    noise = np.random.default_rng(0).normal(0, 0.6, (500, 600, 3))
    return np.clip(np.array(colour) + noise, 0, 255).round().astype(np.uint8)


@pytest.fixture(scope="module")
def section():
    rgb = glass()
    rgb[BLOCK] = synthetic.field(False, 0, width_px=300, height_px=300, mpp=MPP).rgb
    return rgb


def share(cover, kind):
    return np.mean(cover == kind)


@pytest.mark.parametrize(
    "colour", [(255, 255, 255), (243, 243, 243), (235, 226, 205), (240, 222, 238), (170, 175, 170)]
)
def test_blank_glass_of_any_tint_has_no_tissue(colour):
    assert not cover_of(glass(colour)).any()


def test_vignetting_and_dust_are_not_tissue():
    y, x = np.indices((500, 600))
    rgb = (glass() * (1 - ((x - 300) ** 2 + (y - 250) ** 2) / 1e6)[..., None]).astype(np.uint8)
    rgb[40::90, 40::90] = 120
    assert not cover_of(rgb).any()


@pytest.mark.parametrize("strength", [0.12, 1, 1.8])
@pytest.mark.parametrize("lamp", [(1, 1, 1), (0.97, 0.93, 0.85)])
def test_tissue_is_found_however_pale_or_dark(section, strength, lamp):
    rgb = (243 * (section / 243) ** strength * lamp).astype(np.uint8)
    cover = cover_of(rgb)
    assert share(cover[BLOCK], Cover.TISSUE) > 0.99
    assert np.count_nonzero(cover) < 1.03 * 300**2


def test_an_image_with_no_glass_is_all_tissue(section):
    assert share(cover_of(section[BLOCK]), Cover.TISSUE) == 1


def test_a_lone_cell_is_debris_on_a_slide_but_tissue_in_a_small_image():
    rgb = glass()
    rgb[20, 20] = (150, 120, 190)
    assert not cover_of(rgb).any()
    assert cover_of(rgb[:50, :50]).any()


def test_fat_is_tissue():
    walls = np.full((1200, 1200, 3), 243, np.uint8)  # At 2 µm per pixel.
    for centre in product(range(0, 1201, 44), repeat=2):
        cv2.circle(walls, centre, 23, (228, 200, 220), 1)
    rgb = glass()
    rgb[BLOCK] = cv2.resize(walls, (300, 300), interpolation=cv2.INTER_AREA)
    assert share(cover_of(rgb)[BLOCK], Cover.TISSUE) > 0.97


def unscanned(section, *parts):
    rgb, seen = section.copy(), np.zeros(section.shape[:2], np.uint8)
    for part in parts:
        rgb[part], seen[part] = 255, Seen.ABSENT
    return cover_of(rgb, seen)


def test_unscanned_areas_clear_of_the_tissue_are_glass(section):
    cover = unscanned(section, np.s_[:, 410:], np.s_[:60])
    np.testing.assert_array_equal(cover, cover_of(section))


@pytest.mark.parametrize(
    ("part", "hidden"),
    [
        (np.s_[150:350, 150:350], np.s_[150:350, 150:350]),
        (np.s_[:, 300:], np.s_[110:390, 300:326]),
        (np.s_[200:300], np.s_[200:300, 110:390]),
    ],
    ids=["hole", "end", "band"],
)
def test_an_unscanned_area_that_tissue_runs_into_is_lost_tissue(section, part, hidden):
    assert share(unscanned(section, part)[hidden], Cover.NOT_SCANNED) == 1


@pytest.mark.parametrize(
    "ink",
    [(30, 130, 90), (30, 70, 170), (35, 35, 40), (215, 40, 50), (240, 140, 30), (240, 225, 60)],
)
def test_ink_over_tissue_is_left_out_and_ink_on_glass_is_ignored(section, ink):
    rgb = section.copy()
    rgb[230:280, 20:580] = ink
    cover = cover_of(rgb)
    assert share(cover[230:280, 100:400], Cover.PEN) > 0.85
    assert not cover[:, 440:].any()
    assert share(cover[100:220, 100:400], Cover.TISSUE) > 0.99


@pytest.mark.parametrize("ink", [(215, 40, 50), (240, 140, 30), (240, 225, 60), (30, 70, 170)])
def test_ink_that_the_tissue_shows_through_is_left_out(section, ink):
    rgb = section.copy()
    rgb[230:280] = section[230:280] / 255 * ink
    assert share(cover_of(rgb)[230:280, 100:400], Cover.PEN) > 0.85


def test_ink_along_the_edge_of_tissue_is_lost_tissue(section):
    rgb = section.copy()
    rgb[100:400, 380:400] = (30, 130, 90)
    assert share(cover_of(rgb)[110:390, 380:400], Cover.PEN) == 1


@pytest.mark.parametrize("colour", [(240, 120, 130), (200, 40, 110), (150, 100, 55)])
def test_strong_eosin_and_brown_stain_are_not_ink(section, colour):
    rgb = section.copy()
    rgb[120:200, 120:200] = colour
    assert share(cover_of(rgb)[BLOCK], Cover.TISSUE) > 0.99


def test_a_coverslip_edge_is_not_tissue(section):
    rgb = section.copy()
    cv2.line(rgb, (500, 0), (530, 499), (150, 150, 150), 5)
    cv2.line(rgb, (0, 450), (599, 440), (150, 150, 150), 5)
    np.testing.assert_array_equal(cover_of(rgb), cover_of(section))


def test_tissue_under_a_coverslip_edge_is_left_out(section):
    rgb = section.copy()
    cv2.line(rgb, (0, 250), (599, 250), (150, 150, 150), 4)
    cover = cover_of(rgb)
    assert share(cover[249:252, 110:390], Cover.COVERSLIP) == 1
    assert share(cover[BLOCK], Cover.TISSUE) > 0.93
    assert not cover[:, 420:].any()


def test_grey_tissue_is_not_a_coverslip_edge(section):
    grey = section[..., 1:2].repeat(3, axis=2)
    assert cover_of(grey).max() == Cover.TISSUE


def test_a_fold_is_left_out(section):
    rgb = section.copy()
    fold = np.s_[240:256, 130:370]
    rgb[fold] = 243 * (section[fold] / 243) ** 2 * (section[200:216, 130:370] / 243)
    cover = cover_of(rgb)
    assert share(cover[fold], Cover.FOLD) > 0.8
    assert np.count_nonzero(cover == Cover.FOLD) < 1.3 * 16 * 240


@pytest.mark.parametrize("colour", [(70, 45, 130), (55, 60, 160)])
def test_dense_tumour_is_neither_fold_nor_ink(section, colour):
    rgb = section.copy()
    rgb[240:256, 130:370] = rgb[120:200, 120:200] = colour
    assert share(cover_of(rgb)[BLOCK], Cover.TISSUE) > 0.99


@pytest.mark.parametrize(
    ("name", "mpp", "least", "most"),
    [
        ("CropBreastSlide.tiff", 0.25, 0.98, 1),
        ("CMU-1-Small-Region.svs", None, 0.3, 0.5),
        ("1065626.svs", None, 0.004, 0.015),
    ],
)
def test_real_slides_have_their_tissue_and_no_artefact(shared, name, mpp, least, most):
    with open_path(shared / "data/slides" / name, mpp) as slide:
        cover = find_tissue(slide.read_seen, slide.frame).cover
    assert least <= share(cover, Cover.TISSUE) <= most
    assert cover.max() == Cover.TISSUE
