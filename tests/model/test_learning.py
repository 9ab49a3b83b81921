"""How independent events are learned."""

import numpy as np
import pytest

from tests.model.streams import ACCEPTED_AFTER, TEXTBOOK, bank, firing, flagged_share, noise, run, story


@pytest.mark.parametrize("width", [1, 8])
def test_a_recurring_burst_is_flagged_each_time(width):
    rows, bursts = noise(1400, width), np.r_[1000:1020, 1220:1240]
    rows[bursts, 0] += 50
    verdicts = run(rows)
    assert verdicts.anomaly[bursts].all()
    assert story(verdicts) == ["firing", "recovered"] * 2
    assert verdicts.notices[1].anomalies == 20


@pytest.mark.parametrize("width", [1, 8])
@pytest.mark.parametrize("shift", [5, 20, 1e6])
@pytest.mark.parametrize("options", [{}, {"half_life": None}, {"smoothing": 0.3}, {"lags": 1}])
def test_a_lasting_change_is_one_incident_and_then_the_new_normal(width, shift, options):
    rows = noise(6001, width)
    rows[3000:, 0] += shift
    rows[-1, 0] = shift + 14
    verdicts = run(rows, **options)
    opened, closed, again = verdicts.notices
    assert story(verdicts) == ["firing", "new_normal", "firing"]
    assert 0 <= closed.row - opened.row - ACCEPTED_AFTER <= 40
    assert again.row == 6000


def test_an_outage_that_textbook_mode_has_learned_is_no_recovery():
    rows = noise(6000, 3)
    rows[3000:, 0] += 20
    verdicts = run(rows, **TEXTBOOK)
    assert not verdicts.anomaly[3500:].mean() > 0.01
    assert story(verdicts) == ["firing", "new_normal"]


@pytest.mark.parametrize("seed", range(10))
def test_a_shift_near_the_cutoff_is_one_incident_though_it_has_quiet_spells(seed):
    rows = noise(3300, seed=seed)
    rows[3000:] += 3
    assert story(run(rows)) == ["firing"]


@pytest.mark.parametrize("change", ["noise", "correlation", "constant", "flag"])
def test_other_lasting_changes_are_accepted(change):
    a, b = noise(2, 6000)
    later = np.arange(6000) >= 3000
    second = {
        "noise": b * np.where(later, 30, 1),
        "correlation": np.where(later, b, a + 0.05 * b),
        "constant": np.where(later, 6, 5),
        "flag": later,
    }[change]
    verdicts = run(np.c_[a, second])
    assert [reason for reason in story(verdicts) if reason != "firing"] == ["new_normal"]
    assert verdicts.anomaly[3020 + ACCEPTED_AFTER :].mean() < 0.005


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("width", [8, 30])
def test_scattered_outliers_from_the_start_are_unmasked(seed, width):
    rows, planted = noise(10_000, width, seed=seed), np.random.default_rng(seed).random(10_000) < 0.05
    rows[planted, 3] += 15
    anomaly, planted = run(rows).anomaly[5000:], planted[5000:]
    assert anomaly[planted].mean() >= 0.95
    assert anomaly[~planted].mean() <= 0.002


@pytest.mark.parametrize("start", [0, 1, 3, 20, 49, 60, 300, 3000])
@pytest.mark.parametrize("length", [1, 20, 100])
@pytest.mark.parametrize("size", [50, 1e6, 1e90])
def test_no_burst_blinds_or_poisons(start, length, size):
    rows = noise(start + length + ACCEPTED_AFTER + 1500, 4, seed=start)
    rows[start : start + length, 1] += size
    rows[-1] = [0, 10, 0, 0]
    verdicts = run(rows, independent=True)
    assert verdicts.anomaly[-1]
    assert verdicts.anomaly[-500:].mean() < 0.01


@pytest.mark.parametrize("length", [20, 100, 400])
@pytest.mark.parametrize("size", [5, 30, 1e6])
def test_no_spell_of_noise_blinds(length, size):
    rows = noise(3000 + length, 4)
    rows[2000 : 2000 + length, 1] *= size
    rows[-1] = [0, 9, 0, 0]
    assert run(rows).anomaly[-1]


