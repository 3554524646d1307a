import numpy as np
import pytest
from scipy import ndimage

from loadveil.attacks.features import filters

WIDTHS = (1, 2, 3, 5, 8, 45)


def make_table(length):
    return np.random.default_rng(length).normal(size=(2, length)).astype(np.float32)


@pytest.mark.parametrize("length", [1, 4, 100])
@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (filters.filter_mean, ndimage.uniform_filter1d),
        (filters.filter_maximum, ndimage.maximum_filter1d),
        (filters.filter_minimum, ndimage.minimum_filter1d),
    ],
)
def test_filters_match_scipy(function, reference, length):
    table = make_table(length)
    for width in WIDTHS:
        np.testing.assert_allclose(
            function(table, width), reference(table, width), atol=1e-6, strict=True
        )
        for before in (0, width - 1):
            expected = reference(table, width, origin=before - width // 2)
            np.testing.assert_allclose(function(table, width, before), expected, atol=1e-6)


@pytest.mark.parametrize("width", WIDTHS)
def test_opening_and_closing_match_scipy(width):
    for values in make_table(100)[0], make_table(100)[0] > 0:
        opened, closed = filters.remove_peaks(values, width), filters.fill_troughs(values, width)
        np.testing.assert_array_equal(opened, ndimage.grey_opening(values, width))
        np.testing.assert_array_equal(closed, ndimage.grey_closing(values, width))
