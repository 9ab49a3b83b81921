from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from scipy.signal import lfilter

from tests.model.streams import DAY, firing, flagged_share, noise, run, story

PEAKS = {
    "step": lambda hour: (hour >= 9) & (hour < 10),
    "bump": lambda hour: np.exp(-(((hour - 9) / 0.7) ** 2)),
}


def cycle(times, amplitude=30):
    return amplitude * np.sin(2 * np.pi * times / DAY)


@pytest.mark.parametrize("peak", PEAKS)
@pytest.mark.parametrize("gap", [60, 300, 3600])
@pytest.mark.parametrize("options", [{}, {"independent": True, "season": ["1d"]}])
def test_a_local_peak_across_the_clock_change(peak, gap, options):
    berlin = ZoneInfo("Europe/Berlin")
    times = datetime(2025, 3, 10, tzinfo=berlin).timestamp() + np.arange(0, 28 * DAY, gap)
    hours = np.array([(t := datetime.fromtimestamp(each, berlin)).hour + t.minute / 60 for each in times])
    load = 100 + 40 * PEAKS[peak](hours) + noise(len(times))
    night = np.flatnonzero(hours == 3)[-1]
    load[night] = 140
    alerts = firing(run(load, times, timezone="Europe/Berlin", **options))
    assert [notice.row for notice in alerts if notice.row * gap > 6 * DAY] == [night]


def test_yesterday_is_remembered_at_one_event_a_second():
    times = np.arange(7.0 * DAY)
    verdicts = run(cycle(times) + 20 * PEAKS["step"](times % DAY / 3600) + noise(len(times)), times)
    assert all(notice.row < 3 * DAY for notice in firing(verdicts))
    assert verdicts.scored[50:].all()


def test_a_weekly_season_knows_the_weekend():
    times = np.arange(0, 42 * DAY, 1800.0)
    load = cycle(times) * np.where(times // DAY % 7 >= 5, 0.2, 1) + noise(len(times))
    quiet_thursday = (times // DAY == 38) & (abs(times % DAY - DAY / 4) < 7200)
    load[quiet_thursday] *= 0.2
    alerts = [notice.row for notice in firing(run(load, times, season=["1d", "7d"])) if notice.row > 7 * 48]
    assert alerts == [np.flatnonzero(quiet_thursday)[0]]


def test_late_repeated_irregular_and_wild_times():
    rng = np.random.default_rng(0)
    times = 1.7e9 + (np.cumsum(rng.exponential(200, 6000)) + rng.normal(0, 600, 6000)) // 60 * 60
    load = cycle(times) + noise(6000)
    times[[0, 100, 3000]] = [4e9, 0, 5e9]
    load[-1] += 15
    verdicts = run(load, times, season=["1d"])
    assert verdicts.anomaly[-1]
    assert verdicts.scored[1000:].mean() > 0.99
    assert flagged_share(verdicts) < 0.005


@pytest.mark.parametrize("day", [0, 1, 5])
def test_one_spike_does_not_come_back_the_next_day(day):
    times = np.arange(0, 9 * DAY, 300.0)
    load = cycle(times) + noise(len(times))
    load[day * 288 + 150] += 1e5
    assert [notice.row for notice in firing(run(load, times))] == [day * 288 + 150]


def test_a_lasting_change_under_a_season_is_one_incident():
    times = np.arange(0, 20 * DAY, 300.0)
    load = cycle(times) + noise(len(times)) + 20 * (times > 8.3 * DAY)
    load[-1] += 12
    verdicts = run(load, times)
    assert story(verdicts) == ["firing", "new_normal", "firing"]


def test_slow_for_this_load():
    load = np.random.default_rng(1).uniform(0, 100, 3000)
    rows = np.r_[np.c_[2 * load + noise(3000), load], [[600, 300], [100, 10]]]
    verdicts = run(rows, context=["load"])
    assert verdicts.anomaly[-2:].tolist() == [False, True]
    assert firing(verdicts)[-1].top[0].expected == pytest.approx(20, abs=0.5)


def test_a_constant_context_may_step():
    rows = np.c_[noise(4000, 2), np.where(np.arange(4000) < 3000, 3, 4)]
    rows[3500, 0] = 9
    assert [notice.row for notice in firing(run(rows, context=["replicas"]))] == [3500]


def test_a_wild_context_does_not_poison():
    rows = noise(2000, 2) @ [[0.1, 0], [1, 1]]
    rows[1000, 1], rows[-1] = 1e9, [1, 0]
    assert run(rows, context=["load"]).anomaly[-1]


@pytest.mark.parametrize("length", [1, 500])
def test_lags_find_a_jump_in_a_wandering_series(length):
    series = lfilter([1], [1, -0.999], noise(3500))
    series[3000 : 3000 + length] += 25
    verdicts = run(series, lags=1, independent=True)
    assert not run(series, independent=True).anomaly[3000]
    assert [notice.row for notice in firing(verdicts)] == [3000]
    assert not verdicts.anomaly[3001]
