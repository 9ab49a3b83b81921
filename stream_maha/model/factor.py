"""A weighted mean and scatter matrix, kept as the root-free Cholesky factor L·D·Lᵀ.

Columns are held in a changeable order, sorted by role. The solve that whitens an event then gives, in one
pass, its distance given the columns that come first, and marginal to those that come last.
A pivot of exactly 0 is a column that the earlier ones have always determined: constant or collinear.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_maha.model.pointers import (
    Pointer,
    Record,
    as_int32,
    at,
    clear,
    compiled,
    copy,
    inlined,
    record_reader,
)

# What a column is to one event. LEVEL (dummies, flags) and GIVEN (context, lags) are conditioned on.
# YOUNG has been seen too seldom to judge. UNUSED is the dummy of a level that has not come yet.
LEVEL, GIVEN, JUDGED, YOUNG, MISSING, UNUSED = range(6)

TOTALS = np.dtype([("events", "f8"), ("weight", "f8"), ("squared_weight", "f8"), ("has_gaps", "f8")])
_TOTALS_SIZE = TOTALS.itemsize // 8
_as_totals = record_reader(TOTALS)


class Factor(NamedTuple):
    """Every vector is by position; `order` says which column stands there."""

    start: Pointer
    size: int
    totals: Record
    order: Pointer
    mean: Pointer
    pivot: Pointer  # D
    lower: Pointer  # L below its unit diagonal, column after column
    absent: Pointer  # the weight of the events that lacked this column


def factor_dtype(size: int) -> np.dtype[np.void]:
    """The memory that `factor_at` points into, as Python sees it."""
    vectors = [("mean", size), ("pivot", size), ("lower", size * (size - 1) // 2), ("absent", size)]
    order = ("order", "i4", (size + size % 2,))
    return np.dtype([("totals", TOTALS), order, *((name, "f8", (length,)) for name, length in vectors)])


def floats_in_factor(size: int) -> int:
    return _TOTALS_SIZE + (size + 1) // 2 + 3 * size + size * (size - 1) // 2


_floats_in_factor = inlined(floats_in_factor)


@inlined
def factor_at(start: Pointer, size: int) -> Factor:
    order = at(start, _TOTALS_SIZE)
    mean = at(order, (size + 1) >> 1)
    lower = at(mean, 2 * size)
    absent = at(lower, size * (size - 1) >> 1)
    return Factor(start, size, _as_totals(start), as_int32(order), mean, at(mean, size), lower, absent)


@inlined
def column(f: Factor, j: int) -> Pointer:
    """Column j of L, to be indexed by a row greater than j."""
    return at(f.lower, (j * (2 * f.size - j - 3) >> 1) - 1)


@compiled
def reset(f: Factor) -> None:
    clear(f.start, _floats_in_factor(f.size))
    for j in range(f.size):
        f.order[j] = j


@compiled
def copy_factor(source: Factor, target: Factor) -> None:
    copy(source.start, target.start, _floats_in_factor(source.size))


@inlined
def divisor(f: Factor) -> float:
    """Scatter over this is the unbiased covariance: n - 1 when all weights are 1."""
    weight: float = f.totals.weight
    return max(weight - f.totals.squared_weight / weight, 1e-9) if weight > 0 else 1.0


@compiled
def scatter(f: Factor, j: int, first: int) -> float:
    """The diagonal entry at position j, given the positions before `first`."""
    total: float = f.pivot[j]
    for k in range(first, j):
        total += f.pivot[k] * column(f, k)[j] ** 2
    return total


@compiled
def resolution(f: Factor, j: int) -> float:
    """The smallest departure that counts in a column without a pivot. It follows the column's own scale."""
    size: float = abs(f.mean[j])
    spread = math.sqrt(scatter(f, j, 0 * j) / divisor(f))
    if spread == 0:
        spread = min(size, 1.0) * 0.1 if size > 0 else 1e-4
    return max(1e-5 * spread, 1e-14 * size, 1e-120)


@inlined
def precision(f: Factor, j: int) -> float:
    """1 / D, finite even where there is no pivot."""
    pivot: float = f.pivot[j]
    return 1.0 / (pivot if pivot > 0 else resolution(f, j) ** 2 * divisor(f))


