"""Seasonal profiles: each column's usual value in each bin of a period. The model sees what is left over.

A profile learns once for each visit to a bin, so it remembers several periods at any event rate.
"""

import math

from stream_maha.model.challenger import NO_CHALLENGE, RUN
from stream_maha.model.factor import LEVEL, MISSING, Factor, divisor, scatter, whiten
from stream_maha.model.habits import is_flag
from stream_maha.model.layout import BIN_SIZE, SEASON_SIZE, VISIT_SIZE, as_season
from stream_maha.model.options import LARGEST_VALUE
from stream_maha.model.pointers import Pointer, Record, at, clear, compiled, inlined

# The visit in progress; then a tally for each column.
_NUMBER, _BINS_PASSED, _RUN_BEGAN, _EVENTS, _PHASE_SUM, _MISFIT_SUM = range(VISIT_SIZE)
_MEAN, _COUNT, _LEVEL = range(3)
# A bin; then for each column its value, and the part of its last departure that was not learned.
_VISITS, _PHASE, _MISFIT, _EARLIER_MISFIT = range(BIN_SIZE)

_CHANCE = 1.0  # how much of one event's misfit is put down to noise
_MEMORY = 9.0  # visits
_ORDINARY = 2.5  # standard deviations; a departure twice as large is gross


