"""A plain mean and covariance on the model's own update, for the transformers."""

from collections.abc import Callable, Sequence

import numpy as np

from stream_maha.kernels import Bools, Floats, kernel
from stream_maha.model import factor, welford
from stream_maha.model.options import LARGEST_VALUE
from stream_maha.model.pointers import SOURCES, at


def _entry_points(sources: bytes) -> tuple[Callable[..., None], Callable[..., None]]:
    @kernel
    def learn(state: Floats, rows: Floats, work: Floats) -> None:
        _ = sources
        size = rows.shape[1]
        f = factor.factor_at(at(state, 0), size)
        role, delta, z, spare = at(work, 0), at(work, size), at(work, 2 * size), at(work, 3 * size)
        for i in range(len(rows)):
            row = at(rows, i * size)
            for j in range(size):
                role[j] = factor.JUDGED if abs(row[j]) <= LARGEST_VALUE else factor.MISSING
            if not factor.is_arranged(f, role):
                factor.arrange(f, role)
            present, width = welford.centre(f, row, role, delta, z)
            if present:
                welford.absorb(f, row, delta, z, spare, present, width, 1.0, 1.0, 1.0)

    @kernel
    def unfold(state: Floats, rank: Floats, lower: Floats, variance: Floats, floor: Floats) -> None:
        _ = sources
        f = factor.factor_at(at(state, 0), len(rank))
        factor.arrange(f, at(rank, 0))
        for j in range(f.size):
            variance[j] = f.pivot[j] / factor.divisor(f)
            floor[j] = factor.resolution(f, j) ** 2
            for row in range(j + 1, f.size if f.pivot[j] > 0 else 0):
                lower[row, j] = factor.column(f, j)[row]

    return learn, unfold


_learn, _unfold = _entry_points(SOURCES)


class Moments:
    """The mean and covariance (ddof 1) of the rows learned so far. NaN is a missing value."""

    def __init__(self, width: int, state: Floats | None = None) -> None:
        self.width = width
        self._state = np.zeros(factor.floats_in_factor(width)) if state is None else state.copy()
        self._unfolded: tuple[Floats, Floats, Floats, Floats] | None = None
        if not self.count:
            self._parts(self._state)["order"][:width] = range(width)

    @property
    def count(self) -> int:
        return int(self._state[0])

    @property
    def has_gaps(self) -> bool:
        return bool(self._parts(self._state)["totals"]["has_gaps"])

    @property
    def mean(self) -> Floats:
        return self._in_order()[0]

    @property
    def covariance(self) -> Floats:
        _, lower, variance, _ = self._in_order()
        root = lower * np.sqrt(variance)
        return root @ root.T

    @property
    def cholesky(self) -> Floats:
        """Lower triangular and invertible: a column that never `varies` gets a tiny pivot on its scale."""
        _, lower, variance, floor = self._in_order()
        return lower * np.sqrt(np.where(variance > 0, variance, floor))

    @property
    def varies(self) -> Bools:
        """False for a column that is constant, or determined by the ones before it."""
        return self._in_order()[2] > 0

    def learn(self, rows: Floats) -> None:
        rows = np.require(rows, np.float64, ["C", "W"])
        if rows.ndim != 2 or rows.shape[1] != self.width:
            raise ValueError(f"Expected rows of {self.width} values, not an array of shape {rows.shape}.")
        self._state = np.require(self._state, requirements="W")  # it may have come from a memory map
        _learn(self._state, rows, np.empty(4 * self.width))
        self._unfolded = None

    def widen(self, extra: int) -> None:
        """Append columns that were 0 in every row so far."""
        wider = self._resized(self._state, self.width + extra)
        self.width, self._state, self._unfolded = wider.width, wider._state, None

    def select(self, columns: Sequence[int]) -> "Moments":
        """A copy that holds only these columns, in this order."""
        rank = np.full(self.width, float(self.width))
        rank[list(columns)] = range(len(columns))
        selected = self._resized(self._arranged(rank)[0], len(columns))
        selected._parts(selected._state)["order"][: len(columns)] = range(len(columns))
        return selected

    def _resized(self, state: Floats, width: int) -> "Moments":
        other, kept = Moments(width), min(width, self.width)
        old, new = self._parts(state), other._parts(other._state)
        new["totals"] = old["totals"]
        for name in ("order", "mean", "pivot", "absent"):
            new[name][:kept] = old[name][:kept]
        new["lower"][np.triu_indices(width, 1)[1] < kept] = old["lower"][
            np.triu_indices(self.width, 1)[1] < kept
        ]
        return other

    def _parts(self, state: Floats) -> np.void:
        record: np.void = state.view(factor.factor_dtype(self.width))[0]
        return record

    def _arranged(self, rank: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        state, size = np.array(self._state), self.width
        lower, variance, floor = np.eye(size), np.empty(size), np.empty(size)
        _unfold(state, rank, lower, variance, floor)
        return state, lower, variance, floor

    def _in_order(self) -> tuple[Floats, Floats, Floats, Floats]:
        if self._unfolded is None:
            state, lower, variance, floor = self._arranged(np.arange(float(self.width)))
            self._unfolded = self._parts(state)["mean"].copy(), lower, variance, floor
        return self._unfolded
