import numpy as np
import pytest
from numba import njit

from loadveil.battery.veil.rows import CELLS, load_row, store_row, sum_row


@njit
def combine_rows(table, flat):
    a, b = load_row(table, 0), load_row(flat, 3)
    store_row(table, 1, np.fmin(2 * a - b, 0.5) + 1 / b)
    store_row(flat, 1, 7)
    return sum_row(a * b)


def test_row_arithmetic_matches_numpy():
    table, flat = np.random.default_rng(0).uniform(0.1, 1, (2, 3, CELLS)).astype(np.float32)
    flat = flat.ravel()
    a, b, expected = table[0].copy(), flat[3 : 3 + CELLS].copy(), (table.copy(), flat.copy())
    expected[0][1], expected[1][1 : 1 + CELLS] = np.fmin(2 * a - b, 0.5) + 1 / b, 7
    assert combine_rows(table, flat) == pytest.approx(a @ b, rel=1e-5)
    np.testing.assert_allclose(table, expected[0], atol=1e-5)
    np.testing.assert_array_equal(flat, expected[1])
