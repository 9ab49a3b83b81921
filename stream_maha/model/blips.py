"""Robust weights never learn scattered outliers. This makes room for them where they are a column's habit.

That is where they keep coming, and the column rests at one value, blips at every scale, or has short bursts
in a restless stream. The room is for the smaller of two blips, so no single one can blind the model.
"""

import math

from stream_maha.model.factor import (
    JUDGED,
    Factor,
    add_outer,
    divisor,
    precision,
    resolution,
    scatter,
    whiten,
)
from stream_maha.model.habits import TOO_MANY_BLIPS, habits_of, is_flag, rests
from stream_maha.model.pointers import Record, clear, compiled, copy, inlined

_NOTABLE = 0.25  # times the bound: an event that may be a blip
_GROSS = 2.2  # times the bound: what counts as one in a column that does not rest
_SCATTERED = 5.0  # blips this many times apart in size are a heavy tail, and not one recurring fault
_TAME = 0.2  # what a pair that is closer takes off the count
_LOW_COUNT = 3.0  # what a blip in a flag counts for
_NO_COUNT = 0.4
_LONGEST = 3.8  # events in a run
_RESTLESS = 0.1  # the heaviness from which a stream's short bursts count too
_ROOM = 0.08  # times the bound: where a blip lies once there is room for it


@inlined
def may_be_blip(p: Record, e: Record) -> bool:
    """A quick test, since no one column is further out than the whole event."""
    distance = _felt(p) * p.single
    if not (p.dof and distance > _NOTABLE * p.bound and (e.since_outlier or e.run < _LONGEST)):
        return False
    stirs = distance > _GROSS * p.bound
    for j in range(p.judged):
        h = habits_of(p, e, j)
        stirs |= rests(e, h) and p.row[j] != h.home
    return bool(stirs)


@compiled
def note_blip(p: Record, e: Record, f: Factor) -> None:
    position, score, blip = _furthest_out(p, f)
    j = f.order[position] if score else 0
    h = habits_of(p, e, j)
    if _felt(p) * score * score < (_NOTABLE / 2 if rests(e, h) else _GROSS) * p.bound:
        return
    if e.since_outlier:  # a new one
        h.earlier_blip, h.blip = h.blip, blip
        scattered = max(blip, h.earlier_blip) > _SCATTERED * min(blip, h.earlier_blip) > 0
        weight = 1.0 if rests(e, h) or scattered else -_TAME
        if is_flag(p, e, j):  # a 2 among zeros and ones is a low count, and a 50 is a fault
            weight = _LOW_COUNT if blip < 5 else _NO_COUNT
        h.blips = max(h.blips + weight, 0.0)
    h.blip = max(h.blip, blip)
    if h.blips >= TOO_MANY_BLIPS:
        for k in range(f.size):  # in its lags too, where it comes next
            lag = f.order[k] - p.numeric
            if k == position or (0 <= lag < p.judged * p.lags and lag % p.judged == j):
                _make_room(p, f, k, float(min(h.blip, h.earlier_blip)))
    if not e.since_outlier and e.run < 2.5 and e.heaviness > _RESTLESS:  # a burst's second event
        h.blips += 1


@inlined
def _felt(p: Record) -> float:
    """The share of a lone event's squared distance that smoothing lets through."""
    return float(p.smoothing * (2 - p.smoothing))


@inlined
def _furthest_out(p: Record, f: Factor) -> tuple[int, float, float]:
    """The position, standard score and size of the largest departure, given the context alone."""
    first = 0
    for k in range(p.present):
        p.z[k] = p.row[f.order[k]] - f.mean[k]
        first += p.role[f.order[k]] < JUDGED
    whiten(f, p.z, first, p.present)
    position, score, size = 0, 0.0, 0.0
    for k in range(first, p.present):
        variance = scatter(f, k, first) / divisor(f)
        spread = math.sqrt(variance) if f.pivot[k] > 0 else max(math.sqrt(variance), resolution(f, k))
        if p.role[f.order[k]] == JUDGED and abs(p.z[k]) > score * spread:
            position, score, size = k, abs(p.z[k]) / spread, min(abs(p.z[k]), 1e38)
    # A regression on lags that seldom move can overstate it.
    return position, score, min(size, abs(p.row[f.order[position]] - f.mean[position]))


@inlined
def _make_room(p: Record, f: Factor, position: int, size: float) -> None:
    clear(p.delta, f.size)
    p.delta[position] = 1.0
    copy(p.delta, p.z, f.size)
    whiten(f, p.z, f.size, f.size)
    unit = 0.0  # the squared distance of a step of 1 in this column
    for k in range(position, f.size):
        if p.z[k]:
            unit += p.z[k] ** 2 * precision(f, k) * divisor(f)
    lacking = _felt(p) * size * size / (_ROOM * p.bound) - 1 / unit
    if lacking > 0:
        add_outer(f, p.delta, p.z, lacking * divisor(f), 1.0, f.size)
