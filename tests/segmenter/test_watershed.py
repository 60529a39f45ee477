import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from skimage import measure, morphology, segmentation

from secondread_segmenter.nuclei.watershed import clean, distance_map, watershed


def discs(*circles):
    mask = np.zeros((80, 80), np.uint8)
    for x, y, radius in circles:
        cv2.circle(mask, (x, y), radius, 1, cv2.FILLED)
    return mask.astype(bool)


def hills(seed):
    """A smooth relief in which no two pixels are equally high."""
    noise = cv2.GaussianBlur(np.random.default_rng(seed).random((48, 48)), (0, 0), 2)
    return noise.argsort(None).argsort().reshape(noise.shape) / 256


def same_partition(first, second):
    pairs = np.unique(np.column_stack([first.ravel(), second.ravel()]), axis=0)
    return len(pairs) == len(np.unique(first)) == len(np.unique(second))


@given(st.integers(0, 1000))
def test_basins_are_those_of_scikit_image(seed):
    height = hills(seed)
    mask = height > 3
    expected = segmentation.watershed(-height, mask=mask)
    assert same_partition(watershed(mask, height, prominence=0), expected)


@given(st.integers(0, 1000), st.sampled_from([0.3, 1.1, 2.7]))
def test_there_is_one_label_for_each_prominent_peak(seed, prominence):
    height = hills(seed)
    peaks = morphology.h_maxima(height, prominence, morphology.diamond(1)).astype(bool)
    labels = watershed(np.ones_like(peaks), height, prominence)
    assert sorted(labels[peaks]) == list(range(1, labels.max() + 1))
    assert measure.label(labels, connectivity=1).max() == labels.max()


def test_touching_nuclei_are_parted_and_a_long_one_is_not():
    pair = discs((30, 40, 8), (43, 40, 8))
    labels = watershed(pair, distance_map(pair), 0.5)
    assert sorted([labels[40, 30], labels[40, 43]]) == [1, 2]
    spindle = discs(*((x, 40, 4) for x in range(25, 55)))
    assert watershed(spindle, distance_map(spindle), 0.5).max() == 1


def test_low_hills_are_dropped():
    mask = discs((20, 20, 8), (60, 60, 2))
    labels = watershed(mask, distance_map(mask), 0.5, min_peak=4)
    assert (labels[20, 20], labels[60, 60]) == (1, 0)


def test_a_pale_centre_is_filled_but_a_lumen_is_not():
    assert clean(discs((40, 40, 8)) & ~discs((40, 40, 5)), 135)[40, 40]
    assert not clean(discs((40, 40, 30)) & ~discs((40, 40, 20)), 135)[40, 40]


def test_a_nucleus_enclosed_by_another_keeps_its_own_label():
    inner = discs((40, 40, 5))
    mask = clean(inner | (discs((40, 40, 20)) & ~discs((40, 40, 11))), 135)
    labels = watershed(mask, distance_map(mask), 0.5)
    assert labels[40, 40] > 0
    assert np.array_equal(labels == labels[40, 40], inner)