@inlined
def whiten(f: Factor, z: Pointer, known: int, width: int) -> None:
    """Solve L·z = z in place for the first `known` positions, and take their effect off the rest."""
    for j in range(0, known - 1, 2):  # two columns in one pass, since the loops are short
        first, second = column(f, j), column(f, j + 1)
        a = _settle(f, z, j)
        z[j + 1] -= a * first[j + 1]
        b = _settle(f, z, j + 1)
        for row in range(j + 2, width):
            z[row] = z[row] - a * first[row] - b * second[row]
    if known % 2:
        a, first = _settle(f, z, known - 1), column(f, known - 1)
        for row in range(known, width):
            z[row] -= a * first[row]


@inlined
def _settle(f: Factor, z: Pointer, j: int) -> float:
    """What position j passes on. One without a pivot passes on nothing, and ignores rounding noise."""
    if f.pivot[j] > 0:
        return z[j]  # type: ignore[no-any-return]
    if z[j] != 0 and abs(z[j]) <= resolution(f, j):
        z[j] = 0.0
    return 0.0


@inlined
def add_outer(f: Factor, delta: Pointer, z: Pointer, weight: float, decay: float, width: int) -> None:
    """Scatter becomes decay·scatter + weight·δδᵀ, where z = L⁻¹δ. Overwrites `delta`.

    Gentleman's root-free Givens rotations: unlike the shorter recurrence, stable after a huge event.
    """
    left = weight  # what the earlier columns have not used up
    spent = 1.0 / weight if weight > 0 else math.inf
    for j in range(0, width - 1, 2):
        first, second, a, b = column(f, j), column(f, j + 1), z[j], z[j + 1]
        keep_a, gain_a, left, spent = _rotate(f, j, a, decay, left, spent)
        keep_b, gain_b, left, spent = _rotate(f, j + 1, b, decay, left, spent)
        first[j + 1] = keep_a * first[j + 1] + gain_a * delta[j + 1]
        for row in range(j + 2, width):
            upper, lower, rest = first[row], second[row], delta[row]
            first[row] = keep_a * upper + gain_a * rest
            rest -= a * upper
            second[row] = keep_b * lower + gain_b * rest
            delta[row] = rest - b * lower
    if width % 2:
        _rotate(f, width - 1, z[width - 1], decay, left, spent)


@inlined
def _rotate(
    f: Factor, j: int, value: float, decay: float, left: float, spent: float
) -> tuple[float, float, float, float]:
    """Update pivot j. Returns the shares of L and of δ in its new column, and the new `left` and `spent`."""
    old = decay * f.pivot[j]
    f.pivot[j] = old + left * value * value
    if value == 0 or left == 0:
        return 1.0, 0.0, left, spent
    if old > 0:
        ratio = value / old
        total = spent + value * ratio
        left = 1.0 / total
        if left > 0:
            return spent * left, ratio * left, left, total
    return 0.0, 1.0 / value, 0.0, spent


@inlined
def is_arranged(f: Factor, role: Pointer) -> bool:
    arranged = True
    for j in range(1, f.size):
        arranged &= role[f.order[j - 1]] <= role[f.order[j]]
    return arranged


@compiled
def arrange(f: Factor, role: Pointer) -> None:
    """Sort the columns by role, at O(size²) for each one that is out of place."""
    for start in range(1, f.size):
        j = start - 1
        while j >= 0 and role[f.order[j]] > role[f.order[j + 1]]:
            _swap_with_next(f, j)
            j -= 1


@inlined
def _swap_with_next(f: Factor, j: int) -> None:
    k = j + 1
    first, second = column(f, j), column(f, k)
    link, early, late = first[k], f.pivot[j], f.pivot[k]
    if late == 0 and link != 0 and link * link * early <= resolution(f, k) ** 2 * divisor(f):
        link = 0.0  # rounding noise must not become a pivot
    total = late + link * link * early
    new_link, keep = (link * early / total, late / total) if total > 0 else (0.0, 1.0)
    f.pivot[j], f.pivot[k], first[k] = total, early * keep, new_link
    for row in range(k + 1, f.size):
        a, b = first[row], second[row]
        first[row], second[row] = new_link * a + keep * b, a - link * b
    for before in range(j):
        entries = column(f, before)
        entries[j], entries[k] = entries[k], entries[j]
    f.order[j], f.order[k] = f.order[k], f.order[j]
    f.mean[j], f.mean[k] = f.mean[k], f.mean[j]
    f.absent[j], f.absent[k] = f.absent[k], f.absent[j]
