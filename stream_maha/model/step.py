"""The one step that every interface takes for an event: score it, follow its incident, and learn it."""

import math

from stream_maha.kernels import Floats, expanded, helper, inlined
from stream_maha.model import series
from stream_maha.model.context.clock import advance_clock, read_clock
from stream_maha.model.context.dependence import shows_dependence
from stream_maha.model.context.discrete import is_discrete, mark_discrete, track_modes
from stream_maha.model.context.lags import fill_lags, remember_lags
from stream_maha.model.context.levels import count_levels, fill_dummies, judge_levels
from stream_maha.model.context.regression import set_residuals
from stream_maha.model.context.seasons import learn_seasons, shift_seasons, subtract_seasons
from stream_maha.model.decide import attribution, incidents
from stream_maha.model.decide.cutoffs import set_adaptive_cutoff, set_cutoff
from stream_maha.model.decide.laws import NO_TAIL
from stream_maha.model.decide.peaks import set_peak_cutoff
from stream_maha.model.decide.stuck import is_stuck, track_repeats
from stream_maha.model.gaussian.distance import FARTHEST, mark_young, measure
from stream_maha.model.gaussian.factor import (
    CONTEXT,
    JUDGED,
    MISSING,
    arrange,
    copy_factor,
    is_arranged,
    reset,
)
from stream_maha.model.gaussian.update import add_covariance, centre, reset_if_overflowed
from stream_maha.model.independent import learn_independent, relearn
from stream_maha.model.options import LARGEST_VALUE
from stream_maha.model.scratch import Event, Result, Score, Scratch
from stream_maha.model.settings import ADAPTIVE, CHI2, SERIES, UNDECIDED, Config, Settings
from stream_maha.model.state import CANDIDATE, DRIFT, IDLE, JUMP, LEARNING, LEVEL, Entity

# PEEK and EXPLAIN change nothing. FOLLOW moves the clock, lags, means and incidents on, but learns nothing.
PEEK, EXPLAIN, FOLLOW, LEARN = range(4)


@expanded
def step(
    settings: Settings, entity: Entity, work: Scratch, result: Result, x: Floats, time: float, mode: int
) -> int:
    """`x` holds `Options.inputs`. Returns the view whose score stands for the event."""
    progress, incident, news = entity.progress, entity.incident, result.news[0]
    if mode == LEARN and not progress.events:
        reset(entity.model)
    read_clock(settings, progress, work.event, time)
    _fill_columns(settings, entity, work, x)
    view = _score(settings, entity, work, result, x, mode)
    score, news.kind = result.scores[view], incidents.NOTHING
    is_anomaly = score.distance > score.cutoff
    if mode == EXPLAIN and score.dof:
        _explain(settings, entity, work, result, view if is_anomaly else LEVEL)
    if mode < FOLLOW:
        return view
    advance_clock(settings, progress, work.event)
    quiet_before, outcome = incident.quiet_events if incident.anomalies else 1 << 30, incidents.NOTHING
    has_stuck = progress.is_series and track_repeats(settings, entity, work, x)
    if score.dof and (is_anomaly or has_stuck or incident.anomalies):
        outcome = _follow_incident(settings, entity, work, result, view, has_stuck)
    if progress.is_series and score.dof:
        series.move_means(settings, entity, work, result)
    if mode == LEARN:
        _learn(settings, entity, work, result, x, quiet_before)
    if len(entity.lags) or len(entity.smoothed):
        _remember(settings, entity, work, result)
    if incident.is_open:
        _prepare_for_outcome(settings, entity, work, x, outcome)
    return view


@expanded
def _fill_columns(settings: Settings, entity: Entity, work: Scratch, x: Floats) -> None:
    config, gaps = settings.config, 0
    for j in range(config.numeric):
        size = abs(x[j])
        work.row[j], work.readings[j].baseline = x[j] if size >= 1 / LARGEST_VALUE else 0.0, 0.0
        work.roles[j] = MISSING if not size <= LARGEST_VALUE else JUDGED if j < config.judged else CONTEXT
        gaps += not size <= LARGEST_VALUE
    work.event.gaps = gaps
    if len(settings.seasons):
        subtract_seasons(settings, entity, work)
    if config.robust and not entity.progress.is_series:
        mark_discrete(settings, entity, work)
    if len(entity.lags):
        fill_lags(config, entity, work)
    if len(entity.levels):
        fill_dummies(config, entity, work, x)


