"""Simulated machines, and what the person on call should hear of them.

Each story takes a step in seconds and a seed, and says whether the detector's defaults got it right.
"""

from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

from stream_maha.model.bank import Bank
from stream_maha.model.options import IncidentRules, Options

MINUTE, HOUR, DAY = 60, 3600, 86400
MONDAY = 1_704_067_200
HEALTHY = 4 * DAY
LOAD, CPU, MEMORY, LATENCY, ERRORS = range(5)


@dataclass
class Stream:
    """Readings at regular `seconds` from a Monday's midnight."""

    seconds: np.ndarray
    rows: np.ndarray
    random: np.random.Generator

    def during(self, start, length=np.inf):
        return slice(*self.seconds.searchsorted([start, start + length]))

    def watch(self, tuning=None, **rules):
        bank = Bank(Options(range(self.rows.shape[1])), IncidentRules(**rules), "field", tuning)
        return Log(self.seconds, bank.process(self.rows, MONDAY + self.seconds).notices)


@dataclass
class Log:
    seconds: np.ndarray
    notices: list

    def between(self, start, end=np.inf):
        return [notice for notice in self.notices if start <= self.seconds[notice.row] < end]

    def fired(self, start, end=np.inf):
        return [notice for notice in self.between(start, end) if notice.reason is None]

    def story(self, start, end=np.inf):
        return [notice.reason or "firing" for notice in self.between(start, end)]

    def at(self, notice):
        return self.seconds[notice.row]


def blank(step, seed, days):
    seconds = np.arange(0, days * DAY, step, dtype=float)
    return Stream(seconds, np.empty((len(seconds), 0)), np.random.default_rng([seed, step]))


def cycle(seconds):
    """-1 at 03:00, and 1 at 15:00."""
    return -np.cos(2 * np.pi * (seconds - 3 * HOUR) / DAY)


def host(step, seed, days, demand=lambda seconds: 1, latency_spread=0.2):
    stream = blank(step, seed, days)
    noise, kept = stream.random.normal(size=(4, len(stream.seconds))), np.exp(-step / (30 * MINUTE))
    load = demand(stream.seconds) * (500 + 300 * cycle(stream.seconds)) * (1 + 0.05 * noise[0])
    memory = 55 + lfilter([np.sqrt(1 - kept**2)], [1, -kept], noise[2])
    latency, errors = 80 * np.exp(latency_spread * noise[3]), stream.random.poisson(0.5, len(load))
    stream.rows = np.c_[load, 5 + load / 15 + 1.5 * noise[1], memory, latency, errors]
    return stream


def some_time(stream):
    """On the fifth day."""
    return HEALTHY + HOUR * stream.random.integers(1, 20) + MINUTE * stream.random.integers(60)


def is_one_outage(log, start, length, fires_within, feature):
    """It fires once, stays open, closes soon after the repair, and the repair fires nothing."""
    if log.story(start, start + length + HOUR) != ["firing", "recovered"]:
        return False
    fired, closed = log.between(start)[:2]
    is_prompt = log.at(fired) - start <= fires_within and 0 <= log.at(closed) - start - length <= 20 * MINUTE
    return is_prompt and fired.top[0].feature == feature


def a_quiet_week(step, seed, **options):
    return len(host(step, seed, 11).watch(**options).fired(0)) <= 1


def slow_for_two_hours_twice(step, seed, **options):
    stream = host(step, seed, 7.1)
    starts = some_time(stream) + np.array([0, 2 * DAY])
    for start in starts:
        stream.rows[stream.during(start, 2 * HOUR), LATENCY] *= 4
    log = stream.watch(**options)
    return all(is_one_outage(log, start, 2 * HOUR, 2 * step, LATENCY) for start in starts)


def never_repaired(step, seed, **options):
    stream = host(step, seed, 7.5)
    start = some_time(stream)
    stream.rows[stream.during(start), LATENCY] *= 4
    stream.rows[stream.during(start + 9 * HOUR, step), CPU] += 40
    stream.rows[stream.during(start + 2 * DAY, HOUR), LATENCY] *= 6
    log = stream.watch(**options)
    if log.story(start, start + 2 * DAY + HOUR) != ["firing", "firing", "new_normal", "firing"]:
        return False
    _, spike, accepted = log.between(start)[:3]
    return spike.top[0].feature == CPU and 0 <= log.at(accepted) - start - DAY <= 20 * MINUTE


def leak(step, seed, hours, found_within, sawtooth=0, **options):
    stream = host(step, seed, 5 + hours / 24)
    start, period = some_time(stream), stream.random.uniform(10, 60) * MINUTE
    stream.rows[:, MEMORY] += sawtooth * (stream.seconds % period / period)
    stream.rows[:, MEMORY] += 40 * np.clip((stream.seconds - start) / (hours * HOUR), 0, 1)
    log = stream.watch(**options)
    if not (fired := log.fired(start, start + found_within * HOUR)):
        return False
    stays_open = hours > 24 or log.story(start, start + hours * HOUR) == ["firing"]
    return stays_open and fired[0].top[0].feature == MEMORY and (fired[0].change == "drift" or sawtooth > 0)


def a_leak_of_six_hours(step, seed, **options):
    return leak(step, seed, 6, 2, **options)


def a_leak_under_a_sawtooth(step, seed, **options):
    return leak(step, seed, 6, 3, sawtooth=15, **options)


def a_leak_of_two_days(step, seed, **options):
    return leak(step, seed, 48, 24, **options)


