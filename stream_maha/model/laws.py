"""The laws that squared distances follow: dof x F(dof, ν), which becomes chi-square as ν grows.

ν is small when the model has seen few events, or the data has heavy tails. It is rounded to a grid, so that
the kernel can look quantiles up: `tail` is a place on that grid, or NO_TAIL for chi-square itself.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import chdtrc, chdtri, fdtrc, fdtri

from stream_maha.kernels import Floats

GRID = 256  # tail = floor(GRID / sqrt(ν))
TAILS = 208  # places on the grid, which reach down to ν = 1.5
NO_TAIL = TAILS
MEDIAN, UPPER, BOUND, CUTOFF, EXTREME, WIDEN = range(6)  # the entries for one law
ENTRIES = 6

UPPER_SHARE = 0.1
BOUND_SHARE = 0.001  # learning has its own fixed idea of an outlier, so that it never depends on alpha
KNEE = 1.3  # times the UPPER quantile: beyond it an event's weight falls with the fourth power of D²

_NU = (GRID / (np.arange(TAILS) + 0.5)) ** 2


@lru_cache(maxsize=16)
def quantiles(most_dof: int, alpha: float) -> Floats:
    """Shape (most_dof, TAILS + 1, ENTRIES); the first index is dof - 1."""
    dof = np.arange(1.0, most_dof + 1)[:, None, None]
    shares = np.array([0.5, UPPER_SHARE, BOUND_SHARE, alpha, alpha / 1000])
    table = np.empty((most_dof, TAILS + 1, ENTRIES))
    # 1 / F(ν, dof) has the same law, and its lower tail stays exact for a tiny share.
    table[:, :TAILS, :WIDEN] = dof / fdtri(_NU[:, None], dof, shares)
    table[:, TAILS:, :WIDEN] = chdtri(dof, shares)
    table[:, :, WIDEN] = _undo_weights(dof[:, 0])
    return table


def p_value_of(scaled_distance: Any, dof: Any, tail: Any, anomaly: Any, alpha: float | None) -> Floats:
    """The share of events that lie further out, for one event or an array of them."""
    dof, tail = np.maximum(dof, 1), np.asarray(tail, np.int64)
    if (tail == NO_TAIL).all():
        share = chdtrc(dof, scaled_distance)
    else:
        share = fdtrc(dof, _NU.take(tail, mode="clip"), scaled_distance / dof)
    if alpha is None:
        return np.asarray(share)
    # At the cutoff itself, rounding must not let the two disagree.
    below = np.minimum(share, math.nextafter(alpha, 0))
    return np.asarray(np.where(anomaly, below, np.maximum(share, alpha)))


def _undo_weights(dof: Floats) -> Floats:
    """The factor that makes the robustly weighted covariance of Gaussian data the true one."""
    root = (np.arange(200) + 0.5) / 200  # of the tail's share, so that most points lie in the tail
    distance = chdtri(dof, root**2)
    weight = root * np.minimum(1, KNEE * chdtri(dof, UPPER_SHARE) / distance) ** 4
    return np.asarray(
        dof * weight.sum(axis=1, keepdims=True) / (weight * distance).sum(axis=1, keepdims=True)
    )
