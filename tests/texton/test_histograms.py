import subprocess
import sys

import cv2
import numpy as np
import pytest
import shapely
from PIL import Image
from scipy.signal import fftconvolve
from sklearn.metrics import pairwise_distances_argmin

from secondread.errors import SecondreadError
from secondread.stains import EOSIN, HAEMATOXYLIN
from secondread.store.parts import Part
from secondread_texton.banks import bank_named
from secondread_texton.maps import estimate_stain, glass_colour, three_maps, tissue_mask
from secondread_texton.stages import codebook as fit_stage
from secondread_texton.stages import encode as encode_stage
from secondread_texton.stages.slides import open_source


def differ(first, second):
    """The share of pixels that would have to move to make two histograms equal."""
    return np.abs(first - second).sum() / 2


def restained(rgb, strength, turn):
    """As another laboratory might: other strengths of each stain, and other hues."""
    stains = np.array([HAEMATOXYLIN, EOSIN, np.cross(HAEMATOXYLIN, EOSIN)])
    others = stains * np.c_[[*strength, 1]] + turn * np.array([[-1, 1, 0], [1, 0, 1], [0, 0, 0]])
    density = -np.log(np.maximum(rgb, 1) / 255) @ np.linalg.inv(stains) @ others
    return np.clip(255 * np.exp(-density), 0, 255).round().astype(np.uint8)


@pytest.mark.parametrize("bank", ["lm", "mr8"])
def test_tiled_histogram_equals_the_whole_images(
    bank, tissue, slide_of, fit, histograms, workspace
):
    rgb = tissue[:60, :700].copy()
    slide = slide_of(rgb)
    part = fit(slide, shapely.box(0, 0, 350, 30), bank=bank)
    [histogram], [pixels] = histograms(slide, part, shapely.box(0, 0, 350, 30))

    padded = np.pad(rgb, ((24, 24), (24, 24), (0, 0)), "symmetric")
    with open_source(workspace, slide) as source:
        mask = tissue_mask(padded, source.stain.glass)[24:-24, 24:-24]
    filters = bank_named(bank)
    responses = [
        filters.pool(fftconvolve(each[None], filters.kernels, "valid", (1, 2)))[:, mask].T
        for each in three_maps(padded)
    ]
    labels = pairwise_distances_argmin(np.vstack(responses), workspace.part(part).arrays["centres"])
    assert pixels == mask.sum() > 0.8 * mask.size
    assert differ(histogram, np.bincount(labels, minlength=32) / len(labels)) < 1e-4


def test_sample_resembles_every_pixel_whatever_else_is_in_the_batch(
    tissue, slide_of, fit, histograms
):
    slide, left, right = slide_of(tissue), shapely.box(0, 0, 400, 160), shapely.box(400, 0, 700, 99)
    part = fit(slide, normalise=True)
    [full], _ = histograms(slide, part, left)
    [alone], [pixels] = histograms(slide, part, left, sample_px=2000)
    assert 1600 < pixels <= 2000
    assert differ(alone, full) < 0.04
    np.testing.assert_array_equal(histograms(slide, part, right, left, sample_px=2000)[0][1], alone)


@pytest.mark.parametrize("sample_px", [0, 500])
@pytest.mark.parametrize("blank", [255, 244, 222, 0])
def test_glass_and_unscanned_pixels_are_not_counted(
    blank, sample_px, tissue, slide_of, fit, histograms
):
    rgb = (tissue[:120, :400] * ((blank or 255) / 255)).astype(np.uint8)
    rgb[:, 200:] = blank
    slide, stained, empty = slide_of(rgb), shapely.box(0, 0, 100, 60), shapely.box(105, 0, 200, 60)
    part = fit(slide, shapely.box(0, 0, 10, 10), size=4)
    shares, pixels = histograms(slide, part, stained, empty, sample_px=sample_px)
    np.testing.assert_allclose(shares.sum(1), [1, 0], atol=1e-6)
    assert pixels[0] > 100 and pixels[1] == 0


def test_white_padding_is_not_taken_for_the_glass(tissue):
    rgb = (tissue * 0.9).astype(np.uint8)
    rgb[:, :300], rgb[:, 300:600] = 255, 226
    assert not tissue_mask(rgb, glass_colour(rgb))[:, :590].any()


@pytest.mark.parametrize("image", ["ucsb/images/ytma49_042003_malignant1.jpg", "breakhis"])
def test_normalised_histograms_outlast_a_change_of_stain(image, shared, slide_of, fit, histograms):
    path = shared / "data" / image
    path = min((path / "images").iterdir()) if path.is_dir() else path
    rgb, outline = np.array(Image.open(path))[:448, :640], shapely.box(0, 0, 320, 224)
    slides = [slide_of(rgb), slide_of(restained(rgb, (0.7, 1.3), 0.08))]
    moved = {}
    for normalise in (False, True):
        part = fit(slides[0], outline, normalise=normalise)
        before, after = (histograms(s, part, outline, sample_px=2500)[0] for s in slides)
        moved[normalise] = differ(before, after)
    assert moved[True] < min(0.15, moved[False] / 2)