@expanded
def _score(settings: Settings, entity: Entity, work: Scratch, result: Result, x: Floats, mode: int) -> int:
    config, event, f, score = settings.config, work.event, entity.model, result.scores[LEVEL]
    for view in range(len(result.scores)):
        blank = result.scores[view]
        blank.is_habit = False
        blank.distance, blank.dof, blank.cutoff, blank.extreme = 0.0, 0, math.inf, math.inf
    event.rarities = event.leverage = 0.0
    event.is_jump = event.is_absurd = False
    is_warm = entity.progress.events >= config.warmup
    if is_warm or mode == LEARN:
        if f.totals.has_gaps:
            mark_young(f, work.roles)
        if not is_arranged(f, work.roles):
            if mode < FOLLOW:
                copy_factor(f, work.trial)
                f = work.trial
            arrange(f, work.roles)
        event.present, event.width = centre(f, work.row, work.roles, work.solve)
    has_level = is_warm and len(entity.levels) > 0 and judge_levels(settings, entity, work, x)
    if not (has_level or (is_warm and _has_feature(config, work, JUDGED))):
        score.dof = config.judged
        set_cutoff(settings, score, 1.0, NO_TAIL)
        score.dof = 0
        return LEVEL
    own = measure(f, work.roles, work.solve.z, event.present, 1.0, config.cutoff_kind != CHI2)
    event.unsmoothed, event.leverage = own.distance, own.leverage
    score.distance, score.dof = own.distance, max(own.dof, 1)
    if config.smoothing < 1:
        attribution.set_deviation(config, entity, f, work)
        score.distance = attribution.measure_deviation(config, f, work, False).distance
    event.smoothed = score.distance
    if entity.progress.is_series:
        set_peak_cutoff(settings, entity, LEVEL, event.time, score)
    else:
        set_adaptive_cutoff(settings, entity.tail, f.totals, own.regressors, event, score)
    if event.rarities:
        score.distance = min(
            score.distance + event.rarities * attribution.rarity_unit(settings, score), FARTHEST
        )
    if entity.progress.is_series or entity.incident.anomalies or score.distance > score.cutoff:
        set_residuals(config, entity, f, work)
    if config.mutes and score.distance > score.cutoff:
        attribution.show_all(config, entity, work)
        score.distance = attribution.shown_distance(settings, work, LEVEL, score)
    furthest = LEVEL
    if entity.progress.is_series:
        series.score_trends(settings, entity, work, result)
        for view in (JUMP, DRIFT):
            other, best = result.scores[view], result.scores[furthest]
            if other.distance / other.cutoff > best.distance / best.cutoff:
                furthest = view
    return furthest


@inlined
def _has_feature(config: Config, work: Scratch, last_role: int) -> bool:
    j = 0
    while j < config.judged and work.roles[j] > last_role:
        j += 1
    return j < config.judged


@helper
def _explain(settings: Settings, entity: Entity, work: Scratch, result: Result, view: int) -> None:
    score = result.scores[view]
    attribution.show_all(settings.config, entity, work)
    if score.distance > score.cutoff:
        attribution.shown_distance(settings, work, view, score)
    attribution.explain(settings, entity, work, result, view, True)


@expanded
def _follow_incident(
    settings: Settings, entity: Entity, work: Scratch, result: Result, view: int, has_stuck: bool
) -> int:
    incident, news, score = entity.incident, result.news[0], result.scores[view]
    outcome = incidents.follow(settings, entity, work, result, view, has_stuck)
    if incident.is_announced:
        news.kind, news.anomalies, news.peak = outcome, incident.anomalies, incident.peak
    elif settings.config.every_anomaly and score.distance > score.cutoff:
        _explain(settings, entity, work, result, view)
        news.kind, news.change, news.anomalies, news.peak = incidents.ANOMALY, view, 1, score.distance
    return outcome


@expanded
def _learn(
    settings: Settings, entity: Entity, work: Scratch, result: Result, x: Floats, quiet_before: int
) -> None:
    config, progress, incident, score = (
        settings.config,
        entity.progress,
        entity.incident,
        result.scores[LEVEL],
    )
    # A run of a rare level counts once, or an outage would soon make it common.
    if len(entity.levels) and not (config.robust and work.event.rarities and not quiet_before):
        count_levels(config, entity, x, 1.0, work.event.decay)
    has_value = _has_feature(config, work, MISSING - 1)
    for i in range(config.numeric, 0 if config.judged else len(entity.features)):
        has_value |= x[i] == x[i]
    if not has_value:
        return
    for j in range(config.judged):
        entity.features[j].was_negative |= x[j] < 0
    progress.events += 1
    if progress.is_series:
        series.learn_series(settings, entity, work, result)
        is_calm = not (incident.is_open or work.event.is_jump)
    else:
        # By the events before it, since leaving out anomalies as such would hide a heavy tail.
        is_calm = not incident.is_open or quiet_before >= settings.tuning.run
        weight = learn_independent(settings, entity, work, score, is_calm)
        is_calm = weight > 0
        if config.robust:
            track_modes(settings, entity, work)
        is_dependent = (
            config.stream == UNDECIDED and weight > 0.5 and shows_dependence(settings, entity, work)
        )
        if (is_dependent or config.stream == SERIES) and progress.events >= config.warmup:
            series.become_series(
                settings, entity, work, score.cutoff if score.dof and config.cutoff_kind == ADAPTIVE else 0.0
            )
    if (
        len(settings.seasons)
        and score.dof
        and learn_seasons(settings, entity, work, x, is_calm or not config.robust)
    ):
        if progress.is_series:
            series.restart_series(entity)
            entity.series[0].hours = 0  # its peaks too say little now
        elif not incident.is_open:
            relearn(entity)


