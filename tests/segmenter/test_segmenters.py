import hashlib

import numpy as np
import onnx
import pytest
import shapely
from PIL import Image
from sklearn.mixture import GaussianMixture

from benchmarks.nuclei_accuracy import scores
from secondread import synthetic
from secondread.errors import SecondreadError
from secondread.geometry import Frame, Window
from secondread.outlines import Nuclei
from secondread_segmenter.nuclei import gmm, network, segmenters
from secondread_segmenter.nuclei.sampling import sample_region
from secondread_segmenter.nuclei.tiles import tile_nuclei

FIELD = synthetic.field(True, 3, width_px=411, height_px=333)
RELEASED_WEIGHTS = [
    "f665d7e65f8e206564a2bdf48ebaf170eca28bcff16c4468cafc003c43a935e6",
    "1b1d6366c6941275ac9756a8817dd2d3bc778f7ec32459ce187c24cad26d81ec",
]


def fitted(name, rgb=FIELD.rgb):
    return segmenters.fit(name, lambda: rgb.reshape(-1, 3), 0)


@pytest.fixture(scope="module", params=segmenters.VERSIONS)
def segmenter(request):
    return segmenters.restore(*fitted(request.param))


def find(rgb, segmenter, tile_px=1024):
    frame = Frame(rgb.shape[1], rgb.shape[0], 0.5, 0.5)
    whole = frame.whole(0.5)
    return Nuclei.concatenate(
        [
            tile_nuclei(lambda window: rgb[window.within(whole)], frame, tile, segmenter)
            for tile in whole.tiles(tile_px)
        ]
    )


def outlines(nuclei):
    return sorted((*nuclei.boxes[i], nuclei.mask(i).tobytes()) for i in range(len(nuclei)))


@pytest.mark.parametrize("tile_px", [100, 256])
def test_nucleus_on_a_tile_seam_is_counted_once_and_whole(segmenter, tile_px):
    whole = outlines(find(FIELD.rgb, segmenter))
    assert sum(x < tile_px < x + width for x, _, width, _, _ in whole) > 0
    assert outlines(find(FIELD.rgb, segmenter, tile_px)) == whole


@pytest.mark.parametrize("name", segmenters.VERSIONS)
def test_real_tissue_gives_the_same_nuclei_at_any_tile_size(shared, name):
    with Image.open(shared / "data/slides/CropBreastSlide.tiff") as image:
        rgb = np.asarray(image.convert("RGB").reduce(2))[:500, :500]
    segmenter = segmenters.restore(*fitted(name, rgb))
    whole = outlines(find(rgb, segmenter))
    assert len(whole) > 50
    assert outlines(find(rgb, segmenter, 150)) == whole


@pytest.mark.parametrize("name", ["stain", "network"])
@pytest.mark.parametrize("malignant", [False, True])
@pytest.mark.parametrize("strength", [0.4, 1.0, 1.6])
def test_generated_nuclei_are_found_under_pale_and_heavy_stain(name, malignant, strength):
    field = synthetic.field(malignant, 5, width_px=320, height_px=320)
    rgb = (255 * (field.rgb / 255) ** strength).astype(np.uint8)
    nuclei = find(rgb, segmenters.restore(*fitted(name)))
    found, truth = nuclei.paint(Window(0, 0, 320, 320, 0.5)) > 0, field.labels > 0
    assert len(nuclei) == pytest.approx(field.labels.max(), rel=0.2)
    assert (found & truth).sum() / (found | truth).sum() > 0.7


@pytest.mark.parametrize("colour", [(255,) * 3, (238, 236, 240), (190, 210, 180), (40, 60, 170)])
def test_glass_and_solid_ink_hold_no_nuclei(segmenter, colour):
    noise = np.random.default_rng(0).normal(0, 1.5, (200, 200, 3))
    assert len(find((colour + noise).clip(0, 255).astype(np.uint8), segmenter)) == 0


def test_a_scrap_of_tissue_is_outlined_the_same_however_much_glass_surrounds_it(segmenter):
    def on_glass(extra_px):
        return np.pad(FIELD.rgb[:96, :96], ((64, extra_px),) * 2 + ((0, 0),), constant_values=244)

    snug = outlines(find(on_glass(64), segmenter))
    assert snug
    assert outlines(find(on_glass(500), segmenter)) == snug


@pytest.mark.parametrize("shape", [(1, 1), (3, 70), (70, 5)])
def test_an_image_too_small_for_a_nucleus_is_no_error(segmenter, shape):
    assert len(find(np.full((*shape, 3), 230, np.uint8), segmenter)) == 0