@compiled
def subtract_profile(p: Record, e: Record, time: float) -> None:
    """By the longest season that knows this time. If none does, the event has nothing to be judged on."""
    for i in range(p.seasons - 1, -1, -1):
        season = as_season(at(p.periods, SEASON_SIZE * i))
        place = time / season.bin_seconds
        if not abs(place) < 1e15 or _visit(p, e, season)[_BINS_PASSED] < season.bins - 1:
            continue
        number = math.floor(place)
        for step in range(season.bins // 4 if i == 0 else 1):  # this bin, or else the nearest
            near = number + (-(step + 1) // 2 if step % 2 else step // 2)
            known = _bin(p, e, season, near)
            if known[_VISITS]:
                _predict(p, e, season, near, place - near, p.row)
                p.allowance = max(1.0, min(known[_MISFIT], known[_EARLIER_MISFIT]))
                for j in range(p.numeric):
                    if j < p.judged and is_flag(p, e, j):
                        p.baseline[j] = 0.0
                    p.row[j] -= p.baseline[j]
                    if p.row[j] != p.row[j]:
                        p.role[j] = MISSING
                return
    for j in range(p.numeric):
        p.role[j], p.baseline[j] = MISSING, 0.0


@compiled
def learn_profile(p: Record, e: Record, f: Factor, inputs: Pointer, time: float) -> None:
    x = _without_levels(p, f, inputs) if p.dof and (p.flags or p.inputs > p.numeric) else inputs
    for i in range(p.seasons):
        season = as_season(at(p.periods, SEASON_SIZE * i))
        visit, place = _visit(p, e, season), time / season.bin_seconds
        if not abs(place) < 1e15:
            return
        number = math.floor(place)
        ahead = number - visit[_NUMBER]
        if e.challenge == RUN and e.challenged == 1:
            visit[_RUN_BEGAN] = visit[_BINS_PASSED]
        if visit[_EVENTS] and ahead != 0:
            if -season.bins / 2 < ahead < 0:
                continue  # late; anything earlier still means that the visit's own time was wrong
            _end_visit(p, e, f, season)
            visit[_BINS_PASSED] += min(max(ahead, 0), season.bins / 4)
        visit[_NUMBER] = number
        visit[_EVENTS] += 1
        visit[_PHASE_SUM] += place - number
        if p.dof:
            visit[_MISFIT_SUM] += min(p.single * p.allowance / p.dof, 1e100)
        for j in range(p.numeric):
            if abs(x[j]) <= LARGEST_VALUE:
                tally = _tally(visit, j)
                tally[_COUNT] += 1
                tally[_MEAN] += (x[j] - tally[_MEAN]) / tally[_COUNT]


@compiled
def _without_levels(p: Record, f: Factor, x: Pointer) -> Pointer:
    """The values under the usual mix of flags and levels, or that mix would be noise in each bin."""
    levels = 0
    for j in range(f.size):
        is_level = p.role[f.order[j]] == LEVEL and j == levels
        p.z[j] = p.row[f.order[j]] - f.mean[j] if is_level else 0.0
        levels += is_level
    whiten(f, p.z, levels, f.size)
    for j in range(f.size):
        if f.order[j] < p.numeric:
            p.shown_z[f.order[j]] = x[f.order[j]] + (p.z[j] if j >= levels else 0.0)
    return p.shown_z


@compiled
def _end_visit(p: Record, e: Record, f: Factor, season: Record) -> None:
    """Learn a share of an ordinary departure, and all of a gross one that the last visit had too."""
    visit = _visit(p, e, season)
    number, phase = int(visit[_NUMBER]), visit[_PHASE_SUM] / visit[_EVENTS]
    own, means, limits = _bin(p, e, season, number), p.spare, p.z
    for j in range(p.numeric):
        tally = _tally(visit, j)
        means[j] = tally[_MEAN] if tally[_COUNT] else math.nan
        tally[_MEAN] = tally[_COUNT] = 0.0
        if not own[_VISITS]:
            own[_PHASE], own[BIN_SIZE + 2 * j] = phase, math.nan
    _predict(p, e, season, number, phase, means)
    # A bin that fits badly twice running, such as one that holds a sharp edge, is judged more loosely.
    misfit = visit[_MISFIT_SUM] / visit[_EVENTS] - _CHANCE / math.sqrt(visit[_EVENTS] * max(p.dof, 1))
    own[_EARLIER_MISFIT], own[_MISFIT] = own[_MISFIT], misfit
    own[_VISITS] += 1
    clear(at(visit, _EVENTS), VISIT_SIZE - _EVENTS)
    # A change that outlasts half a period is a new level, which the model's mean keeps. A shorter one may
    # be a new part of the pattern, so for that long gross departures count from the level before it.
    lasting = visit[_BINS_PASSED] - visit[_RUN_BEGAN] > season.bins / 2
    # One share for all columns, to keep their correlations; none while the model is in doubt.
    share = 1.0 if e.challenge == NO_CHALLENGE else 0.0
    for position in range(f.size):
        j = f.order[position]
        if j < p.numeric:
            if lasting and e.challenge != RUN:
                _tally(visit, j)[_LEVEL] = f.mean[position]
            limits[j] = math.inf
            if p.robust and e.events >= p.warmup:
                limits[j] = _ORDINARY * math.sqrt(scatter(f, position, 0 * j) / divisor(f))
            p.delta[j] = means[j] - p.baseline[j] - f.mean[position]
            if abs(p.delta[j]) > limits[j] > 0:
                share = min(share, max(2 - abs(p.delta[j]) / limits[j], 0.0))
    for j in range(p.numeric):
        entry, departure = at(own, BIN_SIZE + 2 * j), means[j] - p.baseline[j] - _tally(visit, j)[_LEVEL]
        if means[j] != means[j]:
            continue
        if departure != departure or (own[_VISITS] == 2 and _is_fluke(p, e, season, number, j, means[j])):
            entry[0] = means[j]
            continue
        gross = departure * min(max(abs(departure) / limits[j] - 1, 0.0), 1.0) if departure else 0.0
        repeated = 0.0 if lasting and e.challenge == RUN else _nearer_zero(gross, entry[1])
        entry[0] += repeated + (share * p.delta[j] / min(own[_VISITS], _MEMORY) if limits[j] else 0.0)
        entry[1] = gross - repeated
        if abs(repeated) > abs(departure) / 2:
            own[_MISFIT] = 0.0  # that explains it


@compiled
def _predict(p: Record, e: Record, season: Record, number: int, phase: float, values: Pointer) -> None:
    """Set `p.baseline` from one bin, with a slope from its neighbours that never overshoots at an edge."""
    own = _bin(p, e, season, number)
    back, forth = _next_known(p, e, season, number, -1), _next_known(p, e, season, number, 1)
    before, after = _bin(p, e, season, number + back), _bin(p, e, season, number + forth)
    since, until = own[_PHASE] - before[_PHASE] - back, after[_PHASE] + forth - own[_PHASE]
    for j in range(p.numeric):
        k = BIN_SIZE + 2 * j
        rise, next_rise = (own[k] - before[k]) / since, (after[k] - own[k]) / until
        slope = _nearer_zero(2 * _nearer_zero(rise, next_rise), (after[k] - before[k]) / (since + until))
        p.baseline[j] = own[k] + slope * (phase - own[_PHASE])
        if own[_VISITS] == 1 and _is_fluke(p, e, season, number, j, values[j]):
            p.baseline[j] = (before[k] + after[k]) / 2


@compiled
def _is_fluke(p: Record, e: Record, season: Record, number: int, j: int, value: float) -> bool:
    """Whether a bin's only visit was a spike: its neighbours and the new value agree against it."""
    k = BIN_SIZE + 2 * j
    before = _bin(p, e, season, number + _next_known(p, e, season, number, -1))[k]
    after = _bin(p, e, season, number + _next_known(p, e, season, number, 1))[k]
    middle = (before + after) / 2
    return bool(abs(_bin(p, e, season, number)[k] - middle) > 5 * (abs(value - middle) + abs(after - before)))


@inlined
def _next_known(p: Record, e: Record, season: Record, number: int, way: int) -> int:
    """The step to the next visited bin that way, or 0 if there is none nearby."""
    for step in range(1, season.bins // 8):
        if _bin(p, e, season, number + way * step)[_VISITS]:
            return way * step
    return 0


@inlined
def _nearer_zero(a: float, b: float) -> float:
    """0 if they differ in sign, or either is NaN."""
    return (a if abs(a) < abs(b) else b) if a * b > 0 else 0.0


@inlined
def _visit(p: Record, e: Record, season: Record) -> Pointer:
    return at(e, p.profiles + season.start)


@inlined
def _tally(visit: Pointer, j: int) -> Pointer:
    return at(visit, VISIT_SIZE + 3 * j)


@inlined
def _bin(p: Record, e: Record, season: Record, number: int) -> Pointer:
    return at(
        _visit(p, e, season), VISIT_SIZE + 3 * p.numeric + number % season.bins * (BIN_SIZE + 2 * p.numeric)
    )
