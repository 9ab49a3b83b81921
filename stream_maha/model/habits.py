"""What a mean and covariance cannot tell of a column: that it is a flag, that it blips, or has shrunk."""

import math

from stream_maha.model.factor import Factor, add_outer, divisor, precision, scatter, whiten
from stream_maha.model.layout import HABITS_SIZE, as_habits
from stream_maha.model.options import LARGEST_VALUE
from stream_maha.model.pointers import Pointer, Record, at, clear, compiled, copy, inlined

# Each value other than 0 or 1 counts against a flag, and 50 binary ones make up for it.
NOT_A_FLAG = 30.0
_NEVER_A_FLAG = 60.0

_RESTING = 0.4  # the share of events at one value, from which a column has no robust spread
_TOO_MANY_BLIPS = 3.0  # outlying ones, in a tally that is halved every _TALLY / 2 events
_FEW_BLIPS = 0.3
_YOUTH = 500.0
_SHRUNK_LATER = 0.1
_TALLY = 2000
_LONGEST_WINDOW = 1200
_SHRUNK = 0.8  # standard deviations; a column that stays within this for a whole window is not being watched


@inlined
def habits_of(p: Record, e: Record, j: int) -> Record:
    return as_habits(at(e, p.habits + HABITS_SIZE * j))


@inlined
def is_flag(p: Record, e: Record, j: int) -> bool:
    return bool(p.has_flags and habits_of(p, e, j).not_binary < NOT_A_FLAG)


@inlined
def watch(p: Record, e: Record, f: Factor, x: Pointer) -> bool:
    """Note the event's raw values. True if the model has gone blind to a column."""
    for j in range(p.judged):
        h, value = habits_of(p, e, j), x[j]
        if not abs(value) <= LARGEST_VALUE:
            continue
        if h.not_binary < _NEVER_A_FLAG:
            against = -0.02 if value == 0 or value == 1 else 1.0 if e.events > p.usual_warmup else 16.0
            h.not_binary = max(h.not_binary + against, 0.0)
        h.excursion = max(h.excursion, min(abs(value - h.home), 1e38))
        if value == h.home:
            h.at_home += 1
            if h.excursion > 0:
                _come_home(p, e, f, j)
    e.tallied += 1
    e.window_left -= 1
    return bool(e.window_left <= 0 and _end_window(p, e, f, x))


@compiled
def _come_home(p: Record, e: Record, f: Factor, j: int) -> None:
    """Robust weights never learn a mostly constant column's blips: make room for them once they are common."""
    h = habits_of(p, e, j)
    blip, h.excursion = h.excursion, 0.0
    h.spread = max(h.spread, blip)
    if not (p.robust and p.dof and h.at_home > _RESTING * e.tallied) or (blip <= 1 and is_flag(p, e, j)):
        return
    position = 0
    while f.order[position] != j:
        position += 1
    clear(p.delta, f.size)
    p.delta[position] = 1.0
    copy(p.delta, p.z, f.size)
    whiten(f, p.z, f.size, f.size)
    unit = 0.0  # the squared distance of a step of 1 in this column
    for k in range(position, f.size):
        if p.z[k] != 0:
            unit += p.z[k] ** 2 * precision(f, k) * divisor(f)
    if unit * blip * blip > p.bound:
        h.blips += 1
        size, h.last_blip = float(min(blip, h.last_blip)), blip
        lacking = 2 * size * size / p.bound - 1 / unit
        if h.blips >= _TOO_MANY_BLIPS and lacking > 0:
            add_outer(f, p.delta, p.z, lacking * divisor(f), 1.0, f.size)


@compiled
def _end_window(p: Record, e: Record, f: Factor, x: Pointer) -> bool:
    """Windows double in length, so each is a good part of what the model has learned from."""
    blind, halve = False, e.tallied >= _TALLY
    least = _SHRUNK if e.events < _YOUTH else _SHRUNK_LATER
    for position in range(f.size):
        j = f.order[position]
        if j >= p.judged:
            continue
        h = habits_of(p, e, j)
        spread = float(max(h.spread, h.excursion, is_flag(p, e, j)))
        if (
            e.window
            and 0 <= spread < 1e37
            and h.blips < _FEW_BLIPS
            and f.absent[position] < f.totals.weight / 2
        ):
            blind |= spread < least * math.sqrt(scatter(f, position, 0 * j) / divisor(f))
        if h.at_home < _RESTING * e.tallied / 2 and abs(x[j]) <= LARGEST_VALUE:
            h.home, h.at_home = x[j], 0.0
        h.spread = h.excursion = -1.0  # until a value comes
        if halve:
            h.at_home, h.blips = h.at_home / 2, h.blips / 2
    if halve:
        e.tallied //= 2
    e.window_left = max(min(e.window, _LONGEST_WINDOW), p.usual_warmup)
    e.window = min(e.window, _LONGEST_WINDOW) + e.window_left
    return blind
