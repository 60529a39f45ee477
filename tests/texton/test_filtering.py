import numpy as np
import pytest
from scipy.signal import fftconvolve

from secondread.errors import SecondreadError
from secondread_texton.banks import bank_named
from secondread_texton.filtering import BLOCK_PX, responses_at, responses_in

BANKS = {"lm": 48, "gabor": 24, "schmid": 13, "mr8": 8}


def convolved(name, padded):
    filtered = fftconvolve(padded[None].astype(float), bank_named(name).kernels, "valid", (1, 2))
    if name == "mr8":
        oriented = np.abs(filtered[:36]).reshape(6, 6, *filtered.shape[1:])
        return np.concatenate([oriented.max(1), filtered[36:]])
    return filtered


@pytest.mark.parametrize("name", BANKS)
def test_both_ways_of_filtering_equal_convolution(name):
    rng = np.random.default_rng(0)
    padded, mask = rng.random((48 + 30, 48 + 250), np.float32), rng.random((30, 250)) < 0.1
    bank, expected = bank_named(name), convolved(name, padded)
    assert expected.shape[0] == bank.dimensions == BANKS[name]

    blocks = [block[:, chosen] for block, chosen in responses_in(bank, [padded], mask)]
    for left, block in zip((0, BLOCK_PX), blocks, strict=True):
        columns = slice(left, left + BLOCK_PX)
        np.testing.assert_allclose(block, expected[..., columns][:, mask[:, columns]], atol=1e-5)
    scattered = responses_at(bank, padded, np.argwhere(mask)[:, ::-1].copy())
    np.testing.assert_allclose(scattered, expected[:, mask], atol=1e-5)


def test_leung_malik_has_the_papers_scales():
    kernels = bank_named("lm").kernels
    assert kernels.shape == (48, 49, 49)
    np.testing.assert_allclose(kernels.sum((1, 2)), [0] * 44 + [1] * 4, atol=1e-5)
    np.testing.assert_allclose(np.abs(kernels).sum((1, 2)), 1, atol=1e-5)
    variances = kernels[44:].sum(1) @ np.arange(-24, 25) ** 2
    np.testing.assert_allclose(variances, [1, 2, 4, 8], rtol=1e-3)
    centre_lines = kernels[36:44, 24, 24:]
    first_positive = (centre_lines > 0).argmax(1)  # A Laplacian crosses zero at √2 σ.
    crossings = np.sqrt(2) * np.array([1, 2**0.5, 2, 2**1.5, 3, 3 * 2**0.5, 6, 6 * 2**0.5])
    np.testing.assert_allclose(first_positive, crossings + 0.5, atol=0.6)


@pytest.mark.parametrize("name", ["schmid", "mr8"])
def test_rotation_invariant_banks_ignore_a_quarter_turn(name):
    patch, middle = np.random.default_rng(1).random((49, 49), np.float32), np.zeros((1, 2), int)
    turned = responses_at(bank_named(name), np.rot90(patch).copy(), middle)
    np.testing.assert_allclose(turned, responses_at(bank_named(name), patch, middle), atol=1e-5)


def test_unknown_bank_is_refused_with_the_choices():
    with pytest.raises(SecondreadError, match="lm, gabor, schmid, mr8"):
        bank_named("sift")
