"""The one step that every interface takes for an event, and the ways into it from Python."""

from collections.abc import Callable
from typing import Any

from stream_maha.kernels import Bools, Floats, Ints, kernel, kernel_with
from stream_maha.model import blips, challenger, columns, distance, explain, incidents, learning, seasons
from stream_maha.model.cutoffs import set_cutoff, set_plain_cutoff
from stream_maha.model.factor import JUDGED, MISSING, arrange, copy_factor, factor_at, is_arranged, reset
from stream_maha.model.habits import count_binary, is_flag, watch
from stream_maha.model.layout import as_entity, as_plan
from stream_maha.model.pointers import SOURCES, Pointer, Record, at, clear, compiled, copy, inlined
from stream_maha.model.welford import centre

# PEEK and EXPLAIN change nothing. FOLLOW moves lags, smoothing and incidents on, but learns nothing.
PEEK, EXPLAIN, FOLLOW, LEARN = range(4)
NOTE_SIZE = 6  # row, slot, kind, anomalies, peak and deadline; then each input's share and expected value


@compiled
def _step(p: Record, e: Record, x: Pointer, time: float, mode: int) -> int:
    """Score the event, then do what `mode` allows. Returns what that did to the entity's incident."""
    if mode == LEARN and not e.events:
        reset(factor_at(at(e, p.model), p.size))
    p.allowance, p.reverts, p.is_rare = 1.0, False, False
    columns.fill_numbers(p, e, x)
    if p.seasons:
        seasons.subtract_profile(p, e, time)
    if p.size > p.numeric:
        columns.fill_lags_and_levels(p, e, x)
    p.dof = p.present = 0
    p.distance = 0.0
    if mode == LEARN or e.events >= p.warmup:
        _score(p, e, x, p.model, mode)
    if p.dof and e.challenge == challenger.FORMER and p.single > 2 * p.bound:
        _score(p, e, x, p.challenger, mode)
        p.reverts = p.dof and p.single < p.bound and not learning.is_wild(p, factor_at(p.factor, p.size))
        if not p.reverts:
            _score(p, e, x, p.model, mode)
    if p.dof and (p.distance > p.cutoff or mode == EXPLAIN):
        _look_again(p, e, mode)
    elif not p.dof:
        set_plain_cutoff(p)
    if mode < FOLLOW:
        return incidents.NOTHING
    news = incidents.follow(p, e, x) if p.dof else incidents.NOTHING
    if p.lags:
        columns.remember_lags(p, e)
    if p.smoothing < 1 and p.dof:
        distance.remember_deviation(p, e)
    if mode == LEARN:
        _learn(p, e, x, time)
    e.since_outlier = 0 if p.dof and (p.unmuted > p.bound or p.is_rare) else min(e.since_outlier + 1, 1 << 30)
    return news


@compiled
def _score(p: Record, e: Record, x: Pointer, section: int, mode: int) -> None:
    f = factor_at(at(e, section), p.size)
    if f.totals.has_gaps:
        columns.mark_young(p, f)
    if not is_arranged(f, p.role):
        if mode < FOLLOW:
            copy_factor(f, factor_at(p.trial, p.size))
            f = factor_at(p.trial, p.size)
        arrange(f, p.role)
    p.factor = f.start
    p.present, p.width = centre(f, p.row, p.role, p.delta, p.z)
    if e.events < p.warmup:
        return
    p.single, p.dof = distance.measure(p, f, p.role, p.z, p.present, 1.0)
    p.rarities = 0.0
    if p.flags or e.strays or p.inputs > p.numeric:
        columns.judge_frequencies(p, e, f, x)
    for j in range(0 if p.dof else p.judged):  # constant columns have no pivot, yet are judged
        p.dof |= p.role[j] == JUDGED
    if not p.dof:
        return
    set_cutoff(p, e, f)
    p.unmuted = p.single
    if p.smoothing < 1:
        distance.set_deviation(p, e, f)
        p.unmuted = distance.measure_deviation(p, f, p.role)
    p.distance = p.unmuted + p.rarities * p.law_cutoff


@compiled
def _look_again(p: Record, e: Record, mode: int) -> None:
    """For an anomaly or an explanation: mute what does not matter, and the echo of an outlier in the lags."""
    distance.set_deviation(p, e, factor_at(p.factor, p.size))
    context_distance, anomalous = p.context_distance, p.distance > p.cutoff
    if mode == EXPLAIN:
        explain.expect_absent(p)
    if anomalous and e.since_outlier < p.lags and p.smoothing == 1:
        explain.open_view(p)
        explain.set_lags_aside(p)
        without_lags = explain.look(p)
        if without_lags < min(p.cutoff, p.knee):
            p.distance = without_lags
    if p.distance > p.cutoff or not anomalous:
        explain.open_view(p)
        shown = explain.look(p)
        if anomalous and p.mutes:
            p.distance = shown
    if mode == EXPLAIN:
        explain.explain(p, p.distance)
    p.context_distance = context_distance


