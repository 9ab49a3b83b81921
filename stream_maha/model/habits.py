"""What a covariance cannot tell of a column: that it is a flag, rests at one value, or has shrunk."""

import math

from stream_maha.model.factor import MISSING, Factor, divisor, scatter
from stream_maha.model.layout import HABITS_SIZE, as_habits
from stream_maha.model.pointers import Pointer, Record, at, compiled, inlined

# Each value other than 0 or 1 counts against a flag, and it takes so many binary ones to make up for it.
_AGAINST, _AGAINST_IN_WARM_UP = 50, 800
NOT_A_FLAG = 1500
_NEVER_A_FLAG = 3000

_RESTING = 0.42  # the share of events at one value, from which a column has no robust spread
_NEARLY_ALWAYS = 0.8
_STUCK = 10.0  # events
TOO_MANY_BLIPS = 3.0
_FEW_BLIPS = 0.5
_TALLY = 2000  # events, at which the counts are halved

# A model is blind to a column that stays within so many standard deviations for a whole window.
_SHRUNK = 0.8
_SHRUNK_LATER = 0.05
_YOUTH = 500.0  # events
_LONGEST_WINDOW = 1200


@inlined
def habits_of(p: Record, e: Record, j: int) -> Record:
    return as_habits(at(e, p.habits + HABITS_SIZE * j))


@inlined
def is_flag(p: Record, e: Record, j: int) -> bool:
    return bool(p.has_flags and habits_of(p, e, j).not_binary < NOT_A_FLAG)


@inlined
def rests(e: Record, h: Record) -> bool:
    return bool(h.at_home > _RESTING * e.tallied)


@inlined
def count_binary(p: Record, e: Record, x: Pointer) -> None:
    for j in range(p.judged):
        h, value = habits_of(p, e, j), x[j]
        if h.not_binary < _NEVER_A_FLAG and value == value:
            against = _AGAINST if e.events > p.usual_warmup else _AGAINST_IN_WARM_UP
            h.not_binary = max(h.not_binary + (-1 if value == 0 or value == 1 else against), 0)


@inlined
def value_of(p: Record, x: Pointer, i: int) -> float:
    """A judged feature less its season, or a category's level. NaN if it is missing."""
    return float(x[i] if i >= p.numeric else math.nan if i >= p.judged or p.role[i] == MISSING else p.row[i])


@inlined
def is_stuck_away(e: Record, h: Record) -> bool:
    """Whether a column that is nearly always at home has been away for much longer than it ever was."""
    return bool(h.away >= max(_STUCK, 2 * h.longest) and h.at_home > _NEARLY_ALWAYS * (e.tallied - h.away))


@inlined
def watch(p: Record, e: Record, f: Factor, x: Pointer) -> bool:
    """Note the event's values. True if the model has gone blind to a column."""
    e.strays = False
    for i in range(p.inputs):
        h = habits_of(p, e, i)
        gap = abs(value_of(p, x, i) - h.home)
        if gap > 0:
            h.spread, h.away = max(h.spread, min(gap, 1e38)), min(h.away + 1, 15_000)
        elif gap == 0:
            h.spread, h.longest, h.away = max(h.spread, 0.0), max(h.longest, h.away), 0
            h.at_home += 1
        if h.at_home > _STUCK:
            e.strays |= is_stuck_away(e, h)
    e.tallied += 1
    e.window_left -= 1
    return bool(e.window_left <= 0 and _end_window(p, e, f, x))


@compiled
def _end_window(p: Record, e: Record, f: Factor, x: Pointer) -> bool:
    """Windows double in length, so each is a good part of what the model has learned from."""
    blind, halve = False, e.tallied >= _TALLY
    young = e.events < _YOUTH
    least = _SHRUNK if young else _SHRUNK_LATER
    for position in range(f.size):
        j = f.order[position]
        if j >= p.judged:
            continue
        h = habits_of(p, e, j)
        spread = float(max(h.spread, is_flag(p, e, j)))
        # Later on, a resting column owes its spread to blips, and may well have none for a window.
        telling = spread >= 0 and h.blips < TOO_MANY_BLIPS
        if not young:
            telling = spread > 0 and h.blips < _FEW_BLIPS and not rests(e, h)
        if e.window and telling and spread < 1e37 and f.absent[position] < f.totals.weight / 2:
            blind |= spread < least * math.sqrt(scatter(f, position, 0 * j) / divisor(f))
    for i in range(p.inputs):
        h, value = habits_of(p, e, i), value_of(p, x, i)
        if (h.at_home < _RESTING * e.tallied / 2 or not e.window) and value == value:
            h.home, h.at_home, h.away = value, 0, 0
        h.spread = -1.0  # until a value comes
        if halve:
            h.at_home, h.blips, h.longest = h.at_home // 2, h.blips / 2, h.longest * 7 // 8
    if halve or not e.window:
        e.tallied = e.tallied // 2 if e.window else 0
    e.window_left = max(min(e.window, _LONGEST_WINDOW), p.usual_warmup)
    e.window = min(e.window, _LONGEST_WINDOW) + e.window_left
    return blind
