"""Which streams are series, and what the options do to one."""

import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter

from stream_maha.model.options import IncidentRules
from stream_maha.schema.levels import encode_levels
from tests.model.stories import CPU, DAY, HEALTHY, HOUR, LATENCY, MONDAY, host
from tests.model.streams import TEXTBOOK, bank, firing, noise, run, story

MINUTES = 60.0 * np.arange(10_000)


def wandering(rows, width, seed=0):
    return lfilter([1], [1, -0.95], noise(rows, width, seed=seed), axis=0)


@pytest.mark.parametrize(
    ("rows", "time", "rules", "options", "is_series"),
    [
        (noise(500, 3), "field", {}, {}, True),
        (noise(500, 3), "field", {"every_anomaly": True}, {}, False),
        (noise(500, 3), "field", {}, {"independent": True}, False),
        (noise(500, 3), "field", {}, TEXTBOOK, False),
        (noise(500, 3), None, {}, {"independent": False}, True),
        (noise(500, 3), "record", {}, {}, False),
        (np.c_[noise(500, 2), wandering(500, 1)], "record", {}, {}, True),
        (np.c_[noise(500, 2), wandering(500, 1)], None, {}, {}, True),
        (wandering(500, 3), None, {}, TEXTBOOK, False),
    ],
)
def test_the_kind_of_stream(rows, time, rules, options, is_series):
    model = bank(3, IncidentRules(**rules), time, **options)
    model.process(rows, MINUTES[:500] if time else None)
    assert model.learned(0).is_series == is_series


def test_shuffled_events_are_not_taken_for_a_series():
    rng, model = np.random.default_rng(0), bank(6)
    columns = (
        rng.normal(size=(2, 100_000)),
        rng.lognormal(0, 2, (2, 100_000)),
        rng.poisson(0.03, (2, 100_000)),
    )
    model.process(np.vstack(columns).T, slots=np.arange(100_000) % 200)
    assert model.state.progress["is_series"].sum() <= 2


def test_textbook_mode_ignores_the_time():
    rows = wandering(1000, 3)
    np.testing.assert_array_equal(
        run(rows, MINUTES[:1000], **TEXTBOOK).distance_squared, run(rows, **TEXTBOOK).distance_squared
    )


@pytest.mark.parametrize("step", [1, 60, 3600])
@pytest.mark.parametrize("junk", [0, 1e12])
def test_a_gross_fault_fires_as_soon_as_warm_up_ends(step, junk):
    stream = host(step, 0, 60 * step / DAY)
    stream.rows[0, CPU] += junk
    stream.rows[50, CPU] += 300
    assert [(alert.row, alert.top[0].feature) for alert in stream.watch().fired(0)] == [(50, CPU)]


def test_the_cutoff_is_never_under_chi_square():
    verdicts = run(noise(10_000, 4), MINUTES, IncidentRules(sensitivity=1000))
    assert verdicts.cutoff.min() == pytest.approx(stats.chi2.isf(0.001, 4))
    np.testing.assert_array_equal(verdicts.anomaly, verdicts.p_value < 0.001)


@pytest.mark.parametrize("times", [None, MINUTES])
def test_more_sensitivity_finds_more(times):
    rows = noise(10_000, 3)
    rows[3000::500, 0] = np.random.default_rng(0).permutation(np.geomspace(4, 16, 14))
    counts = [len(firing(run(rows, times, IncidentRules(sensitivity=each)))) for each in (0.3, 1, 3)]
    assert counts[0] < counts[1] < counts[2]


@pytest.mark.parametrize(("cutoff", "expected"), [(1e6, []), (60.0, ["firing", "recovered"])])
def test_a_cutoff_that_is_set_decides(cutoff, expected):
    rows = noise(10_000, 3)
    rows[8000, 0] = 30
    verdicts = run(rows, MINUTES, cutoff=cutoff)
    assert (verdicts.cutoff == cutoff).all()
    assert story(verdicts) == expected


@pytest.mark.parametrize(("accept_after", "hours"), [("2h", 2), ("3d", 72), ("never", None)])
def test_accept_after(accept_after, hours):
    stream = host(60, 0, 10)
    stream.rows[stream.during(HEALTHY + HOUR), LATENCY] *= 4
    log = stream.watch(accept_after=accept_after)
    assert log.story(HEALTHY) == ["firing", "new_normal"][: 2 if hours else 1]
    assert hours is None or log.at(log.notices[-1]) - HEALTHY - HOUR == pytest.approx(hours * HOUR, abs=600)


def test_a_long_outage_leaves_no_trace():
    stream = host(60, 0, 9)
    stream.rows[stream.during(HEALTHY + HOUR, 20 * HOUR), LATENCY] *= 4
    stream.rows[stream.during(7 * DAY, HOUR), LATENCY] *= 4
    assert stream.watch().story(HEALTHY) == ["firing", "recovered"] * 2