def orders_stop(step, seed, **options):
    stream = blank(step, seed, 5)
    stream.rows = stream.random.poisson(100 + 80 * cycle(stream.seconds))[:, None].astype(float)
    start = HEALTHY + HOUR * stream.random.integers(6, 20)
    stream.rows[stream.during(start, 2 * HOUR)] = 0
    return is_one_outage(stream.watch(**options), start, 2 * HOUR, 10 * MINUTE, 0)


def a_nightly_job(step, seed, **options):
    stream = host(step, seed, 9)
    for night in range(9):
        start = night * DAY + 2 * HOUR + stream.random.uniform(-10, 10) * MINUTE
        stream.rows[stream.during(start, 45 * MINUTE), CPU] += 40
    stream.rows[stream.during(noon := 8 * DAY + 12 * HOUR, 45 * MINUTE), CPU] += 40
    log = stream.watch(**options)
    return not log.fired(3 * DAY, noon) and bool(log.fired(noon, noon + 10 * MINUTE))


def pump(stream, is_on, quiet_from, fault, **options):
    noise = stream.random.normal(size=(2, len(is_on)))
    stream.rows = np.c_[is_on, is_on * (10 + 0.2 * noise[0]), 1 + 3 * is_on + 0.1 * noise[1]]
    stream.rows[stream.during(fault), 1] *= 0.75
    log = stream.watch(**options)
    return not log.fired(quiet_from, fault) and bool(log.fired(fault, fault + HOUR))


def a_pump_that_runs_by_day(step, seed, **options):
    stream = blank(step, seed, 6)
    is_on = abs(stream.seconds % DAY - 13 * HOUR + 0.5) < 5 * HOUR
    return pump(stream, is_on, 3 * DAY, 4 * DAY + HOUR * stream.random.integers(10, 17), **options)


def a_pump_that_cycles(step, seed, **options):
    stream = blank(step, seed, 5)
    is_on = (np.arange(len(stream.seconds)) + 10 * seed) % 100 < 50
    return pump(stream, is_on, 900 * step, some_time(stream), **options)


def weekends(step, seed, **options):
    stream = host(step, seed, 29, demand=lambda seconds: np.where(seconds // DAY % 7 >= 5, 0.5, 1))
    return not any(alert.top[0].feature in (LOAD, CPU) for alert in stream.watch(**options).fired(19 * DAY))


def counters_that_differ_in_the_last_digit(step, seed, **options):
    stream = blank(step, seed, 7)
    sent = stream.random.poisson(1000 + 500 * cycle(stream.seconds))
    stream.rows = np.c_[sent, sent - (stream.random.random(len(sent)) < 0.01)].astype(float)
    return not stream.watch(**options).fired(HEALTHY)


def an_error_share_that_is_noisy_at_night(step, seed, **options):
    stream = blank(step, seed, 9)
    requests = 1 + stream.random.poisson(20 + 490 * (1 + cycle(stream.seconds)))
    chance = np.full(len(requests), 0.02)
    chance[stream.during(noon := 8 * DAY + 13 * HOUR, HOUR)] = 0.08
    stream.rows = np.c_[requests, stream.random.binomial(requests, chance) / requests]
    log = stream.watch(**options)
    return not log.fired(HEALTHY, noon) and bool(log.fired(noon, noon + HOUR))


def an_absurd_value_and_then_a_fault(step, seed, **options):
    stream = host(step, seed, 6.1)
    start = some_time(stream)
    stream.rows[stream.during(start, step), LATENCY] = 1e12
    stream.rows[stream.during(start + DAY, HOUR), LATENCY] *= 4
    log = stream.watch(**options)
    return log.story(start, start + DAY) == ["firing", "recovered"] and is_one_outage(
        log, start + DAY, HOUR, MINUTE * 10, LATENCY
    )


def a_gross_outage_and_then_a_mild_one(step, seed, **options):
    stream = host(step, seed, 6.3)
    start = some_time(stream)
    stream.rows[stream.during(start, HOUR), LATENCY] *= 30
    stream.rows[stream.during(start + 28 * HOUR, HOUR), LATENCY] *= 4
    return is_one_outage(stream.watch(**options), start + 28 * HOUR, HOUR, 10 * MINUTE, LATENCY)


def a_stuck_sensor(step, seed, **options):
    stream = host(step, seed, 5.1)
    start = some_time(stream)
    stream.rows[stream.during(start, 3 * HOUR), LATENCY] = 80
    is_busy = lfilter([1], [1, -np.exp(-step / HOUR)], stream.random.normal(size=len(stream.seconds))) > 0
    stream.rows[:, ERRORS] *= is_busy  # which often rests, for hours
    log = stream.watch(**options)
    stuck = [notice for notice in log.fired(HEALTHY) if notice.kind == "stuck"]
    return len(stuck) == 1 and is_one_outage(log, start, 3 * HOUR, 20 * MINUTE, LATENCY)


STORIES = [
    a_quiet_week,
    slow_for_two_hours_twice,
    never_repaired,
    a_leak_of_six_hours,
    a_leak_under_a_sawtooth,
    a_leak_of_two_days,
    orders_stop,
    a_nightly_job,
    a_pump_that_runs_by_day,
    a_pump_that_cycles,
    weekends,
    counters_that_differ_in_the_last_digit,
    an_error_share_that_is_noisy_at_night,
    an_absurd_value_and_then_a_fault,
    a_gross_outage_and_then_a_mild_one,
    a_stuck_sensor,
]
