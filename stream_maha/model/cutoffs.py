"""The adaptive cutoff: Hotelling's exact law for the sample size, raised where the data has heavier tails.

Each entity tracks a scale, which keeps half of its distances under the law's median, and a heaviness (1 / ν),
which keeps a tenth above its upper quantile. Counts and the like look Gaussian that far in, so a bounded lift
also answers to events just past the cutoff. A gross outlier moves nothing more than a mild one.
"""

import math

from stream_maha.model import laws
from stream_maha.model.factor import Factor
from stream_maha.model.laws import BOUND, CUTOFF, EXTREME, MEDIAN, NO_TAIL, UPPER, WIDEN
from stream_maha.model.layout import CHI2, FIXED
from stream_maha.model.pointers import Pointer, Record, at, inlined

_SCALE_MEMORY = 460.0  # events
_SCALE_GAIN = 3.9
_HEAVINESS_MEMORY = 9800.0  # at one degree of freedom, where the cutoff hangs on it most
_HEAVINESS_GAIN = 8.5
_HEAVIEST = 0.45
_HEAD_START = 70.0  # events that a new model counts as having tracked
_OUTLIER_COUNTS = 0.6  # so that a few percent of faults do not pass for a heavy tail
_DOUBT = 5.3  # over the root of the events tracked: so much of a rise is put down to chance
_LIFT_STEP = 0.06
_MOST_LIFT = 1.0
_JUST_PAST = 5.0  # times the bound
_APART = 8  # events; outliers that come more often are a cluster of faults, not a tail
_FAR_PAST = 23.0  # times the bound: in a run, such an event is not tracked at all
_TOLERATED = 1.5  # times the share of Gaussian events that are past it
_MOST_EXTREME = 3.0  # times the cutoff, however heavy the tail


@inlined
def set_cutoff(p: Record, e: Record, f: Factor) -> None:
    events = f.totals.weight**2 / f.totals.squared_weight
    nu = max(events - p.dof - p.regressors, 2.0)
    scale = (events + 1) * (nu + p.dof + p.regressors - 1) / (events * nu)
    tail, heavy_tail = _tail(1 / nu), _tail(1 / nu + max(e.heaviness, 0.0))
    law, heavy = law_of(p, p.dof, tail), law_of(p, p.dof, heavy_tail)
    p.median = (1 + e.scale) * scale * law[MEDIAN]
    heavy_scale = p.median / heavy[MEDIAN]
    p.upper = heavy_scale * heavy[UPPER]
    p.knee = laws.KNEE * max(p.upper, scale * law[UPPER])
    p.widen = law[WIDEN]
    root = math.sqrt(min(e.events - p.warmup + 1, _SCALE_MEMORY))
    heavy_scale *= root / (root + _DOUBT)
    p.bound = (1 + e.lift) * max(scale * law[BOUND], heavy_scale * heavy[BOUND])
    if heavy_scale * heavy[CUTOFF] > scale * law[CUTOFF]:
        scale, tail, law = heavy_scale, heavy_tail, heavy
    scale *= 1 + e.lift
    if p.cutoff_kind == CHI2:
        scale, tail, law = 1.0, NO_TAIL, law_of(p, p.dof, NO_TAIL)
    p.law_scale, p.tail = scale, tail
    p.law_cutoff = scale * law[CUTOFF]
    p.cutoff = p.fixed_cutoff if p.cutoff_kind == FIXED else p.law_cutoff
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
    # A run says little about the tails, however young the model is.
    in_a_run = e.run > 2 or not e.since_outlier
    if in_a_run and distance > _FAR_PAST * p.bound:
        return
    tracked, unit = math.inf if in_a_run else e.events - p.warmup + _HEAD_START, 1 / math.sqrt(p.dof)
    step = _SCALE_GAIN * unit / min(tracked, _SCALE_MEMORY) * ((distance > p.median) - 0.5)
    e.scale = min(max(e.scale + (1 + e.scale) * step, -0.98), 1e4)
    excess = (distance > p.upper) - laws.UPPER_SHARE
    if distance > p.bound and not in_a_run:
        excess *= _OUTLIER_COUNTS
    step = _HEAVINESS_GAIN * unit / min(tracked, _HEAVINESS_MEMORY * unit) * excess
    e.heaviness = min(max(e.heaviness + (1 + 2 * max(e.heaviness, 0.0)) * step, -0.05), _HEAVIEST)
    just_past = p.bound < distance < _JUST_PAST * p.bound and e.since_outlier >= _APART and not in_a_run
    step = _LIFT_STEP * min(2 * unit, 1.0) * (just_past - _TOLERATED * laws.BOUND_SHARE)
    e.lift = min(max(e.lift + step, 0.0), _MOST_LIFT)


@inlined
def law_of(p: Record, dof: int, tail: int) -> Pointer:
    return at(p.quantiles, ((dof - 1) * (laws.TAILS + 1) + tail) * laws.ENTRIES)


@inlined
def _tail(inverse_nu: float) -> int:
    return min(int(laws.GRID * math.sqrt(inverse_nu)), laws.TAILS - 1)