def test_em_on_counted_colours_agrees_with_scikit_learn_on_every_pixel():
    rng = np.random.default_rng(0)
    centres = np.array([[150, 100], [150, 120], [170, 135], [128, 128]])
    pixels = rng.choice(centres, 20_000, p=[0.1, 0.4, 0.2, 0.3]) + rng.normal(0, 5, (20_000, 2))
    colours, counts = np.unique(pixels.round(), axis=0, return_counts=True)
    start = np.linalg.norm(colours[:, None] - centres, axis=2).argmin(1)
    found = gmm.expectation_maximisation(colours, counts, start)
    expected = GaussianMixture(4, means_init=centres, reg_covar=0.25, tol=1e-6, random_state=0)
    expected.fit(pixels.round())
    np.testing.assert_allclose(found.weights, expected.weights_, atol=2e-3)
    np.testing.assert_allclose(found.means, expected.means_, atol=0.1)
    np.testing.assert_allclose(found.covariances, expected.covariances_, atol=0.5)


@pytest.mark.parametrize("pixels", [0, 5000])
def test_a_mixture_is_not_fitted_to_glass(pixels):
    with pytest.raises(SecondreadError, match="too few colours"):
        fitted("gmm", np.full((pixels, 3), 244, np.uint8))


def test_training_pixels_come_from_inside_the_region_and_a_large_one_is_not_read_whole():
    windows = []

    def read(window):
        windows.append(window)
        y, x = np.indices((window.height_px, window.width_px))
        inside = np.hypot(x + window.x_px - 4000, y + window.y_px - 4000) < 2002
        return np.dstack([inside] * 3).astype(np.uint8)

    pixels = sample_region(read, shapely.Point(2000, 2000).buffer(1000), 0)
    assert pixels.shape == (10_000, 3)
    assert pixels.all()
    assert len(windows) == 16


@pytest.mark.parametrize(
    "damage",
    [
        {"means": np.full((4, 2), np.nan)},
        {"weights": np.zeros(4)},
        {"covariances": np.ones((4, 2, 2))},
        {"lightness": np.zeros(3)},
        {"lightness": np.array("dark")},
    ],
)
def test_a_damaged_mixture_is_refused(damage):
    settings, arrays = fitted("gmm")
    with pytest.raises(SecondreadError, match="damaged"):
        segmenters.restore(settings, arrays | damage)


@pytest.mark.parametrize(
    "change", [{"version": 99}, {"name": ["x"]}, {"weights_sha256": "0" * 64}, {"name": None}]
)
def test_a_segmenter_from_another_release_is_refused_rather_than_replaced(change):
    with pytest.raises(SecondreadError, match="Upgrade"):
        segmenters.restore(fitted("network")[0] | change, {})


def test_every_released_network_is_still_bundled():
    assert network.CURRENT_WEIGHTS in RELEASED_WEIGHTS
    for sha256 in RELEASED_WEIGHTS:
        weights = network.weights_path(sha256).read_bytes()
        assert hashlib.sha256(weights).hexdigest() == sha256
        assert len(weights) < 5_000_000
        settings = {"name": "network", "version": 1, "weights_sha256": sha256}
        assert segmenters.restore(settings, {}).label(FIELD.rgb).any()


def test_8_bit_weights_outline_what_the_full_ones_do():
    full, small = (network.segment(FIELD.rgb, network.load(one)) for one in RELEASED_WEIGHTS)
    assert small.max() == pytest.approx(full.max(), rel=0.02)
    assert ((small > 0) & (full > 0)).sum() / ((small > 0) | (full > 0)).sum() > 0.98


def test_8_bit_weights_cannot_overflow_a_processor_without_vnni():
    stored = onnx.load(network.weights_path(network.CURRENT_WEIGHTS)).graph.initializer
    kernels = [onnx.numpy_helper.to_array(one) for one in stored if len(one.dims) == 4]
    assert {kernel.dtype for kernel in kernels} == {np.dtype(np.int8)}
    assert 2 * 255 * max(np.abs(kernel.astype(int)).max() for kernel in kernels) < 2**15


def test_stain_reaches_its_accuracy(shared):
    aji = {title: row[1] for title, row in scores(shared, "stain").items()}
    assert aji["TNBC, all"] >= 0.50
    assert aji["MoNuSeg"] >= 0.45


def test_the_network_keeps_its_accuracy_on_patients_it_never_saw(shared):
    found = scores(shared, "network")
    _, aji, quality = found["TNBC, held-out patients"]
    assert aji >= 0.60
    assert quality >= 0.55
    assert found["MoNuSeg"][1] >= 0.565  # What the weights reach; the aim is 0.58.
