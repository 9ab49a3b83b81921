"""Why an event is odd, and whether it still is once the features that do not matter are set aside."""

import math

from stream_maha.model.distance import FARTHEST, measure_deviation
from stream_maha.model.factor import (
    JUDGED,
    MISSING,
    Factor,
    arrange,
    column,
    copy_factor,
    factor_at,
    precision,
    whiten,
)
from stream_maha.model.pointers import Record, at, clear, compiled, copy, inlined

_CULPRITS = 4  # picked one at a time; what they leave is shared out at once


@compiled
def open_view(p: Record) -> None:
    """Start a second look, on a copy of the factor and the roles."""
    copy_factor(factor_at(p.factor, p.size), factor_at(p.shown, p.size))
    copy(p.role, p.shown_role, p.size)


@inlined
def set_lags_aside(p: Record) -> None:
    for i in range(p.numeric, p.numeric + p.judged * p.lags):
        p.shown_role[i] = MISSING


@compiled
def expect_absent(p: Record) -> None:
    """The expected values of the features that the event lacks, or that are too new to judge."""
    f = factor_at(p.factor, p.size)
    for j in range(p.size):
        i = f.order[j]
        if i < p.judged and p.role[i] > JUDGED:
            p.expected[i] = p.baseline[i] + f.mean[j] + p.delta[j]


@compiled
def look(p: Record) -> float:
    """The distance without what is MISSING in `p.shown_role`, and without muted changes."""
    view, muted = factor_at(p.shown, p.size), True
    distance = 0.0
    while muted:
        arrange(view, p.shown_role)
        distance, muted = measure_deviation(p, view, p.shown_role), False
        if p.mutes and distance > p.cutoff:
            first, count = _invert(p, view)
            for k in range(count):
                i = view.order[first + k]
                change = p.pull[k] / p.precision[k * count + k]
                # Features that all move together are each close to what the others predict.
                if _is_muted(p, i, math.copysign(max(abs(change), abs(p.deviation[i])), change)):
                    p.shown_role[i], muted = MISSING, True
    for i in range(p.inputs if p.rarities else 0):
        if p.rarity[i] and i < p.judged and _is_muted(p, i, p.deviation[i] / p.smoothing):
            p.rarity[i] = 0.0
        distance += p.rarity[i] * p.law_cutoff
    return min(distance, FARTHEST)


@inlined
def _is_muted(p: Record, i: int, change: float) -> bool:
    return bool(p.direction[i] * change < 0 or abs(change) < p.min_change[i])


@compiled
def explain(p: Record, distance: float) -> None:
    """Set `p.share` and `p.expected` for each input, after a `look` that gave `distance`.

    The feature whose removal shortens the distance most takes that part, and so on. It shares the part with
    any other that would have explained the same thing about as well.
    """
    view = factor_at(p.shown, p.size)
    first, count = _invert(p, view)
    matrix, pull, part, claim = p.precision, p.pull, p.shown_z, p.spare
    left = 0.0
    for k in range(count):
        left += p.shown_z[first + k] ** 2 * precision(view, first + k) if p.shown_z[first + k] else 0.0
    clear(p.share, p.inputs)
    total, noise = left, 4 / (view.totals.weight * (2 / p.smoothing - 1))
    for turn in range(_CULPRITS + 1 if count else 0):
        best, claims = 0, 0.0
        for k in range(count):
            diagonal = matrix[k * count + k]
            part[k] = min(pull[k] * (pull[k] / diagonal), total) if diagonal > 0 else 0.0
            best = k if part[k] > part[best] else best
        if not (part[best] > 0 and left > 1e-9 * total):
            break
        taken, links = left if turn == _CULPRITS else min(part[best], left), at(matrix, best * count)
        left -= taken
        for k in range(count):
            claim[k] = part[k]
            if turn < _CULPRITS and part[k] > 0 and k != best:
                ratio, diagonal = links[k] / links[best], matrix[k * count + k]
                own = (pull[k] - ratio * pull[best]) ** 2 / max(diagonal - ratio * links[k], 1e-14 * diagonal)
                likeness = ratio * links[k] / diagonal
                claim[k] = part[best] * likeness * math.exp((part[k] - part[best]) / (noise + own / 4))
            claims += claim[k]
        for k in range(count):
            p.share[view.order[first + k]] += taken / total * claim[k] / claims
            if k != best:
                ratio = links[k] / links[best]
                pull[k] -= ratio * pull[best]
                for other in range(count):
                    matrix[k * count + other] -= ratio * links[other]
        pull[best] = 0.0
    _add_rarities(p, distance)


@inlined
def _add_rarities(p: Record, distance: float) -> None:
    rare = total = 0.0
    for i in range(p.inputs if p.rarities else 0):
        rare += p.rarity[i] * p.law_cutoff
    for i in range(p.inputs):
        share = p.share[i] * max(distance - rare, 0.0) if p.share[i] > 0 else 0.0
        p.share[i] = share + (p.rarity[i] * p.law_cutoff if rare else 0.0)
        total += p.share[i]
    for i in range(p.inputs if total > 0 else 0):
        p.share[i] /= total


@compiled
def _invert(p: Record, view: Factor) -> tuple[int, int]:
    """Invert the judged block into `p.precision`, with `p.pull` = Σ⁻¹δ. Returns its start and size."""
    first = 0
    while first < p.size and p.shown_role[view.order[first]] < JUDGED:
        first += 1
    count = 0
    while first + count < p.size and p.shown_role[view.order[first + count]] == JUDGED:
        count += 1
    matrix, pull = p.precision, p.pull
    for k in range(count - 1, -1, -1):  # Lᵀ·Σ⁻¹ = D⁻¹·L⁻¹ is lower triangular
        below, own = at(column(view, first + k), first), at(matrix, k * count)
        clear(own, count)
        own[k] = precision(view, first + k)
        pull[k] = own[k] * p.shown_z[first + k]
        for later in range(k + 1, count if view.pivot[first + k] > 0 else 0):
            pull[k] -= below[later] * pull[later]
            link, known = below[later], at(matrix, later * count)
            for other in range(k + 1, count):
                own[other] -= link * known[other]
        for later in range(k + 1, count):
            own[k] -= below[later] * own[later]
            matrix[later * count + k] = own[later]
    _set_expected(p, view, first, count)
    return first, count


@inlined
def _set_expected(p: Record, view: Factor, first: int, count: int) -> None:
    """From the other columns alone, so that a huge value cannot round its own expectation away."""
    unexplained, rest = p.spare, at(p.spare, first)
    for j in range(first + count):
        unexplained[j] = p.row[view.order[j]] - view.mean[j] if j < first else 0.0
    whiten(view, unexplained, first, first + count)
    for k in range(count):
        i = view.order[first + k]
        p.expected[i] = p.baseline[i] + view.mean[first + k] - rest[k]
        rest[k] += p.row[i] - view.mean[first + k]
    for k in range(count):
        links, pulled = at(p.precision, k * count), 0.0
        for other in range(count):
            pulled += links[other] * rest[other] if other != k else 0.0
        p.expected[view.order[first + k]] -= pulled / links[k]
