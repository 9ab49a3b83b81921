"""The adaptive cutoff: Hotelling's exact law for the sample size, raised where the data has heavier tails.

Each entity tracks a scale, which keeps half of its distances under the law's median, and a heaviness (1 / ν),
which keeps a tenth above its upper quantile. Counts and the like look Gaussian that far in, so a bounded lift
also answers to events just past the cutoff. Those far past it move nothing.
"""

import math

from stream_maha.model import laws
from stream_maha.model.factor import Factor
from stream_maha.model.laws import BOUND, CUTOFF, EXTREME, MEDIAN, NO_TAIL, UPPER, WIDEN
from stream_maha.model.layout import CHI2, FIXED
from stream_maha.model.pointers import Pointer, Record, at, inlined

_MEMORY_EVENTS = 1700.0
_DOUBT = 5.0  # over the root of the events tracked: so much of a rise is put down to chance
_HEAVIEST = 0.57
_LIFT_STEP = 0.02
_MOST_LIFT = 0.6
_JUST_PAST = 3.0  # times the bound
_TOLERATED = 1.6  # times the share of Gaussian events that are past it
_PACE_IN_A_RUN = 0.4
_MOST_EXTREME = 3.0  # times the cutoff, however heavy the tail


@inlined
def set_cutoff(p: Record, e: Record, f: Factor) -> None:
    events = f.totals.weight**2 / f.totals.squared_weight
    nu = max(events - p.dof - p.regressors, 2.0)
    scale = (events + 1) * (nu + p.dof - 1) / (events * nu)
    tail, heavy_tail = _tail(1 / nu), _tail(1 / nu + max(e.heaviness, 0.0))
    law, heavy = law_of(p, p.dof, tail), law_of(p, p.dof, heavy_tail)
    p.median = (1 + e.scale) * scale * law[MEDIAN]
    heavy_scale = p.median / heavy[MEDIAN]
    p.upper = heavy_scale * heavy[UPPER]
    p.knee = laws.KNEE * max(p.upper, scale * law[UPPER])
    p.widen = law[WIDEN]
    root = math.sqrt(_tracked(p, e))
    heavy_scale *= root / (root + _DOUBT)
    p.bound = (1 + e.lift) * max(scale * law[BOUND], heavy_scale * heavy[BOUND])
    if heavy_scale * heavy[CUTOFF] > scale * law[CUTOFF]:
        scale, tail, law = heavy_scale, heavy_tail, heavy
    scale *= 1 + e.lift
    if p.cutoff_kind == CHI2:
        scale, tail, law = 1.0, NO_TAIL, law_of(p, p.dof, NO_TAIL)
    p.law_scale, p.tail = scale, tail
    p.cutoff = p.fixed_cutoff if p.cutoff_kind == FIXED else scale * law[CUTOFF]
    p.extreme = p.cutoff * min(law[EXTREME] / law[CUTOFF], _MOST_EXTREME)


@inlined
def set_plain_cutoff(p: Record) -> None:
    """What is shown for an event that is not scored."""
    p.tail, p.law_scale = NO_TAIL, 1.0
    p.cutoff = p.fixed_cutoff if p.cutoff_kind == FIXED else law_of(p, max(p.judged, 1), NO_TAIL)[CUTOFF]


@inlined
def track(p: Record, e: Record) -> None:
    """One Robbins-Monro step for each of the three."""
    distance = p.unmuted
    pace = (_PACE_IN_A_RUN if e.run > 5 else 1.0) / ((_tracked(p, e) + 20) * math.sqrt(p.dof))
    scale = e.scale + (1 + e.scale) * 5 * pace * ((distance > p.median) - 0.5)
    e.scale = min(max(scale, -0.98), 1e4)
    step = (2.5 + 20 * max(e.heaviness, 0.0)) * pace * ((distance > p.upper) - laws.UPPER_SHARE)
    e.heaviness = min(max(e.heaviness + step, -0.05), _HEAVIEST)
    just_past = p.bound < distance < _JUST_PAST * p.bound
    e.lift = min(max(e.lift + _LIFT_STEP * (just_past - _TOLERATED * laws.BOUND_SHARE), 0.0), _MOST_LIFT)


@inlined
def law_of(p: Record, dof: int, tail: int) -> Pointer:
    return at(p.quantiles, ((dof - 1) * (laws.TAILS + 1) + tail) * laws.ENTRIES)


@inlined
def _tail(inverse_nu: float) -> int:
    return min(int(laws.GRID * math.sqrt(inverse_nu)), laws.TAILS - 1)


@inlined
def _tracked(p: Record, e: Record) -> float:
    return float(min(max(e.events - p.warmup, 0.0) + 1, _MEMORY_EVENTS))
