"""The Mahalanobis transform on plain arrays, for the transformer, the scaler and the report."""

import math
from collections.abc import Hashable, Iterable, Sequence
from warnings import warn

import numpy as np
from scipy.linalg import solve_triangular

from stream_maha.errors import UserError
from stream_maha.model.arrays import Floats, Ints
from stream_maha.model.moments import Moments

MAX_LEVELS = 1000
_BLOCK_ROWS = 4096
_ONE_THREAD_PRODUCTS = (
    2**18
)  # past this OpenBLAS wakes its threads, which costs more than a narrow block does

Levels = Sequence[Sequence[Hashable]]  # for each categorical column, the level in each row


class Whitening:
    """z = (x − mean)·factor, where factor is lower triangular and factor·factorᵀ is the inverse covariance.

    `root` is any matrix of full row rank with root·rootᵀ the covariance, such as rows of a Cholesky factor.
    """

    def __init__(self, mean: Floats, root: Floats) -> None:
        self.mean = mean
        # The inverse of `factor` is the Cholesky factor of the columns in reverse order, flipped back.
        upper = np.linalg.qr(root[::-1].T, mode="r")
        self._inverse = np.ascontiguousarray((np.sign(upper.diagonal())[:, None] * upper)[::-1, ::-1])
        self.factor: Floats = solve_triangular(self._inverse, np.eye(len(mean)), lower=True)

    def transform(self, rows: Floats) -> Floats:
        """A NaN takes its expected value given the rest, so the squared norm is the marginal distance."""
        out = np.empty(rows.shape)
        width = max(len(self.mean), 1)
        half = width // 16 * 8 if width >= 32 else width  # skips the zeros in the upper right quarter
        left, right = self.factor[:, :half], self.factor[half:, half:]
        step = min(_ONE_THREAD_PRODUCTS // (width * half), _BLOCK_ROWS) if width <= 64 else _BLOCK_ROWS
        means = np.tile(self.mean, (min(step, len(rows)), 1))  # numpy is slow to broadcast short rows
        buffer = np.empty_like(means)
        with np.errstate(invalid="ignore"):
            for start in range(0, len(rows), step):
                block, whitened = rows[start : start + step], out[start : start + step]
                # Centring comes first: x·factor − mean·factor would lose the digits that an offset takes.
                centred = np.subtract(block, means[: len(block)], out=buffer[: len(block)])
                np.matmul(centred, left, out=whitened[:, :half])
                if half < width:
                    np.matmul(centred[:, half:], right, out=whitened[:, half:])
                # The first output depends on every input, so it alone shows whether any is missing.
                if not math.isfinite(whitened[:, :1].sum()):
                    self._marginalise(centred, whitened)
        return out

    def inverse_transform(self, whitened: Floats) -> Floats:
        return whitened @ self._inverse + self.mean

    def _marginalise(self, centred: Floats, whitened: Floats) -> None:
        missing = ~np.isfinite(centred)
        rows = np.flatnonzero(missing.any(axis=1))
        patterns, pattern_of = np.unique(missing[rows], axis=0, return_inverse=True)
        for number, pattern in enumerate(patterns):
            alike = rows[pattern_of == number]
            known = np.where(pattern, 0.0, centred[alike]) @ self.factor
            free = np.linalg.qr(self.factor[pattern].T).Q
            whitened[alike] = known - known @ free @ free.T


class Whitener:
    """Learns the whitening of numeric and categorical columns. A category's dummies stand in its place."""

    def __init__(self, names: Sequence[Hashable], categorical: Iterable[int]) -> None:
        self.names = list(names)
        self.categorical = sorted(categorical)
        self.numeric = sorted(set(range(len(names))) - set(self.categorical))
        self.present = np.zeros(len(self.numeric), np.int64)  # values learned in each numeric column
        self.moments = Moments(len(self.numeric))
        # Every level has a column in `moments`; which one is dropped is settled when the whitening is made.
        self._level_columns: dict[int, dict[Hashable, int]] = {column: {} for column in self.categorical}
        self._whitening: Whitening | None = None

    def learn(self, numbers: Floats, levels: Levels) -> None:
        self.moments.learn(self._with_indicators(numbers, levels) if levels else numbers)
        self.present += np.isfinite(numbers).sum(axis=0)
        self._whitening = None

    def levels(self, column: int) -> list[Hashable]:
        """The first is the one that is dropped."""
        return sorted(self._level_columns[column], key=lambda level: (level is None, str(level)))

    def output_names(self, names: Sequence[Hashable]) -> list[Hashable]:
        return [
            output
            for column, name in enumerate(names)
            for output in (
                [f"{name}={level}" for level in self.levels(column)[1:]]
                if column in self._level_columns
                else [name]
            )
        ]

    def whitening(self) -> Whitening:
        if self._whitening is None:
            order = np.empty(self._starts()[-1], np.int64)
            order[self._starts()[self.numeric]] = np.arange(len(self.numeric))
            for column, dummies in self._dummies():
                order[dummies] = [self._level_columns[column][level] for level in self.levels(column)[1:]]
            self._whitening = Whitening(self.moments.mean[order], self.moments.cholesky[order])
        return self._whitening

    def transform(self, numbers: Floats, levels: Levels) -> Floats:
        """A level that was never learned counts as a missing value, with a warning."""
        if not levels:
            return self.whitening().transform(numbers)
        starts = self._starts()
        rows = np.empty((len(numbers), starts[-1]))
        rows[:, starts[self.numeric]] = numbers
        for (column, dummies), values in zip(self._dummies(), levels, strict=True):
            index = {level: number for number, level in enumerate(self.levels(column))}
            codes = np.array([index.get(value, -1) for value in values], np.int64)[:, None]
            rows[:, dummies] = np.where(codes < 0, np.nan, codes == np.arange(1, len(index)))
            if unseen := sorted(map(repr, set(values) - index.keys() - {None})):
                warn(
                    f"Column {self.names[column]!r} has levels that were never learned, and count as "
                    f"missing: {', '.join(unseen[:5])}.",
                    stacklevel=2,
                )
        return self.whitening().transform(rows)

    def inverse_transform(self, whitened: Floats) -> tuple[Floats, Levels]:
        """A point between levels, such as a cluster's centre, gets the nearest one."""
        rows = self.whitening().inverse_transform(whitened)
        levels = []
        for column, dummies in self._dummies():
            weights = np.column_stack([1 - rows[:, dummies].sum(axis=1), rows[:, dummies]])
            known = self.levels(column)
            levels.append([known[number] for number in weights.argmax(axis=1)])
        return rows[:, self._starts()[self.numeric]], levels

    def _starts(self) -> Ints:
        """Where each input column starts in the output; last, the output's width."""
        widths = np.ones(len(self.names), np.int64)
        widths[self.categorical] = [max(len(known) - 1, 0) for known in self._level_columns.values()]
        return np.concatenate([[0], widths.cumsum()])

    def _dummies(self) -> list[tuple[int, slice]]:
        starts = self._starts()
        return [(column, slice(starts[column], starts[column + 1])) for column in self.categorical]

    def _with_indicators(self, numbers: Floats, levels: Levels) -> Floats:
        columns = list(zip(self._level_columns.items(), levels, strict=True))
        for (column, known), values in columns:
            if (count := len(known.keys() | set(values))) > MAX_LEVELS:
                raise UserError(
                    f"Column {self.names[column]!r} has {count} levels and the limit is {MAX_LEVELS}. "
                    "Leave it out if it is an id, or group its rare levels."
                )
        before = width = self.moments.width
        for (_, known), values in columns:
            for level in dict.fromkeys(values):
                if level not in known:
                    known[level], width = width, width + 1
        if width > before:
            self.moments.widen(width - before)
        rows = np.zeros((len(numbers), width))
        rows[:, : numbers.shape[1]] = numbers
        for (_, known), values in columns:
            rows[np.arange(len(rows)), [known[value] for value in values]] = 1
        return rows
