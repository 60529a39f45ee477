import io

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from secondread.errors import SecondreadError
from secondread.geometry import Frame
from secondread_featurizer.embedding_files import pool_into_squares

FRAME = Frame(2048, 1024, 0.5, 0.5)
SQUARES = np.array([(x, y) for y in range(8) for x in range(16)])


def saved(features, coords, **attributes):
    """CLAM stores no attributes. TRIDENT stores them on `coords`."""
    file = io.BytesIO()
    with h5py.File(file, "w") as opened:
        opened["features"], opened["coords"] = features, coords
        opened["coords"].attrs.update(attributes)
    return file


@settings(max_examples=10)
@given(st.integers(60, 400), st.integers(0, 200), st.integers(0, 99), st.booleans())
def test_a_square_is_the_mean_of_the_pixels_that_its_patches_cover(side, start, seed, trident):
    rng = np.random.default_rng(seed)
    coords = np.array([(x, y) for x in range(start, 1500, side) for y in range(7, 900, side)])
    coords = rng.permutation(coords)
    features = rng.normal(size=(len(coords), 2)).astype(np.float16 if seed % 2 else np.float32)
    painted = np.full((1024, 2048, 2), np.nan, np.float32)
    for (x, y), vector in zip(coords, features, strict=True):
        painted[y : y + side, x : x + side] = vector
    expected = np.ma.masked_invalid(painted.reshape(8, 128, 16, 128, 2)).mean((1, 3))
    file = saved(features, coords, **({"patch_size_level0": side} if trident else {}))

    found = pool_into_squares(file, FRAME, SQUARES, 64)
    assert np.allclose(found, expected.filled(np.nan).reshape(-1, 2), atol=1e-3, equal_nan=True)
    assert np.allclose(pool_into_squares(file, FRAME, SQUARES[-1:], 64), found[-1], equal_nan=True)


TWO = np.ones((2, 3)), [[0, 0], [256, 0]]


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (io.BytesIO(b"a PyTorch file"), "not an HDF5 file"),
        (io.BytesIO(saved(*TWO).getvalue()[:-20]), "damaged"),
        (saved(h5py.SoftLink("/coords"), TWO[1]), "no dataset named features"),
        (saved(np.ones(3), TWO[1]), "a row of features"),
        (saved([[b"a"], [b"b"]], TWO[1]), "of numbers"),
        (saved(np.full((2, 3), np.nan), TWO[1]), "not finite"),
        (saved(TWO[0], [[0, 0], [4096, 0]]), "another size"),
        (saved(*TWO, level0_width=4096, level0_height=2048), "another size"),
        (saved(np.ones((1, 3)), [[0, 0]]), "how large"),
        (saved(np.ones((40_000, 1)), np.zeros((40_000, 2)), patch_size_level0=9), "too many"),
        (saved(np.ones((2, 9000)), TWO[1]), "at most"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_does_not_fit_the_slide_is_refused_with_its_cause(file, cause):
    with pytest.raises(SecondreadError, match=cause):
        pool_into_squares(file, FRAME, SQUARES, 64)
