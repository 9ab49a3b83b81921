"""Welford's centred update of a factor, with weights, forgetting and missing values."""

from stream_maha.model.factor import MISSING, UNUSED, Factor, add_outer, divisor, scatter, whiten
from stream_maha.model.pointers import Pointer, compiled, copy, inlined


@inlined
def centre(f: Factor, row: Pointer, role: Pointer, delta: Pointer, z: Pointer) -> tuple[int, int]:
    """Fill in δ = row - mean and z = L⁻¹δ for an arranged factor; a missing value gets its expectation.

    Returns how many positions are present, and how many are in use.
    """
    width = f.size
    while width > 0 and role[f.order[width - 1]] == UNUSED:
        width -= 1
    present = width
    while present > 0 and role[f.order[present - 1]] == MISSING:
        present -= 1
        delta[present] = z[present] = 0.0
    for j in range(present):
        delta[j] = z[j] = row[f.order[j]] - f.mean[j]
    if f.totals.has_gaps:
        for j in range(present):
            if _never_seen(f, j):
                delta[j] = z[j] = 0.0
    regress = _can_regress(f, width)
    whiten(f, z, present if regress else width, width)
    if regress:
        for j in range(present, width):
            delta[j], z[j] = -z[j], 0.0
    return present, width


@inlined
def absorb(
    f: Factor,
    row: Pointer,
    delta: Pointer,
    z: Pointer,
    spare: Pointer,
    present: int,
    width: int,
    weight: float,
    decay: float,
    widen: float,
) -> None:
    """Learn the event that `centre` prepared, and overwrite `delta`. `widen` scales its scatter."""
    totals = f.totals
    gaps = present < width or totals.has_gaps > 0
    if gaps:
        _before_gaps(f, row, delta, z, spare, present, width, weight, decay)
    earlier = decay * totals.weight
    totals.events += 1
    totals.weight = earlier + weight
    totals.squared_weight = decay * decay * totals.squared_weight + weight * weight
    share = weight / totals.weight
    for j in range(width):
        f.mean[j] += share * delta[j]
    add_outer(f, delta, z, widen * earlier * share, decay, width)
    if gaps:
        _after_gaps(f, spare, present, width, weight, decay)


@inlined
def _never_seen(f: Factor, j: int) -> bool:
    return bool(f.absent[j] > 0 and f.totals.weight - f.absent[j] < 1e-6 * f.totals.weight)


@inlined
def _can_regress(f: Factor, width: int) -> bool:
    """Before this, a regression on the other columns is wilder than the plain mean."""
    return bool(f.totals.events >= 2 * width + 2)


@compiled
def _before_gaps(
    f: Factor,
    row: Pointer,
    delta: Pointer,
    z: Pointer,
    spare: Pointer,
    present: int,
    width: int,
    weight: float,
    decay: float,
) -> None:
    """Move the means of seldom seen columns, and note in `spare` what `_after_gaps` needs."""
    total, regress = decay * f.totals.weight + weight, _can_regress(f, width)
    copy(f.pivot, spare, present)
    for j in range(present):
        if _never_seen(f, j):
            f.mean[j] = row[f.order[j]]
        seen = max(total - decay * f.absent[j], weight)
        f.mean[j] += weight * (1 / seen - 1 / total) * (z[j] if regress else delta[j])
    for j in range(present, width):
        # An expectation varies less than a real value would have: this is the difference.
        spare[j] = weight * (f.pivot[j] if regress else scatter(f, j, 0 * j)) / divisor(f)


@compiled
def _after_gaps(f: Factor, spare: Pointer, present: int, width: int, weight: float, decay: float) -> None:
    """Let each column's variance move at the pace of its own count, not the model's."""
    total = f.totals.weight
    f.totals.has_gaps = 0.0
    for j in range(width):
        f.absent[j] *= decay
        if j >= present:
            f.absent[j] += weight
            f.pivot[j] += spare[j]
        else:
            old = decay * spare[j]
            boost = f.absent[j] / max(total - f.absent[j], weight)
            f.pivot[j] = max(f.pivot[j] + boost * (f.pivot[j] - old - weight * old / total), 0.5 * old)
            if f.absent[j] < 1e-3 * min(total, 1.0):
                f.absent[j] = 0.0
        f.totals.has_gaps += f.absent[j]