def test_scattered_faults_of_various_sizes_stay_visible():
    rng, rows = np.random.default_rng(1), noise(30_000, 3)
    planted = np.flatnonzero(rng.random(29_000) < 0.01) + 1000
    rows[planted, 0] += rng.uniform(10, 50, len(planted))
    assert run(rows).anomaly[planted].mean() > 0.98


@pytest.mark.parametrize(("length", "every"), [(20, 220), (60, 300)])
def test_a_recurring_fault_is_never_learned(length, every):
    rows, starts = noise(20_000, 4), range(1000, 19_500, every)
    for start in starts:
        rows[start : start + length, 0] += 1000
    assert set(starts) <= {notice.row for notice in firing(run(rows))}


@pytest.mark.parametrize("usual", [1, 8])
def test_earlier_blips_do_not_hide_an_outage(usual):
    rows = np.c_[np.full(3000, usual), noise(3000)]
    rows[[500, 900, 1300, 1301, 1302], 0] = rows[2000:2300, 0] = 0
    opened, closed, *_ = (notice for notice in run(rows).notices if notice.row >= 2000)
    assert (opened.top[0].feature, closed.reason) == ("a", "recovered")
    assert opened.row <= 2010 and closed.row >= 2300


def test_a_flag_with_another_value_for_true_is_quiet():
    assert flagged_share(run(np.c_[noise(20_000, 3), 100 * (noise(20_000, seed=1) > 1.9)])) < 0.0025


def test_one_event_at_the_old_level_does_not_end_an_outage():
    rows = noise(4000, 4)
    rows[3000:, 0] += 20
    rows[3200, 0] = 0
    assert story(run(rows)) == ["firing"]


def test_a_young_model_does_not_absorb_a_burst():
    rows = noise(130, 3)
    rows[100:, 0] += 15
    assert run(rows).anomaly[100:].all()


@pytest.mark.parametrize("length", [150, 1000])
def test_a_repair_is_no_anomaly_and_leaves_the_model_as_sharp(length):
    rows = noise(4000, 4)
    rows[2000 : 2000 + length, 0] += 30
    rows[-1, 0] = 9
    verdicts = run(rows)
    assert story(verdicts) == ["firing", "recovered", "firing"]
    assert verdicts.anomaly[2000 + length :].mean() <= 0.005


def test_a_feature_that_calms_down_early_is_watched_closely_again():
    rows = noise(3000, 2)
    rows[:300, 0] *= 1000
    rows[-1] = [8, 0]
    assert run(rows).anomaly[-1]


def test_common_blips_of_a_resting_feature_are_learned_and_rare_outages_are_not():
    rng = np.random.default_rng(0)
    errors = np.where(rng.random(30_000) < 0.03, rng.integers(1, 6, 30_000), 0)
    errors[5000::2000] = 500
    verdicts = run(np.c_[noise(30_000), errors])
    assert verdicts.anomaly[5000::2000].all()
    assert flagged_share(verdicts) < 0.004


def test_robust_estimates_are_unbiased_on_gaussian_data():
    model = bank(3, half_life=None)
    model.process(rows := noise(100_000, 3) @ [[2, 1, 0], [0, 1, 0], [0, 1, 3]])
    np.testing.assert_allclose(model.learned(0).covariance, np.cov(rows.T), rtol=0.02, atol=0.02)


def test_smoothing_finds_a_small_shift():
    found = 0
    for seed in range(20):
        rows = noise(1030, 8, seed=seed)
        rows[1000:, 2] += 1.5
        found += run(rows, smoothing=0.2).anomaly[1000:].any()
    assert found >= 18


def test_smoothing_still_gives_the_expected_value_of_the_event_itself():
    top = firing(run(np.r_[100 + noise(1000), 150], smoothing=0.2))[-1].top[0]
    assert top.expected == pytest.approx(100, abs=0.2)
