"""What a covariance cannot tell of a column: that it is a flag, rests at one value, or has shrunk."""

import math

from stream_maha.model.factor import (
    MISSING,
    Factor,
    divisor,
    scatter,
)
from stream_maha.model.layout import HABITS_SIZE, as_habits
from stream_maha.model.pointers import Pointer, Record, at, compiled, inlined

# Each value other than 0 or 1 counts against a flag, and it takes so many binary ones to make up for it.
_AGAINST, _AGAINST_IN_WARM_UP = 50, 800
NOT_A_FLAG = 1500
_NEVER_A_FLAG = 3000

_RESTING = 0.42  # the share of events at one value, from which a column has no robust spread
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
def watch(p: Record, e: Record, f: Factor) -> bool:
    """Note the event's values. True if the model has gone blind to a column."""
    for j in range(p.judged):
        if p.role[j] != MISSING:
            h = habits_of(p, e, j)
            h.spread = max(h.spread, abs(p.row[j] - h.home))
            h.at_home += p.row[j] == h.home
    e.tallied += 1
    e.window_left -= 1
    return bool(e.window_left <= 0 and _end_window(p, e, f))


@compiled
def _end_window(p: Record, e: Record, f: Factor) -> bool:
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
        if e.window and telling and f.absent[position] < f.totals.weight / 2:
            blind |= spread < least * math.sqrt(scatter(f, position, 0 * j) / divisor(f))
        if (h.at_home < _RESTING * e.tallied / 2 or not e.window) and p.role[j] != MISSING:
            h.home, h.at_home = p.row[j], 0
        h.spread = -1.0  # until a value comes
        if halve:
            h.at_home, h.blips = h.at_home // 2, h.blips / 2
    if halve or not e.window:
        e.tallied = e.tallied // 2 if e.window else 0
    e.window_left = max(min(e.window, _LONGEST_WINDOW), p.usual_warmup)
    e.window = min(e.window, _LONGEST_WINDOW) + e.window_left
    return blind
