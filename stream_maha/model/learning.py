"""How much of an event is learned: a lone outlier is all but ignored, and a few in a row count a little."""

from stream_maha.model.cutoffs import law_of, track
from stream_maha.model.factor import LEVEL, Factor, divisor, reset, scatter
from stream_maha.model.laws import BOUND, KNEE, NO_TAIL, UPPER
from stream_maha.model.pointers import Record, compiled, inlined
from stream_maha.model.welford import absorb

_RECENT_WEIGHT = 0.15  # of the newest event, in the recent share of those past the knee
_GENTLE = 2e-4  # times the bound: the share by which an event in a run may widen the model
_GENTLE_REACH = 57.0  # times the bound
_UNMASKING = 1000.0  # events
_UNMASK = 9.0  # a squared standard score
_FAR = 0.8  # times the bound: an event that starts a run
_LEAK = 0.63  # what an ordinary event takes off a run
_GUARD = 20.0  # the squared standard score that a young factor lets any one value have


@inlined
def learn(p: Record, e: Record, f: Factor) -> None:
    """Learn the event that has just been scored against `f`."""
    weight = widen = 1.0
    if p.dof:
        track(p, e)
    if p.robust and p.dof:
        wild = is_wild(p, f)
        weight, widen = 0.0 if wild or rare_again(p, e) else _weight(p, e, f), p.widen
        _follow_run(p, e, wild or p.is_rare)
    elif p.robust:
        weight = guarded_weight(p, f)
    if weight > 0:
        absorb(f, p.row, p.delta, p.z, p.spare, p.present, p.width, weight, p.decay, widen)
    e.events += 1
    if not (p.dof and p.single + p.context_distance < 1e30):
        _restart_if_overflowed(p, e, f)


@inlined
def is_wild(p: Record, f: Factor) -> bool:
    """So far from the known contexts, an event cannot be judged well, and would bend the regression."""
    return bool(p.context_distance > f.totals.weight + 4 * p.regressors)


@inlined
def rare_again(p: Record, e: Record) -> bool:
    """A run of a rare level counts once, or an outage would soon make it common."""
    return bool(p.is_rare and not e.since_outlier)


@compiled
def _restart_if_overflowed(p: Record, e: Record, f: Factor) -> None:
    """Values that are a hundred orders of magnitude apart can do it."""
    total = 0.0
    for k in range(f.size * (f.size + 3) // 2):  # the mean, D and L
        total += abs(f.mean[k])
    if not total < 1e280:
        reset(f)
        e.events = 0


@inlined
def _weight(p: Record, e: Record, f: Factor) -> float:
    weight = 1.0
    if p.single > p.knee:
        gentle = _GENTLE * e.recent**2 * f.totals.weight * p.bound / p.single
        if p.single > _GENTLE_REACH * p.bound:  # or a recurring fault would be learned in the end
            gentle = 0.0
        weight = min(max((p.knee / p.single) ** 4, gentle), 1.0)
        if weight * p.single < 1e-4 * min(f.totals.weight, 1e3):
            return 0.0  # it would change nothing, but give a constant column a pivot of rounding noise
    if e.events < _UNMASKING and p.single > p.median:
        # A cluster that warm-up took in is lost among many features' noise, but stands out in its own.
        limit = _UNMASK * p.knee / (KNEE * law_of(p, p.dof, NO_TAIL)[UPPER])
        weight = min(weight, (limit / max(_worst_score(p, f), limit)) ** 4)
    if p.context_distance > 0:
        given = max(p.numeric + p.judged * (p.lags - 1), 1)
        weight = min(weight, law_of(p, given, NO_TAIL)[BOUND] / p.context_distance)
    return weight


@inlined
def _follow_run(p: Record, e: Record, strange: bool) -> None:
    raised = strange or p.unmuted > p.knee
    e.recent += _RECENT_WEIGHT * (raised - e.recent)
    if e.recent < 0.02:
        e.recent = e.run = 0.0
    elif raised and (strange or e.run >= 3 or p.unmuted > _FAR * p.bound):
        e.run += 1
    else:
        e.run = max(e.run - _LEAK, 0.0)


@inlined
def guarded_weight(p: Record, f: Factor) -> float:
    """For a factor that is too young to score: only each column's own spread is known well enough."""
    return _GUARD / max(_worst_score(p, f), _GUARD) if f.totals.events >= 4 else 1.0


@compiled
def _worst_score(p: Record, f: Factor) -> float:
    """The largest squared standard score of any one value."""
    worst = 0.0
    for j in range(p.present):
        spread = scatter(f, j, 0 * j)
        if spread > 0 and p.role[f.order[j]] != LEVEL:
            worst = max(worst, p.delta[j] ** 2 / spread)
    return worst * divisor(f)
