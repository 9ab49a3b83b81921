"""The squared Mahalanobis distance of an event, given the columns that are conditioned on."""

from typing import NamedTuple

from stream_maha.kernels import Bytes, Floats, helper, inlined
from stream_maha.model.gaussian.factor import INDICATOR, JUDGED, YOUNG, Factor, divisor, resolution

FARTHEST = 1e300
FEWEST_VALUES = 12  # before a column is judged: a quarter of the usual warm-up


class Measure(NamedTuple):
    distance: float
    dof: int
    regressors: int
    leverage: float  # a regression is less sure far from what it has seen


@inlined
def measure(f: Factor, roles: Bytes, z: Floats, present: int, gain: float, corrected: bool) -> Measure:
    """From z = L⁻¹δ, where δ is a mean of `gain` events in effect.

    `corrected` allows for what is uncertain in the regression, and in a column that was often missing.
    """
    total = by_indicators = by_context = 0.0
    dof = regressors = 0
    for j in range(present):
        column = f.columns[j]
        role, varies, term = roles[column.source], column.pivot > 0, 0.0
        if z[j] != 0:
            term = z[j] * z[j] / (column.pivot if varies else resolution(f, j) ** 2 * divisor(f))
        if role == JUDGED:
            if column.absent > 0 and corrected:
                term /= 1 + FEWEST_VALUES * (1 / (f.totals.weight - column.absent) - 1 / f.totals.weight)
            total += term
            dof += varies
        elif role < JUDGED:
            by_indicators += term if role == INDICATOR else 0.0
            by_context += term if role != INDICATOR else 0.0
            regressors += varies
    # A new level excuses any value, but a wild context only so much.
    leverage = gain * (min(by_indicators, FARTHEST) + min(by_context, 1.0))
    distance = gain * total * divisor(f) / (1 + leverage if corrected else 1.0)
    return Measure(distance if distance < FARTHEST else FARTHEST, dof, regressors, leverage)


@helper
def mark_young(f: Factor, roles: Bytes) -> None:
    needed = min(FEWEST_VALUES, f.totals.weight / 2)
    for j in range(len(f.columns)):
        column = f.columns[j]
        if f.totals.weight - column.absent < needed and roles[column.source] < YOUNG:
            roles[column.source] = YOUNG
