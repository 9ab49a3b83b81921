"""The squared distance of an event, given its context. Nothing here changes what an entity has learned."""

from stream_maha.model.columns import FEWEST_VALUES
from stream_maha.model.factor import GIVEN, JUDGED, MISSING, Factor, divisor, precision, whiten
from stream_maha.model.layout import CHI2
from stream_maha.model.pointers import Pointer, Record, at, compiled, inlined

FARTHEST = 1e300
_MOST_LEVERAGE = 2.0  # so that a wild context cannot excuse everything
_MOST_CARRIED = 4.0  # cutoffs; smoothing would otherwise echo one huge event for long


@inlined
def measure(p: Record, f: Factor, role: Pointer, z: Pointer, present: int, gain: float) -> tuple[float, int]:
    """The distance and its degrees of freedom from z = L⁻¹δ, where δ is a mean of `gain` events in effect."""
    total = by_levels = by_context = 0.0
    dof = regressors = 0
    corrected = p.cutoff_kind != CHI2
    for j in range(present):
        kind, varies = role[f.order[j]], f.pivot[j] > 0
        term = z[j] * z[j] * precision(f, j) if z[j] != 0 else 0.0
        if kind == JUDGED:
            if f.absent[j] > 0 and corrected:  # its variance is less well known than the rest
                term /= 1 + FEWEST_VALUES * (1 / (f.totals.weight - f.absent[j]) - 1 / f.totals.weight)
            total += term
            dof += varies
        elif kind <= GIVEN:
            by_context += term if kind == GIVEN else 0.0
            by_levels += term if kind != GIVEN else 0.0
            regressors += varies
    p.regressors, p.context_distance = regressors, by_context * divisor(f)
    leverage = 0.0  # a regression is less sure far from what it has seen
    if corrected:
        leverage = gain * (min(by_levels, FARTHEST) + min(by_context, _MOST_LEVERAGE))
    distance = gain * total * divisor(f) / ((1 + leverage) * p.allowance)
    return distance if distance < FARTHEST else FARTHEST, dof


@compiled
def set_deviation(p: Record, e: Record, f: Factor) -> None:
    """Each column's departure from its mean, smoothed if that is asked for."""
    for j in range(f.size):
        column = f.order[j]
        p.deviation[column] = p.smoothing * p.delta[j] if j < p.present else 0.0
        if p.smoothing < 1:
            p.deviation[column] += (1 - p.smoothing) * at(e, p.smoothed)[column]


@compiled
def measure_deviation(p: Record, f: Factor, role: Pointer) -> float:
    """The distance of `p.deviation` under a factor that is arranged by `role`."""
    present = 0
    while present < f.size and role[f.order[present]] < MISSING:
        p.shown_z[present] = p.deviation[f.order[present]]
        present += 1
    whiten(f, p.shown_z, present, present)
    return measure(p, f, role, p.shown_z, present, 2 / p.smoothing - 1)[0]


@compiled
def remember_deviation(p: Record, e: Record) -> None:
    kept = min(_MOST_CARRIED * max(p.cutoff, p.bound) / p.unmuted, 1.0) ** 0.5
    for column in range(p.size):
        at(e, p.smoothed)[column] = kept * p.deviation[column] if p.unmuted < FARTHEST else 0.0
