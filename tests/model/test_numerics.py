import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import mahalanobis

from stream_maha.model.options import IncidentRules
from stream_maha.schema.levels import encode_levels
from tests.model.streams import TEXTBOOK, bank, noise, run, weighted_covariance


def correlated(rows, width, seed=0):
    return noise(rows, width, seed=seed) @ (np.eye(width) + 0.3 * noise(width, width, seed=99)) + 10


@pytest.mark.parametrize("width", [1, 2, 8, 40])
def test_textbook_mode_equals_numpy_and_scipy(width):
    rows = correlated(400, width)
    verdicts = run(rows, **TEXTBOOK)
    for i in range(max(50, 4 * width), 400, 7):
        inverse = np.linalg.inv(np.atleast_2d(np.cov(rows[:i].T)))
        expected = mahalanobis(rows[i], rows[:i].mean(0), inverse) ** 2
        assert verdicts.distance_squared[i] == pytest.approx(expected, rel=1e-8)
        assert verdicts.p_value[i] == pytest.approx(stats.chi2.sf(expected, width), rel=1e-6)
    assert verdicts.cutoff[-1] == pytest.approx(stats.chi2.isf(0.001, width))


def test_a_missing_value_gives_the_exact_marginal():
    rows, holed = correlated(300, 6), correlated(40, 6, seed=1)
    holed[noise(40, 6, seed=2) > 0.5] = np.nan
    model = bank(6, **TEXTBOOK)
    model.process(rows)
    verdicts = model.process(holed, learn=False)
    for row, distance, dof in zip(holed, verdicts.distance_squared, verdicts.dof, strict=True):
        has = np.isfinite(row)
        inverse = np.linalg.inv(np.atleast_2d(np.cov(rows[:, has].T)))
        assert distance == pytest.approx(mahalanobis(row[has], rows.mean(0)[has], inverse) ** 2, rel=1e-8)
        assert dof == has.sum()


@pytest.mark.parametrize("options", [TEXTBOOK, {"half_life": None}])
def test_missing_values_do_not_shrink_the_covariance(options):
    rows = correlated(30_000, 4)
    model = bank(4, **options)
    model.process(np.where(noise(30_000, 4, seed=1) > 0.5, np.nan, rows))
    np.testing.assert_allclose(model.learned(0).covariance, np.cov(rows.T), atol=0.05)


def test_context_gives_the_residual_of_a_regression():
    rows = correlated(300, 3)
    design = np.c_[np.ones(300), rows[:, 1:]]
    residuals = rows[:, 0] - design @ np.linalg.lstsq(design[:-1], rows[:-1, 0])[0]
    distance = run(rows, context=["x", "y"], **TEXTBOOK).distance_squared[-1]
    assert distance == pytest.approx(residuals[-1] ** 2 / residuals[:-1].var(ddof=1), rel=1e-8)


@pytest.mark.parametrize("options", [{}, TEXTBOOK])
@pytest.mark.parametrize(("offset", "scale"), [(1.7e9, 1), (0, 1e-6), (0, 1e12)])
def test_offset_and_scale_do_not_matter(options, offset, scale):
    rows = noise(3000, 4)
    moved = run(rows * scale + offset, **options).distance_squared
    np.testing.assert_allclose(moved, run(rows, **options).distance_squared, rtol=1e-4, atol=1e-4)


def test_a_tiny_feature_counts_beside_a_huge_one():
    rows = np.r_[noise(2000, 2), [[0, 100]]] * [1e9, 1e-3]
    assert run(rows).distance_squared[-1] == pytest.approx(10_000, rel=0.1)


@pytest.mark.parametrize("options", [{}, TEXTBOOK])
def test_collinear_features(options):
    pairs = noise(1000, 2)
    verdicts = run(
        np.r_[np.c_[pairs, pairs.sum(1)], [[1.001, 1.001, 2.002], [1, 1, 2], [1, 1, 50]]], **options
    )
    assert verdicts.anomaly[-3:].tolist() == [False, False, True]
    assert verdicts.dof[-2] == 2
    assert np.isfinite(verdicts.distance_squared).all()


def test_constant_features():
    def last(row, **options):
        verdicts = run([[5, 10, 2]] * 1000 + [row], **options)
        assert not verdicts.anomaly[:-1].any()
        return verdicts.distance_squared[-1], verdicts.anomaly[-1]

    (small, small_flagged), (large, large_flagged) = last([5, 10, 3]), last([5, 10, 3000])
    assert small_flagged and large_flagged
    assert 1e6 * small < large < np.inf
    assert not last([5, 10, 3], min_change=2)[1]
    assert last([5, 10, 3000], min_change=2)[1]


