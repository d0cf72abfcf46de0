import math

import numba
import numpy as np
import pytest

from awoe.core.compiled import maths
from awoe.core.compiled.lanes import WIDTH, load, load_like, store, twice


@numba.njit
def apply(function, values):
    results = np.empty_like(values)
    for at in range(0, len(values), WIDTH):
        store(function(load(values, at)), results, at)
    return results


def test_log():
    values = np.r_[np.logspace(-300, 300, 10_000), np.linspace(0.5, 2, 10_000)]
    np.testing.assert_allclose(apply(maths.log, values), np.log(values), rtol=0, atol=1e-12)


def test_exp():
    values = np.linspace(-200, 200, 100_000)
    np.testing.assert_allclose(apply(maths.exp, values), np.exp(values), rtol=1e-12)


def test_normal_cdf():
    values = np.r_[np.linspace(-10, 10, 1_000), -1e200, 1e200, -np.inf, np.inf]
    expected = [(1 + math.erf(z / math.sqrt(2))) / 2 for z in values]
    np.testing.assert_allclose(apply(maths.normal_cdf, values), expected, atol=2e-4)


@pytest.mark.parametrize("function", [maths.x_log_x, maths.normal_cdf])
def test_eight_lanes_give_the_bits_that_four_do(function):
    values, results = np.random.default_rng(0).exponential(size=8), np.empty(8)
    numba.njit(lambda values, to: store(function(load_like(twice(0.0), values, 0)), to, 0))(values, results)
    assert results.tobytes() == apply(function, values).tobytes()


def test_bounds_checks_cover_every_lane():
    read = numba.njit(boundscheck=True)(lambda values, at: store(load(values, at), values, 0))
    read(np.zeros(6), 2)
    with pytest.raises(IndexError):
        read(np.zeros(6), 3)
