"""Computes logarithms, exponentials and the like on `Lanes`, from basic operations alone.

The C library's versions are slower, and round differently from one machine to the next.
"""

import math

import numpy as np

from awoe.core.compiled.jit import ROUNDING, inlined
from awoe.core.compiled.lanes import (
    WIDTH,
    Lanes,
    exponent_to_low_bits,
    first_lane,
    greatest,
    lanes,
    least,
    load,
    low_bits_to_exponent,
    store,
    total,
)
from awoe.core.compiled.state import Floats

LN_2 = 0.6931471805599453
TINY = 1e-300  # It stands in for zero under a division or a logarithm.
_BIASED_ZERO = 2.0**52 + 1023  # Adding it rounds to a whole number, and leaves that as an exponent's bits.
_SQRT_2 = math.sqrt(2)


@inlined
def log(x: Lanes) -> Lanes:
    """Sums 2 atanh((m - 1) / (m + 1)) for x = m 2^e. From 1e-300 to 1e300 it is right to within 1e-12."""
    biased = exponent_to_low_bits(x * _SQRT_2)
    power = low_bits_to_exponent(biased)
    s = (x - power) / (x + power)
    s2 = s * s
    s4 = s2 * s2
    tail = (2 / 9 + 2 / 11 * s2) + 2 / 13 * s4
    series = (2 + 2 / 3 * s2) + s4 * ((2 / 5 + 2 / 7 * s2) + s4 * tail)
    return (biased - _BIASED_ZERO) * LN_2 + s * series


@inlined
def exp(x: Lanes) -> Lanes:
    """Returns 2^e times a Taylor series, to within 1e-12 of itself. Arguments are clipped to ±200."""
    x = least(greatest(x, -200.0), 200.0)  # Further out, products would reach the slow subnormal floats.
    biased = x * (1 / LN_2) + _BIASED_ZERO
    r = x - (biased - _BIASED_ZERO) * LN_2
    r2 = r * r
    r4 = r2 * r2
    tail = (1 / 40320 + 1 / 362880 * r) + 1 / 3628800 * r2
    middle = (1 / 24 + 1 / 120 * r) + r2 * (1 / 720 + 1 / 5040 * r)
    series = ((1 + r) + r2 * (1 / 2 + 1 / 6 * r)) + r4 * (middle + r4 * tail)
    return series * low_bits_to_exponent(biased)


@inlined
def log_of(x: float) -> float:
    return first_lane(log(lanes(x)))


@inlined
def x_log_x(x: Lanes) -> Lanes:
    return x * log(greatest(x, TINY))


@inlined
def normal_cdf(z: Lanes) -> Lanes:
    """It is right to within 0.0002 (Bowling et al., 2009), which is finer than the Gaussian assumption."""
    return 1 / (1 + exp(z * (-1.5976 - 0.07056 * z * z)))


@inlined
def dot(matrix: Floats, row: int, vector: Floats) -> float:
    """Both are padded with zeros to whole lanes."""
    sums = lanes(0.0)
    for at in range(0, len(vector), WIDTH):
        sums += load(matrix, row, at) * load(vector, at)
    return total(sums)


@inlined
def first_greatest(values: Floats, count: int) -> int:
    """Returns the place of the greatest among the first `count`. The earliest wins a tie."""
    best, top = 0, values[0]
    for at in range(1, count):
        if values[at] > top + ROUNDING:
            best, top = at, values[at]
    return best


@inlined
def softmax(values: Floats, count: int) -> None:
    """Works in place on the first `count`. The array is padded to whole lanes."""
    if not count:  # A model has no class before its first label.
        return
    top, whole = values[first_greatest(values, count)], 0.0
    for at in range(0, count, WIDTH):
        store(exp(load(values, at) - top), values, at)
    for at in range(count):
        whole += values[at]
    for at in range(count):
        values[at] /= whole


@inlined
def scramble(number: int) -> int:
    """Returns 53 well-mixed bits, by SplitMix64's steps (Steele, Lea and Flood, 2014)."""
    bits = np.uint64(number) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)))