@pytest.mark.parametrize("options", [{}, TEXTBOOK])
def test_unusable_values_are_counted_and_harm_nothing(options):
    model = bank(1, **options)
    rows = np.r_[noise(200), np.nan, np.inf, 1e308, noise(200, seed=1), 50]
    verdicts = model.process(rows[:, None])
    assert np.isfinite(model.learned(0).covariance).all()
    assert model.unusable == 3
    assert not verdicts.scored[200:203].any()
    assert verdicts.anomaly[-1]


@pytest.mark.parametrize("options", [{}, {"independent": False}, TEXTBOOK])
def test_values_far_apart_in_size_leave_the_model_working(options):
    rows = noise(6000, 2)
    rows[:1000, 0] *= 1e-160
    rows[500:1000:50, 1] = 1e60
    assert np.median(run(rows, **options).distance_squared[-1000:]) < 10


@pytest.mark.parametrize("independent", [True, False])
@pytest.mark.parametrize("options", [{"alpha": 1e-300}, {"alpha": 5e-324}, {"smoothing": 1e-30}])
def test_extreme_options_give_finite_scores(options, independent):
    verdicts = run(np.r_[noise(300, 2), [[1e90, 0]]], independent=independent, **options)
    assert np.isfinite([verdicts.distance_squared, verdicts.cutoff, verdicts.p_value]).all()


def test_the_update_is_stable_after_a_huge_event():
    rows = correlated(3000, 5)
    rows[100] = [1e9, -2e9, 1e9, 3e9, 1e9]
    model = bank(5, cutoff="chi2", robust=False, half_life=30)
    model.process(rows)
    np.testing.assert_allclose(
        model.learned(0).covariance, weighted_covariance(rows, 30).astype(float), rtol=1e-7
    )


@pytest.mark.parametrize("millions", [1, pytest.param(100, marks=pytest.mark.long)])
def test_the_factor_does_not_drift(millions):
    model = bank(8, cutoff="chi2", robust=False, half_life=1000)
    for seed in range(millions):
        model.process(rows := correlated(1_000_000, 8, seed))
    fresh = np.linalg.cholesky(weighted_covariance(rows[-70_000:], 1000).astype(float))
    np.testing.assert_allclose(model.learned(0).cholesky, fresh, rtol=1e-6, atol=1e-9)


@settings(max_examples=400, derandomize=True, deadline=None)
@given(
    options=st.fixed_dictionaries(
        {},
        optional={
            "robust": st.booleans(),
            "cutoff": st.sampled_from(["chi2", 20.0]),
            "half_life": st.sampled_from([None, 2, 30, "1m"]),
            "warmup": st.just(2),
            "lags": st.integers(0, 2),
            "season": st.just(["100s", "700s"]),
            "smoothing": st.just(0.2),
            "direction": st.just("up"),
            "min_change": st.just(1.0),
            "independent": st.booleans(),
        },
    ),
    seed=st.integers(0, 1000),
    wild=st.lists(st.floats() | st.sampled_from([0.0, 1.0, 1e100, 1e-300]), min_size=1, max_size=5),
    wild_share=st.sampled_from([0.01, 0.3, 1.0]),
)
def test_any_input_gives_finite_scores_however_it_is_batched(options, seed, wild, wild_share):
    rng, names = np.random.default_rng(seed), {}
    rows = np.where(
        rng.random((1500, 4)) < wild_share, rng.choice(wild, (1500, 4)), rng.normal(size=(1500, 4))
    )
    rows[900:, 0] += 30
    rows = np.c_[rows, encode_levels(rng.choice(["", *map(str, range(seed % 50 + 1))], 1500).tolist(), names)]
    times = np.where(rng.random(1500) < 0.02, rng.choice(wild, 1500), np.arange(1500.0))
    slots = rng.integers(0, 2, 1500)

    def process(cuts):
        model = bank(
            3, IncidentRules(accept_after=200), "record", context=["load"], categorical=["zone"], **options
        )
        parts = np.split(np.arange(1500), cuts)
        verdicts = [model.process(rows[part], times[part], slots=slots[part], names=names) for part in parts]
        assert np.isfinite(model.learned(0).mean).all()
        return verdicts

    (whole,), pieces = process([]), process(np.sort(rng.integers(0, 1500, 5)))
    assert np.isfinite([whole.distance_squared, whole.cutoff, whole.p_value]).all()
    np.testing.assert_array_equal(
        np.concatenate([v.distance_squared for v in pieces]), whole.distance_squared
    )
    assert [n.reason for v in pieces for n in v.notices] == [n.reason for n in whole.notices]
    assert all(notice.top for notice in whole.notices if notice.reason is None)
