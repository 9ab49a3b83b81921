"""The Mahalanobis transform on plain arrays, for the transformer, the scaler and the report."""

import numpy as np
from scipy.linalg import blas, lapack

from stream_maha.kernels import Floats
from stream_maha.model.gaussian.whitening import TILE, multiply, project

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
            project(known, missing, alike, np.array(self.factor, order="C"), np.empty(self.factor.shape))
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
        out, work = np.empty(rows.shape), np.zeros((len(self._weights) + 4) * TILE + 8)
        aligned = work[-work.ctypes.data // 8 % 8 :]
        return out, multiply(values, *steps, self.mean, self._weights, out, aligned)
