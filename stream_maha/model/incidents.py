"""From anomalies to incidents: when one opens, fires again and closes, and why."""

from stream_maha.model.explain import explain, look, open_view, set_lags_aside
from stream_maha.model.factor import LEVEL, MISSING, divisor, factor_at, scatter
from stream_maha.model.pointers import Pointer, Record, as_float32, at, clear, compiled, inlined

NOTHING, FIRING, RECOVERED, NEW_NORMAL, SILENT = range(5)
_CLOSE_TOGETHER = 10  # normal events, after which earlier anomalies no longer count towards an incident
_WORSE = 3.0  # times as far out as a feature was when it was last reported
SILENT_GAPS = 10.0


@inlined
def deadline(p: Record, e: Record) -> float:
    return float(e.heard + max(p.silence, SILENT_GAPS * e.usual_gap))


@inlined
def hear(e: Record, clock: float) -> None:
    if e.events > 1:
        e.usual_gap += (clock - e.heard - e.usual_gap) / min(e.events - 1, 16.0)
    e.heard = clock


@inlined
def follow(p: Record, e: Record, x: Pointer) -> int:
    """What the scored event does to the entity's incident."""
    if p.distance > p.cutoff:
        return _on_anomaly(p, e, x)
    if not e.anomalies:
        return NOTHING
    e.quiet += 1
    if not e.is_open:
        if e.quiet >= _CLOSE_TOGETHER:
            e.anomalies = 0
        return NOTHING
    # A shift near the cutoff has quiet stretches too, but stays raised until it is accepted.
    e.elevated += p.distance > p.knee
    e.stayed += abs(x[e.witness] - e.witness_value) < e.witness_margin
    if e.quiet < p.quiet_events or (3 * e.elevated > e.quiet and e.quiet < 10 * p.quiet_events):
        return NOTHING
    return NEW_NORMAL if e.accepted or 2 * e.stayed > e.quiet else RECOVERED


@compiled
def _on_anomaly(p: Record, e: Record, x: Pointer) -> int:
    e.peak = max(e.peak, p.distance) if e.anomalies and not p.every_anomaly else p.distance
    e.anomalies = 1 if p.every_anomaly else min(e.anomalies + 1, 1 << 30)
    e.quiet = e.elevated = e.stayed = 0
    reported, distance = as_float32(at(e, p.reported)), p.distance
    if e.is_open:
        open_view(p)
        if p.context_distance > _WORSE**2 * p.bound:  # they repeat what has been reported
            set_lags_aside(p)
        for i in range(p.inputs):
            if p.rarities and p.rarity[i]:
                p.rarity[i] *= not reported[i]
            if i < p.judged and p.role[i] != LEVEL and abs(p.deviation[i]) <= _WORSE * reported[i]:
                p.shown_role[i] = MISSING
        distance = look(p)
        if distance <= p.extreme:
            return NOTHING
    elif p.every_anomaly or distance > p.extreme or e.anomalies >= p.anomalies_to_open:
        e.is_open, e.accepted = not p.every_anomaly, False
        clear(at(e, p.reported), p.past - p.reported)
    else:
        return NOTHING
    explain(p, distance)
    _note_reported(p, e, x)
    return FIRING


@inlined
def _note_reported(p: Record, e: Record, x: Pointer) -> None:
    reported, top = as_float32(at(e, p.reported)), 0
    for i in range(p.inputs):
        top = i if p.share[i] > p.share[top] else top
        size = abs(p.deviation[i]) if i < p.judged and p.role[i] != LEVEL else p.share[i]
        reported[i] = max(reported[i], size)
    change = abs(x[top] - p.expected[top]) if top < p.judged else 1.0
    reported[top] = max(reported[top], change)
    # A change can be absorbed without a challenger, and then only the value can tell that it stayed. It tells
    # nothing if it is in the feature's ordinary range, as when a correlation breaks.
    f, telling = factor_at(p.factor, p.size), bool(p.lags or (p.rarities and p.rarity[top]))
    for j in range(p.present):
        if f.order[j] == top and top < p.judged:
            telling |= p.delta[j] ** 2 * divisor(f) > 9 * scatter(f, j, 0 * j)
    e.witness, e.witness_value, e.witness_margin = top, x[top], 0.6 * change if telling else 0.0