def test_haematoxylin_alone_has_an_empty_eosin_map():
    rng = np.random.default_rng(0)
    amount = cv2.GaussianBlur(rng.random((128, 128)) ** 4, (0, 0), 2) * 4
    light = 250 * np.exp(-amount[..., None] * HAEMATOXYLIN) + rng.normal(0, 1, (128, 128, 3))
    rgb = light.round().astype(np.uint8)
    for stain in (None, estimate_stain(rgb.reshape(-1, 3), np.full(3, 250, np.float32))):
        haematoxylin, eosin, luminance = three_maps(rgb, stain)
        assert np.corrcoef(haematoxylin.ravel(), amount.ravel())[0, 1] > 0.95
        assert np.corrcoef(luminance.ravel(), amount.ravel())[0, 1] < -0.9
        assert eosin.std() < 0.1 * haematoxylin.std()


class Killed(BaseException):
    pass


def killed_once(monkeypatch, stage, name, at):
    """Make the `at`th call of a stage's function fail, and return the list of calls."""
    calls, real = [], getattr(stage, name)

    def function(*arguments):
        calls.append(name)
        if len(calls) == at:
            raise Killed
        return real(*arguments)

    monkeypatch.setattr(stage, name, function)
    return calls


def test_restarted_encoding_redoes_only_unfinished_pieces(
    tissue, slide_of, fit, histograms, monkeypatch
):
    slide, strip = slide_of(tissue), shapely.box(0, 0, 700, 20)
    part = fit(slide)
    expected = histograms(slide, part, strip.reverse())  # The same pixels, under other keys.
    calls = killed_once(monkeypatch, encode_stage, "count_textons", at=3)
    with pytest.raises(Killed):
        histograms(slide, part, strip)
    np.testing.assert_equal(histograms(slide, part, strip), expected)
    assert len(calls) == 3 + 1


def test_restarted_fit_redoes_only_unfinished_samples(tissue, slide_of, fit, monkeypatch):
    slide, boxes = slide_of(tissue), [shapely.box(x, 0, x + 20, 20) for x in (0, 100, 200)]
    expected = fit(slide, *shapely.reverse(boxes))
    calls = killed_once(monkeypatch, fit_stage, "collect_responses", at=3)
    with pytest.raises(Killed):
        fit(slide, *boxes)
    assert fit(slide, *boxes) == expected
    assert len(calls) == 3 + 1


def test_fitting_refuses_what_cannot_give_a_codebook(tissue, slide_of, fit):
    slide = slide_of(tissue)
    with pytest.raises(SecondreadError, match=r"tissue pixels, fewer than the 500 .* --size"):
        fit(slide, shapely.box(50, 50, 55, 55), size=500)
    with pytest.raises(SecondreadError, match="gave 0 tissue pixels"):
        fit(slide_of(np.full((64, 64, 3), 245, np.uint8)))
    for size in (0, 1, 10**6):
        with pytest.raises(SecondreadError, match="--size from 2"):
            fit(slide, size=size)


def test_codebook_from_another_bank_is_refused(tissue, slide_of, fit, histograms):
    slide = slide_of(tissue)
    with pytest.raises(SecondreadError, match="fitted with the schmid bank, not lm"):
        histograms(slide, fit(slide, bank="schmid"), bank="lm")


@pytest.mark.parametrize(
    ("settings", "centres", "words"),
    [
        ({"kind": "mixture"}, np.ones((4, 48), "f4"), "not a texton codebook"),
        ({"format": 2}, np.ones((4, 48), "f4"), "another version"),
        ({"bank": ["lm"]}, np.ones((4, 48), "f4"), "filter bank"),
        ({"bank": "mr8"}, np.ones((4, 48), "f4"), "textons of the mr8 bank"),
        ({}, np.ones(48, "f4"), "textons of the lm bank"),
        ({"normalise": "no"}, np.ones((4, 48), "f4"), "damaged"),
        ({}, np.full((4, 48), np.nan, "f4"), "damaged"),
        ({}, np.full((4, 48), 1e30, "f4"), "damaged"),
        ({}, np.full((4, 48), "a"), "damaged"),
        ({}, np.ones((0, 48), "f4"), "damaged"),
    ],
)
def test_unusable_codebook_is_refused(
    settings, centres, words, tissue, slide_of, histograms, workspace
):
    usual = {"kind": "textons", "format": 1, "bank": "lm", "normalise": False}
    part = workspace.put_part(Part(usual | settings, {"centres": centres}))
    with pytest.raises(SecondreadError, match=words):
        histograms(slide_of(tissue[:64, :64]), part)


def test_encoding_in_process_does_not_import_ray():
    script = (
        "import sys, secondread_texton.stages.encode as stage\n"
        "assert list(stage.run_tasks('', [('label', int)])) == [('label', 0)]\n"
        "assert not {'ray', 'sklearn', 'skimage'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
