"""The Mahalanobis transform on plain arrays, for the transformer, the scaler and the report."""

import math

import numpy as np
from scipy.linalg import blas, lapack

from stream_maha.kernels import Bools, Floats, Ints, kernel, kernel_with
from stream_maha.model.pointers import at

_TILE = 64  # rows that are multiplied together
_WIDEST = 200  # for the kernel; BLAS is faster on wider rows


class Whitening:
    """z = (x − mean)·factor, where factor is lower triangular and factor·factorᵀ is the inverse covariance.

    `root` is any matrix of full row rank with root·rootᵀ the covariance, such as rows of a Cholesky factor.
    """

    def __init__(self, mean: Floats, root: Floats) -> None:
        width = len(mean)
        self.mean = mean
        self.factor = self._inverse = np.zeros((0, 0))
        if width:
            # The inverse of `factor` is the Cholesky factor of the columns in reverse order, flipped back.
            self._inverse = np.triu(lapack.dgeqrfp(root[::-1].T)[0][:width])[::-1, ::-1]
            self.factor = lapack.dtrtri(self._inverse, lower=True)[0]
        self._weights = np.zeros((width + -width % 4,) * 2)
        self._weights[:width, :width] = self.factor.T

    def transform(self, rows: Floats) -> Floats:
        """A NaN takes its expected value given the rest, so the squared norm is the marginal distance."""
        whitened, all_finite = self.product(rows)
        if not all_finite:
            holed = np.flatnonzero(~np.isfinite(whitened[:, 0]))
            missing = np.isnan(rows[holed], order="C")
            known, all_finite = self.product(np.where(missing, self.mean, rows[holed]))
            if not all_finite:
                raise OverflowError("A value is infinite, or too large to transform.")
            alike = np.lexsort(np.packbits(missing, axis=1).T)
            _project(known, missing, alike, np.array(self.factor, order="C"), np.empty(self.factor.shape))
            whitened[holed] = known
        return whitened

    def inverse_transform(self, whitened: Floats) -> Floats:
        return whitened @ self._inverse + self.mean

    def product(self, rows: Floats) -> tuple[Floats, bool]:
        """The plain product, and whether it is all finite. NaN or infinity spoils its own row alone."""
        if rows.shape[1:] != self.mean.shape:
            raise ValueError(f"Expected rows of {len(self.mean)} values, not the shape {rows.shape}.")
        if len(self.mean) > _WIDEST:
            out = blas.dtrmm(1.0, self.factor, (rows - self.mean).T, lower=1, trans_a=1, overwrite_b=1).T
            return out, bool(np.isfinite(out[:, 0]).all())
        if rows.flags.f_contiguous:
            values, steps = rows.T.ravel(), (1, len(rows))
        else:
            values, steps = rows.ravel(), (len(self.mean), 1)
        values = values.astype(np.float64, copy=False)
        values.flags.writeable = False  # a view; numba would compile once more for a writable one
        out, work = np.empty(rows.shape), np.zeros((len(self._weights) + 4) * _TILE + 8)
        aligned = work[-work.ctypes.data // 8 % 8 :]
        return out, _multiply(values, *steps, self.mean, self._weights, out, aligned)


@kernel_with(fastmath={"contract"})
def _multiply(
    values: Floats, row_step: int, column_step: int, mean: Floats, weights: Floats, out: Floats, work: Floats
) -> bool:
    """out = (rows − mean)·weightsᵀ, for upper triangular weights that are padded to a multiple of 4.

    Faster than BLAS on narrow rows: it makes one pass, skips the zeros and wakes no threads.
    Centring comes first, since rows·factor − mean·factor would lose the digits that an offset takes.
    """
    (rows, width), padded = out.shape, len(weights)
    z, tile, check = at(work, 0), at(work, 4 * _TILE), 0.0
    for start in range(0, rows if width else 0, _TILE):
        count = min(_TILE, rows - start)
        for j in range(width):
            column, centre = at(values, start * row_step + j * column_step), mean[j]
            for r in range(count):
                tile[j * _TILE + r] = column[r * row_step] - centre
        for j in range(0, width, 4):
            for r in range(4 * _TILE):
                z[r] = 0.0
            for i in range(j, width, 4):  # four inputs by four outputs, so the weights stay in registers
                w, x = at(weights, j * padded + i), at(tile, i * _TILE)
                a = w[0], w[1], w[2], w[3]
                b = w[padded], w[padded + 1], w[padded + 2], w[padded + 3]
                c = w[2 * padded], w[2 * padded + 1], w[2 * padded + 2], w[2 * padded + 3]
                d = w[3 * padded], w[3 * padded + 1], w[3 * padded + 2], w[3 * padded + 3]
                for r in range(_TILE):
                    p, q, u, v = x[r], x[_TILE + r], x[2 * _TILE + r], x[3 * _TILE + r]
                    z[r] = z[r] + a[0] * p + a[1] * q + a[2] * u + a[3] * v
                    z[_TILE + r] = z[_TILE + r] + b[0] * p + b[1] * q + b[2] * u + b[3] * v
                    z[2 * _TILE + r] = z[2 * _TILE + r] + c[0] * p + c[1] * q + c[2] * u + c[3] * v
                    z[3 * _TILE + r] = z[3 * _TILE + r] + d[0] * p + d[1] * q + d[2] * u + d[3] * v
            for r in range(min(4, width - j) * _TILE):  # no later output needs these inputs
                tile[j * _TILE + r] = z[r]
        for r in range(count):
            row = at(out, (start + r) * width)
            for j in range(width):
                row[j] = tile[j * _TILE + r]
            check += row[0]  # the first output depends on every input
    return math.isfinite(check)


@kernel
def _project(whitened: Floats, missing: Bools, order: Ints, factor: Floats, basis: Floats) -> None:
    """Take from each row what its missing inputs could explain. `order` groups rows by their gaps."""
    width, previous, rank = len(factor), -1, 0
    for row in order:
        changed = previous < 0
        for j in range(width):
            changed |= missing[row, j] != missing[previous, j]
        if changed:
            rank = 0
            for j in range(width):
                if missing[row, j]:
                    _extend(basis, rank, factor[j])
                    rank += 1
        _remove(basis, rank, whitened[row])
        previous = row


@kernel
def _extend(basis: Floats, rank: int, vector: Floats) -> None:
    """Gram–Schmidt."""
    new, norm = basis[rank], 0.0
    for j in range(len(new)):
        new[j] = vector[j]
    _remove(basis, rank, new)
    for value in new:
        norm += value * value
    for j in range(len(new)):
        new[j] /= math.sqrt(norm)


@kernel
def _remove(basis: Floats, rank: int, vector: Floats) -> None:
    for k in range(rank):
        along = 0.0
        for j in range(len(vector)):
            along += basis[k, j] * vector[j]
        for j in range(len(vector)):
            vector[j] -= along * basis[k, j]
