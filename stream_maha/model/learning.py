"""How much of an event is learned, and how a model is replaced when it no longer fits.

A scattered outlier is all but ignored, and a few in a row are learned a little. A run that lasts trains a
challenger, which then takes over. So does one that starts from nothing, when the model has gone blind.
"""

import math

from stream_maha.model.cutoffs import law_of, track
from stream_maha.model.distance import measure
from stream_maha.model.factor import (
    JUDGED,
    LEVEL,
    Factor,
    arrange,
    copy_factor,
    divisor,
    factor_at,
    precision,
    reset,
    scatter,
    whiten,
)
from stream_maha.model.laws import BOUND, KNEE, NO_TAIL, UPPER
from stream_maha.model.pointers import Record, at, clear, compiled, copy, inlined
from stream_maha.model.welford import absorb, centre

NO_CHALLENGE, RUN, RELEARNING, FORMER = range(4)  # what an entity's second factor holds

_RECENT_WEIGHT = 0.15
_GENTLE = 2e-4  # times the bound: the share by which an event in a run may widen the model
_GENTLE_REACH = 57.0  # times the bound
_UNMASKING = 1000.0  # events
_UNMASK = 9.0  # a squared standard score
_FAR = 0.8  # times the bound: an event that starts a run
_LEAK = 0.63  # what an ordinary event takes off a run
_RUN_TO_CHALLENGE = 24.0
_RUN_TO_TAKE_OVER = 50.0
_PRIOR = 0.55  # warm-ups: what the old covariance counts for in a challenger
_FORMER_KEPT = 500  # events, during which going back to the former normal is no anomaly
_BETTER = 0.5  # in `_log_volume`'s unit
_CALM_TO_GO_BACK = 100
_LONGEST_RELEARNING = 500
_GUARD = 20.0  # the squared standard score that a young factor lets any one value have


@inlined
def learn(p: Record, e: Record, f: Factor) -> None:
    """Learn the event that has just been scored against `f`."""
    weight = widen = 1.0
    if p.dof:
        track(p, e)
    if p.robust and p.dof:
        wild = is_wild(p, f)
        weight, widen = 0.0 if wild or _rare_again(p, e) else _weight(p, e, f), p.widen
        _follow_run(p, e, wild or p.is_rare)
    elif p.robust:
        weight = _guarded_weight(p, f)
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
def _rare_again(p: Record, e: Record) -> bool:
    """A run of a rare level counts once, or an outage would soon make it common."""
    return bool(p.is_rare and not e.since_outlier)


@inlined
def counts_as(p: Record, e: Record) -> float:
    """How many events this one stands for in its levels' frequencies."""
    if e.challenge == FORMER and e.challenged == 0:
        return _RUN_TO_TAKE_OVER
    return 0.0 if p.robust and _rare_again(p, e) else 1.0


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
def _guarded_weight(p: Record, f: Factor) -> float:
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


@inlined
def is_challenged(e: Record) -> bool:
    return bool(e.challenge != NO_CHALLENGE or e.run >= _RUN_TO_CHALLENGE)


@compiled
def challenge(p: Record, e: Record, blind: bool) -> None:
    """Start, train, crown or drop the challenger, after the model has learned the event."""
    model, rival = factor_at(at(e, p.model), p.size), factor_at(at(e, p.challenger), p.size)
    e.challenged = min(e.challenged + 1, 1 << 30)
    if e.challenge == FORMER and _is_like_before(p, e, model, rival):
        copy_factor(rival, model)
        e.challenge, e.accepted, e.run = NO_CHALLENGE, False, 0.0
    elif e.run >= _RUN_TO_CHALLENGE and e.challenge != RUN:
        e.challenge, e.challenged = RUN, 1
        _take_as_prior(model, rival, _PRIOR * p.usual_warmup)
    elif blind and e.challenge != RUN and e.challenge != RELEARNING:
        e.challenge, e.challenged = RELEARNING, -max(min(e.window // 4, _LONGEST_RELEARNING), p.usual_warmup)
        reset(rival)
    elif e.run == 0 if e.challenge == RUN else e.challenge == FORMER and e.challenged > _FORMER_KEPT:
        e.challenge = NO_CHALLENGE
    if e.challenge == RUN or e.challenge == RELEARNING:
        _train(p, e, rival)
        if e.run >= _RUN_TO_TAKE_OVER if e.challenge == RUN else e.challenged >= 0:
            for k in range(p.challenger - p.model):
                model.start[k], rival.start[k] = rival.start[k], model.start[k]
            if e.challenge == RUN:
                e.accepted, e.strays, e.run, e.recent = True, False, 0.0, 0.0
                e.window = e.window_left = 0  # it may have learned a passing turmoil: check it soon
                clear(at(e, p.reported), p.past - p.reported)
            e.like_before = 0
            e.challenge, e.challenged = FORMER if e.challenge == RUN else NO_CHALLENGE, 0
            clear(at(e, p.smoothed), p.stride - p.smoothed)


@inlined
def _is_like_before(p: Record, e: Record, model: Factor, former: Factor) -> bool:
    """A model that was widened by a passing turmoil finds nothing odd in the calm that follows."""
    if p.reverts:  # only the former model explains this event; a few such are enough
        e.like_before += _CALM_TO_GO_BACK // 3 + 1
    else:
        arrange(former, p.role)
        present, _ = centre(former, p.row, p.role, p.delta, p.z)
        distance = measure(p, former, p.role, p.z, present, 1.0)[0]
        gain = p.single + _log_volume(p, model) - distance - _log_volume(p, former)
        fits = distance < p.knee and gain > _BETTER and not is_wild(p, former)
        e.like_before = e.like_before + 1 if fits else max(e.like_before - 3, 0)
    return bool(e.like_before >= _CALM_TO_GO_BACK)


@compiled
def _log_volume(p: Record, f: Factor) -> float:
    """With the squared distance, this is minus twice the log likelihood."""
    total = 0.0
    for j in range(f.size):
        if p.role[f.order[j]] == JUDGED:
            total -= math.log(precision(f, j) * divisor(f))
    return total


@inlined
def _take_as_prior(model: Factor, rival: Factor, weight: float) -> None:
    copy_factor(model, rival)
    share = min(weight / model.totals.weight, 1.0)
    rival.totals.weight = rival.totals.squared_weight = share * model.totals.weight
    for j in range(rival.size):
        rival.pivot[j] *= share
        rival.absent[j] *= share


@inlined
def _train(p: Record, e: Record, rival: Factor) -> None:
    arrange(rival, p.role)
    p.present, p.width = centre(rival, p.row, p.role, p.delta, p.z)
    weight = _guarded_weight(p, rival)
    if e.challenge == RUN:  # the mean is that of the run alone
        levels = 0
        while levels < p.present and p.role[rival.order[levels]] == LEVEL:
            levels += 1
        copy(p.delta, p.spare, p.present)
        whiten(rival, p.spare, levels, p.present)
        pace = 1.0 if e.challenged == 1 else weight * max(1 / e.challenged - 1 / rival.totals.weight, 0.0)
        for j in range(levels, p.present):
            rival.mean[j] += pace * p.spare[j]
        if e.challenged == 1:
            return
    absorb(rival, p.row, p.delta, p.z, p.spare, p.present, p.width, weight, p.decay, 1.0)
