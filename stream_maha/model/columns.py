"""An event's inputs as the model's columns, each with its role; and the lags and levels it leaves behind."""

import math

from stream_maha.model.factor import GIVEN, JUDGED, LEVEL, MISSING, UNUSED, YOUNG, Factor, divisor, scatter
from stream_maha.model.habits import habits_of, is_flag, is_stuck_away, value_of
from stream_maha.model.laws import BOUND_SHARE
from stream_maha.model.options import LARGEST_VALUE, MAX_LEVELS
from stream_maha.model.pointers import Pointer, Record, at, compiled, inlined

FEWEST_VALUES = 12  # before a column is judged
_OTHERS = MAX_LEVELS - 1  # the place that levels share once the rest are taken; it has no dummy
_STUCK_RARITY = 3.5  # cutoffs
_FORGOTTEN = 0.1  # a level whose count has decayed below this gives up its place


@inlined
def fill_numbers(p: Record, e: Record, x: Pointer) -> None:
    row, role = p.row, p.role
    gaps = flags = 0
    for j in range(p.numeric):
        value = row[j] = x[j]
        role[j] = MISSING if not abs(value) <= LARGEST_VALUE else JUDGED if j < p.judged else GIVEN
        gaps += role[j] == MISSING
        if (value == 0 or value == 1) and j < p.judged and is_flag(p, e, j):
            role[j] = LEVEL
            flags += 1
    p.gaps, p.flags = gaps, flags


@compiled
def fill_lags_and_levels(p: Record, e: Record, x: Pointer) -> None:
    past, column = at(e, p.past), p.numeric
    for k in range(p.judged * p.lags):
        p.row[column] = past[k]
        p.role[column] = GIVEN if past[k] == past[k] and e.events > k // p.judged else MISSING
        column += 1
    for i in range(p.numeric, p.inputs):
        codes, known = _codes(p, e, i), x[i] == x[i]
        place = _place(codes, x[i]) if known else 0
        for level in range(1, MAX_LEVELS):
            p.row[column] = level == place
            used = level != _OTHERS and (codes[level] or level == place)
            p.role[column] = UNUSED if not used else LEVEL if known and place != _OTHERS else MISSING
            column += 1


@compiled
def mark_young(p: Record, f: Factor) -> None:
    needed = min(FEWEST_VALUES, f.totals.weight / 2)
    for j in range(f.size):
        column = f.order[j]
        if f.totals.weight - f.absent[j] < needed and p.role[column] < YOUNG:
            p.role[column] = YOUNG


@compiled
def judge_frequencies(p: Record, e: Record, f: Factor, x: Pointer) -> None:
    """A flag or level that is rarer than alpha adds to the distance, and so does a column that is stuck."""
    for i in range(p.inputs):
        p.rarity[i] = 0.0
    for j in range(p.present):
        i = f.order[j]
        if i < p.judged and p.role[i] == LEVEL:
            usual = min(max(f.mean[j], 0.0), 1.0)
            p.expected[i] = usual
            if scatter(f, j, 0 * j) < 0.3 * divisor(f):  # or larger values are in the mean too
                _judge(p, i, usual if x[i] else 1 - usual, f.totals.weight - f.absent[j])
            p.dof = max(p.dof, 1)
    for i in range(p.numeric, p.inputs):
        codes = _codes(p, e, i)
        counts, total, commonest = at(codes, MAX_LEVELS), 0.0, 0
        for level in range(MAX_LEVELS):
            total += counts[level]
            if counts[level] > counts[commonest] and level != _OTHERS:
                commonest = level
        p.expected[i] = codes[commonest]
        if x[i] == x[i] and total > 0:
            place = _place(codes, x[i])
            _judge(p, i, counts[place if codes[place] == x[i] else _OTHERS] / total, total)
    for i in range(p.inputs if e.strays and p.robust else 0):
        h = habits_of(p, e, i)
        if is_stuck_away(e, h) and abs(value_of(p, x, i) - h.home) > 0:
            p.rarity[i], p.is_rare = max(p.rarity[i], _STUCK_RARITY), True
    for i in range(p.inputs):
        p.rarities += p.rarity[i]


@inlined
def _judge(p: Record, i: int, share: float, total: float) -> None:
    # The second term doubts a short history: what 70 events have not shown is just about a 0.1% surprise.
    chance = share + (7 / total) ** 3
    p.dof = max(p.dof, 1)
    p.is_rare |= chance < BOUND_SHARE
    if chance < p.alpha:
        p.rarity[i] = (math.log(chance) / math.log(p.alpha)) ** 2


@compiled
def remember_lags(p: Record, e: Record) -> None:
    past = at(e, p.past)
    for k in range(p.judged * p.lags - 1, -1, -1):
        past[k] = past[k - p.judged] if k >= p.judged else math.nan if p.role[k] == MISSING else p.row[k]


@compiled
def count_levels(p: Record, e: Record, x: Pointer, events: float) -> None:
    for i in range(p.numeric, p.inputs):
        if x[i] == x[i]:
            codes = _codes(p, e, i)
            counts, place = at(codes, MAX_LEVELS), _place(codes, x[i])
            for level in range(MAX_LEVELS):
                counts[level] *= p.decay
            codes[place] = x[i] if place != _OTHERS else -1.0
            counts[place] += events


@inlined
def _codes(p: Record, e: Record, i: int) -> Pointer:
    """The level in each of a category's places, 0 where it is free. Their counts follow."""
    return at(e, p.levels + 2 * MAX_LEVELS * (i - p.numeric))


@compiled
def _place(codes: Pointer, code: float) -> int:
    spare = _OTHERS
    for level in range(_OTHERS):
        if codes[level] == code or codes[level] == 0:
            return level
        if level > 0 and codes[MAX_LEVELS + level] < _FORGOTTEN:
            spare = level
    return spare