@helper
def _remember(settings: Settings, entity: Entity, work: Scratch, result: Result) -> None:
    config, score = settings.config, result.scores[LEVEL]
    if len(entity.lags):
        remember_lags(
            config, entity, work, config.robust and score.distance > score.cutoff and config.smoothing == 1
        )
    if len(entity.smoothed) and score.dof:
        # Smoothing would otherwise echo one huge event for long.
        kept = math.sqrt(min(settings.tuning.worse * score.cutoff / max(work.event.smoothed, 1e-300), 1.0))
        for j in range(len(entity.smoothed)):
            entity.smoothed[j] = kept * work.deviation[j] if work.event.smoothed < FARTHEST else 0.0


@expanded
def _prepare_for_outcome(settings: Settings, entity: Entity, work: Scratch, x: Floats, outcome: int) -> None:
    """An incident that lasts trains a candidate, which takes over if it is accepted and is dropped if not."""
    config, progress, incident = settings.config, entity.progress, entity.incident
    has_candidate = progress.next_model_use == CANDIDATE
    is_lasting = 2 * (progress.age - incident.opened) >= min(
        config.accept_after, settings.tuning.reference_seconds
    )
    if outcome == incidents.NEW_NORMAL:
        _accept(settings, entity, work, x, has_candidate)
    elif outcome == incidents.RECOVERED and progress.is_series:
        series.recover_series(settings, entity)
    if outcome >= incidents.RECOVERED:
        incidents.close(incident)
        if has_candidate:
            progress.next_model_use = LEARNING if progress.is_series else IDLE
    elif is_lasting and not has_candidate and (config.robust or progress.is_series):
        series.restart_series(entity)
        progress.next_model_use = CANDIDATE


@helper
def _accept(settings: Settings, entity: Entity, work: Scratch, x: Floats, has_candidate: bool) -> None:
    """The new normal has the candidate's mean, and the old covariance added to its own."""
    config, progress, candidate = settings.config, entity.progress, entity.next_model
    count_levels(config, entity, x, float(entity.incident.anomalies), 1.0)
    for j in range(config.judged):
        entity.features[j].seen = entity.features[j].moves = 0.0
        if progress.is_series and is_stuck(settings, entity.repeats[j], progress.age):
            entity.repeats[j].changes = 0
    if not (has_candidate and candidate.totals.events) or reset_if_overflowed(candidate):
        return
    add_covariance(candidate, entity.model, work.solve)
    for k in range(len(candidate.columns)):
        work.whitened[entity.model.columns[k].source] = entity.model.columns[k].mean
    for k in range(len(candidate.columns)):
        column = candidate.columns[k]
        if column.source < config.numeric and column.absent < candidate.totals.weight / 2:
            shift_seasons(settings, entity, int(column.source), column.mean - work.whitened[column.source])
    if progress.is_series:
        series.accept_series(settings, entity, work)
    else:
        copy_factor(candidate, entity.model)


def usual_cutoff(settings: Settings, entity: Entity, event: Event, score: Score) -> float:
    """Of the LEVEL view, for an event with every feature present. `event` and `score` are overwritten."""
    config, f = settings.config, entity.model
    varying = [f.columns[k].source for k in range(len(f.columns)) if f.columns[k].pivot > 0]
    is_conditioned = config.robust and not entity.progress.is_series
    judged = sum(
        j < config.judged and not (is_conditioned and is_discrete(entity.features[j])) for j in varying
    )
    score.dof = max(judged, 1)
    if entity.progress.events < config.warmup:
        set_cutoff(settings, score, 1.0, NO_TAIL)
    elif entity.progress.is_series:
        set_peak_cutoff(settings, entity, LEVEL, math.nan, score)
    else:
        set_adaptive_cutoff(settings, entity.tail, f.totals, len(varying) - judged, event, score)
    return score.cutoff
