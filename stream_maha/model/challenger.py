"""An entity's second factor, which replaces the model when that no longer fits.

A run of outliers that lasts trains a challenger, which then takes over; the model it replaced is kept for a
while, in case the stream goes back. When the model has gone blind, a challenger starts from nothing.
"""

import math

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
    whiten,
)
from stream_maha.model.learning import guarded_weight, is_wild, rare_again
from stream_maha.model.pointers import Record, at, clear, compiled, copy, inlined
from stream_maha.model.welford import absorb, centre

NO_CHALLENGE, RUN, RELEARNING, FORMER = range(4)  # what an entity's second factor holds

_RUN_TO_CHALLENGE = 24.0
_RUN_TO_TAKE_OVER = 50.0
_PRIOR = 0.55  # warm-ups: what the old covariance counts for in a challenger
_FORMER_KEPT = 500  # events, during which going back to the former normal is no anomaly
_BETTER = 0.5  # in `_log_volume`'s unit
_CALM_TO_GO_BACK = 100  # events that the former model fits better
_LONGEST_RELEARNING = 500  # events


@inlined
def is_challenged(e: Record) -> bool:
    return bool(e.challenge != NO_CHALLENGE or e.run >= _RUN_TO_CHALLENGE)


@inlined
def counts_as(p: Record, e: Record) -> float:
    """How many events this one stands for in its levels' frequencies."""
    if e.challenge == FORMER and e.challenged == 0:
        return _RUN_TO_TAKE_OVER
    return 0.0 if p.robust and rare_again(p, e) else 1.0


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
    elif (e.challenge == RUN and e.run == 0) or (e.challenge == FORMER and e.challenged > _FORMER_KEPT):
        e.challenge = NO_CHALLENGE
    if e.challenge == RUN or e.challenge == RELEARNING:
        _train(p, e, rival)
        is_ready = e.run >= _RUN_TO_TAKE_OVER if e.challenge == RUN else e.challenged >= 0
        if is_ready:
            _take_over(p, e, model, rival)


@inlined
def _take_over(p: Record, e: Record, model: Factor, rival: Factor) -> None:
    for k in range(p.challenger - p.model):
        model.start[k], rival.start[k] = rival.start[k], model.start[k]
    if e.challenge == RUN:
        e.accepted, e.strays, e.run, e.recent = True, False, 0.0, 0.0
        e.window = e.window_left = 0  # it may have learned a passing turmoil: check it soon
        clear(at(e, p.reported), p.past - p.reported)
    e.challenge = FORMER if e.challenge == RUN else NO_CHALLENGE
    e.challenged = e.like_before = 0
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
    weight = guarded_weight(p, rival)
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
