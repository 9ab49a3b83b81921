"""`MahalanobisTransformer.transform` beside scikit-learn, and the report on a million rows."""

from functools import partial

from sklearn.covariance import EmpiricalCovariance
from sklearn.decomposition import PCA

from benchmarks.harness import correlated_events, show, show_target, side_by_side, timed
from stream_maha import MahalanobisTransformer

ROWS = 1_000_000


def transform(features: int, lead_over_mahalanobis: float) -> None:
    rows = correlated_events(ROWS, features)
    methods = {
        "transform": MahalanobisTransformer().fit(rows[:10_000]).transform,
        "PCA(whiten=True).transform": PCA(whiten=True).fit(rows[:10_000]).transform,
        "EmpiricalCovariance.mahalanobis": EmpiricalCovariance().fit(rows[:10_000]).mahalanobis,
    }
    times = side_by_side({name: partial(timed, partial(run, rows), ROWS) for name, run in methods.items()})
    for name, time in times.items():
        show(f"{name}, {features} features, a row", time)
    ours = times.pop("transform")
    for (name, time), lead in zip(times.items(), (1, lead_over_mahalanobis), strict=True):
        show_target(f"transform against {name}, {features} features", time / ours, at_least=lead)


if __name__ == "__main__":
    transform(8, 1)
    transform(32, 2)
