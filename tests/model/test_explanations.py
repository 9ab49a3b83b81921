import numpy as np
import pytest

from stream_maha.schema.levels import encode_levels
from tests.model.streams import TEXTBOOK, bank, firing, noise, run

GB = 1e9
KINDS = pytest.mark.parametrize("times", [None, 60.0 * np.arange(3000)], ids=["independent", "series"])


@KINDS
@pytest.mark.parametrize("options", [{}, TEXTBOOK])
@pytest.mark.parametrize(
    ("first", "second", "total", "fault"),
    [((3 * GB, 0.1 * GB), (2 * GB, 0.2 * GB), 20 * GB, 7 * GB), ((30, 3), (10, 1), 100, 77)],
    ids=["memory", "cpu"],
)
def test_a_part_of_a_fixed_total_is_blamed_and_not_the_rest(first, second, total, fault, options, times):
    parts = np.array([first[0], second[0]]) + noise(3000, 2) * [first[1], second[1]]
    parts[-1, 0] = fault
    alert = firing(run(np.c_[parts, total - parts.sum(1)], times, **options))[-1]
    assert (alert.row, alert.top[0].feature) == (2999, "a")
    assert alert.top[0].expected == pytest.approx(first[0], rel=0.1)
    assert all(blame.value != pytest.approx(blame.expected, rel=1e-3) for blame in alert.top)


@KINDS
def test_a_total_that_no_longer_adds_up_fires(times):
    parts = 30 + 3 * noise(3000, 2)
    rows = np.c_[parts, 100 - parts.sum(1)]
    rows[-1] = [30, 30, 43]
    alert = firing(run(rows, times))[-1]
    assert alert.row == 2999
    assert all(blame.value - blame.expected == pytest.approx(3, abs=0.1) for blame in alert.top)


@KINDS
def test_a_reading_that_was_never_negative_is_not_expected_to_be(times):
    load = np.random.default_rng(0).uniform(20, 100, 3000)
    rows = np.c_[2 * (load - 18) + 0.3 * noise(3000), load]
    rows[-1] = [50, 5]
    blame = firing(run(rows, times, context=["load"]))[-1].top[0]
    assert (blame.value, blame.expected) == (50, 0)
    assert firing(run(rows - [100, 0], times, context=["load"]))[-1].top[0].expected == pytest.approx(
        -126, abs=1
    )


@KINDS
def test_a_common_level_whose_events_have_no_numbers_is_not_flagged(times):
    kinds, names = np.random.default_rng(0).choice(["ping", "read", "write"], 3000), {}
    rows = np.c_[np.where(kinds == "ping", np.nan, noise(3000)), encode_levels(kinds.tolist(), names)]
    model = bank(1, time=None if times is None else "field", categorical=["kind"])
    assert not model.process(rows, times, names=names).anomaly[kinds == "ping"].any()


def test_an_alert_says_what_sort_of_change_it_saw():
    times, load = 60.0 * np.arange(8000), noise(8000, 1, seed=1)
    rows = np.c_[load + 0.05 * noise(8000, 2), noise(8000, seed=2)]
    rows[6000, 2] += 30
    rows[6500:6505, :2] = [1, -1]
    rows[7500:, 2] += np.arange(500) / 50
    assert [(alert.kind, alert.change) for alert in firing(run(rows, times)) if alert.row >= 6000] == [
        ("anomaly", "jump"),
        ("anomaly", "level"),
        ("anomaly", "drift"),
    ]