@inlined
def _learn(p: Record, e: Record, x: Pointer, time: float) -> None:
    model = factor_at(at(e, p.model), p.size)
    p.unusable += p.gaps
    count_binary(p, e, x)
    if _has_value(p, x):
        f = factor_at(p.factor, p.size)
        learning.learn(p, e, f)
        if p.robust and blips.may_be_blip(p, e):
            blips.note_blip(p, e, f)
        blind = watch(p, e, f, x)
        if p.robust and (blind or challenger.is_challenged(e)):
            challenger.challenge(p, e, blind)
        if p.inputs > p.numeric:
            columns.count_levels(p, e, x, challenger.counts_as(p, e))
    if p.seasons:
        seasons.learn_profile(p, e, model, x, time)


@inlined
def _has_value(p: Record, x: Pointer) -> bool:
    """A judged feature, or a category if there are no such features."""
    found = False
    for j in range(p.judged):
        found |= p.role[j] != MISSING
    for i in range(p.numeric, 0 if p.judged else p.inputs):
        found |= x[i] == x[i]
    return found


@compiled
def _write_note(p: Record, e: Record, note: Pointer, row: int, slot: int, kind: int) -> None:
    note[0], note[1], note[2] = row, slot, kind
    note[3], note[4], note[5] = e.anomalies, e.peak, incidents.deadline(p, e)
    copy(p.share, at(note, NOTE_SIZE), p.inputs)
    copy(p.expected, at(note, NOTE_SIZE + p.inputs), p.inputs)
    if kind != incidents.FIRING:
        e.is_open, e.anomalies = False, 0


def _entry_points(sources: bytes) -> tuple[Callable[..., tuple[int, int]], Any, Callable[[int, int], float]]:
    @kernel
    def many(
        plan: int,
        state: Floats,
        values: Floats,
        times: Floats,
        slots: Ints,
        fresh: Bools,
        clock: Floats,
        learn: Bools,
        row: int,
        results: Floats,
        notes: Floats,
    ) -> tuple[int, int]:
        """From `row` until the rows end or `notes` is full. Returns the next row and the notes written.

        Any of the vectors may be empty.
        """
        _ = sources
        p, written = as_plan(at(plan, 0)), 0
        while row < len(values) and written + 2 <= len(notes):
            slot = slots[row] if len(slots) else 0
            e, is_fresh = as_entity(at(state, slot * p.stride)), len(fresh) and fresh[row]
            now = clock[row] if len(clock) else 0.0
            if e.is_open and (is_fresh or p.every_anomaly or now > incidents.deadline(p, e)):
                _write_note(p, e, at(notes, written * notes.shape[1]), row, slot, incidents.SILENT)
                written += 1
            if is_fresh:
                clear(at(e, 0), p.stride)
            mode = LEARN if not len(learn) or learn[row] else FOLLOW
            news = _step(p, e, at(values, row * p.inputs), times[row] if len(times) else 0.0, mode)
            if len(clock) and (p.dof or not e.is_open):
                incidents.hear(e, now)
            if news:
                _write_note(p, e, at(notes, written * notes.shape[1]), row, slot, news)
                written += 1
            results[0, row], results[1, row], results[2, row] = p.distance, p.cutoff, p.dof
            results[3, row], results[4, row] = p.law_scale, p.tail
            row += 1
        return row, written

    @kernel_with(nogil=False)  # the GIL guards the plan's scratch space
    def one(plan: int, entity: int, event: bytes, mode: int) -> float:
        """`event` is the inputs and then the time, as doubles."""
        _ = sources
        p, e, x = as_plan(at(plan, 0)), as_entity(at(entity, 0)), at(event, 0)
        if _step(p, e, x, x[p.inputs], mode) > incidents.FIRING:
            e.is_open, e.anomalies = False, 0
        return p.distance  # type: ignore[no-any-return]

    @kernel
    def usual_cutoff(plan: int, entity: int) -> float:
        """For an event with every feature present."""
        _ = sources
        p, e = as_plan(at(plan, 0)), as_entity(at(entity, 0))
        f, dof, regressors = factor_at(at(e, p.model), p.size), 0, 0
        for j in range(p.size):
            judged = f.order[j] < p.judged and not is_flag(p, e, f.order[j])
            dof += judged and f.pivot[j] > 0
            regressors += not judged and f.pivot[j] > 0
        p.dof, p.regressors = max(dof, 1), regressors
        if e.events < p.warmup:
            set_plain_cutoff(p)
        else:
            set_cutoff(p, e, f)
        return p.cutoff  # type: ignore[no-any-return]

    return many, one, usual_cutoff


many, one, usual_cutoff = _entry_points(SOURCES)
