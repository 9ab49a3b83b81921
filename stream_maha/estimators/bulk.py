"""Many rows against a model that stands still."""

import copy

import numpy as np

from stream_maha.estimators.whitening import Whitening
from stream_maha.kernels import Floats
from stream_maha.model.bank import Bank

_WORTH_A_PRODUCT = 2000  # rows
_CELLS_AT_ONCE = 1 << 16  # which stay in the processor's cache


def score_rows(bank: Bank, values: Floats, times: Floats | None) -> Floats:
    """The squared distances that the bank's first model gives. The bank is left as it is."""
    if len(values) < _WORTH_A_PRODUCT or not bank.is_plain(0):
        return copy.copy(bank).process(values, times, learn=False).distance_squared
    model, distances = bank.learned(0), np.empty(len(values))
    whitening, step = Whitening(model.mean, model.cholesky), max(_CELLS_AT_ONCE // values.shape[1], 1024)
    with np.errstate(all="ignore"):
        for start in range(0, len(values), step):
            whitened, _ = whitening.product(values[start : start + step])
            np.einsum("ij,ij->i", whitened, whitened, out=distances[start : start + step])
    # Anomalies get a second look, and missing values the marginal distance.
    if len(odd := np.flatnonzero(~(distances <= min(model.cutoff, 1e100)))):
        distances[odd] = copy.copy(bank).process(values[odd], learn=False).distance_squared
    return distances