@pytest.mark.parametrize(
    ("value", "events", "hours"), [(1e12, 2, 100), (9999, 3, 100), (1e12, 1, 1), (400, 120, 5)]
)
def test_no_fault_hides_the_next(value, events, hours):
    stream = host(60, 0, 7)
    stream.rows[stream.during(hours * HOUR, 60 * events), LATENCY] *= value / 80
    stream.rows[stream.during(later := (hours + 30) * HOUR, HOUR), LATENCY] *= 5
    assert stream.watch().story(later, later + 2 * HOUR) == ["firing", "recovered"]


def test_sentinels_at_one_hour_are_no_habit():
    stream = host(60, 0, 7)
    for day in (0, 1):
        stream.rows[stream.during(HEALTHY + day * DAY + HOUR, 60), LATENCY] = 1e12
    stream.rows[stream.during(later := HEALTHY + 2 * DAY + HOUR, HOUR), CPU] += 60
    assert stream.watch().fired(later, later + 300)


def test_a_new_feature_is_soon_judged():
    rows = noise(10_000, 2)
    rows[:9000, 1], rows[9030, 1] = np.nan, 100
    assert [alert.row for alert in firing(run(rows, MINUTES))] == [9030]


def test_a_long_constant_may_not_change_by_a_little():
    rows = np.c_[np.where(np.arange(10_000) < 9000, 100, 98), noise(10_000)]
    assert [alert.row for alert in firing(run(rows, MINUTES))] == [9000]


@pytest.mark.parametrize("row", [51, 55, 60, 70])
def test_a_young_feature_far_from_zero_is_not_taken_for_a_gauge(row):
    rows = 1000 + noise(100, 2)
    rows[row, 0] += 50
    assert run(rows, MINUTES[:100]).anomaly[row]


def test_quiet_events_close_a_series_when_they_are_set():
    rows = noise(10_000, 2)
    rows[8000, 0] = 1e9
    opened, closed = run(rows, MINUTES, IncidentRules(quiet_events=100)).notices
    assert closed.row - opened.row == 100


def test_a_half_life_may_be_a_time():
    rows = np.r_[noise(5000, 2), 3 + noise(600, 2, seed=1)]
    means = []
    for half_life in ("10h", 600):
        model = bank(2, time="field", robust=False, independent=True, half_life=half_life)
        model.process(rows, MINUTES[:5600])
        means.append(model.learned(0).mean)
    np.testing.assert_allclose(*means)


@pytest.mark.parametrize("seed", range(5))
def test_a_muted_dip_and_its_end_fire_nothing(seed):
    rows = 100 + noise(10_000, 2, seed=seed)
    rows[7000:7200, 0] -= 50
    rows[9000, 0] += 20
    assert [alert.row for alert in firing(run(rows, MINUTES, direction="up"))] == [9000]


def test_what_the_context_or_a_category_explains_is_no_jump():
    rng, names = np.random.default_rng(0), {}
    load, is_batch = np.repeat(rng.uniform(0, 100, 100), 100), np.arange(10_000) % 700 < 200
    load[9000:9100] = 130
    rows = np.c_[2 * load + 40 * is_batch + noise(10_000), load, encode_levels(is_batch.tolist(), names)]
    rows[9550, 0] += 15
    alerts = firing(run(rows, MINUTES, context=["load"], categorical=["mode"]))
    assert [alert.row for alert in alerts if alert.row > 2000] == [9550]


def test_missing_values_and_a_late_feature():
    stream = host(60, 0, 7)
    stream.rows[np.random.default_rng(0).random(stream.rows.shape) < 0.1] = np.nan
    stream.rows[stream.during(0, 2 * DAY), LATENCY] = np.nan
    stream.rows[stream.during(6 * DAY, HOUR), LATENCY] *= 4
    assert stream.watch().story(HEALTHY) == ["firing", "recovered"]


def test_a_rounded_gauge_may_step():
    rows = np.c_[np.round(50 + MINUTES / DAY * 0.3, 1), noise(10_000)]
    assert not firing(run(rows, MINUTES))


def test_a_wrong_timestamp_neither_closes_nor_accepts_an_incident():
    stream = host(60, 0, 4.5)
    stream.rows[stream.during(HEALTHY), LATENCY] *= 4
    times = MONDAY + stream.seconds
    times[[-300, -200, -100]] = 4e9, 0, np.nan
    assert story(run(stream.rows, times)) == ["firing"]


def test_a_stuck_feature_is_accepted_in_the_end_and_fires_once():
    rows = noise(10_000, 2)
    rows[3000:, 1] = 0.5
    verdicts = run(rows, MINUTES)
    assert story(verdicts) == ["firing", "new_normal"]
    assert (verdicts.notices[0].kind, verdicts.notices[0].top[0][:2]) == ("stuck", ("b", 0.5))
