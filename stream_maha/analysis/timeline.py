"""Distance over time in a bounded number of steps, each of which keeps its most extreme row."""

import numpy as np

from stream_maha.kernels import Bools, Floats, Ints
from stream_maha.model.verdicts import Verdicts

MAX_STEPS = 3000
SMALLEST = 1e-3  # a logarithmic axis has no zero

# The first four describe a step's most extreme row, and the rest are sums over its rows.
PLACE, DISTANCE, CUTOFF, EXCESS, ROWS, FLAGGED, LABELLED, LOG_DISTANCE, LOG_CUTOFF = range(9)


class Timeline:
    """Rows may come in any order of time, as they do from a file that is sorted by entity."""

    def __init__(self) -> None:
        self.steps = np.empty((9, 0))  # in order of place
        self._width = 2.0**-20

    def add(self, places: Floats, verdicts: Verdicts, labels: Bools) -> None:
        distance, cutoff = verdicts.distance_squared.clip(SMALLEST), verdicts.cutoff.clip(SMALLEST)
        fields = [places, distance, cutoff, excess(verdicts), verdicts.scored, verdicts.anomaly, labels]
        fields += [np.log(distance), np.log(cutoff)]
        rows = np.compress(verdicts.scored & np.isfinite(places), fields, axis=1)
        steps = np.concatenate([self.steps, rows], axis=1)
        if not steps.size:
            return
        steps = steps.take(steps[PLACE].argsort(kind="stable"), axis=1)
        while len(starts := _starts(np.floor(steps[PLACE] / self._width))) > MAX_STEPS:
            self._width *= 2
        highest = np.repeat(np.maximum.reduceat(steps[EXCESS], starts), np.diff([*starts, steps.shape[1]]))
        tied = np.flatnonzero(steps[EXCESS] == highest)
        extreme = steps[:ROWS, tied[tied.searchsorted(starts)]]
        self.steps = np.concatenate([extreme, np.add.reduceat(steps[ROWS:], starts, axis=1)])

    def bulk(self) -> Floats:
        """The steps less any few that are far from all the rest, as a wrong timestamp is."""
        if not self.steps.size:
            return self.steps
        places, rows = self.steps[PLACE], self.steps[ROWS].cumsum()
        low, high = places[rows.searchsorted(rows[-1] * np.array([0.025, 0.975]))]
        reach = 3 * (high - low) or np.inf
        return self.steps[:, (places >= low - reach) & (places <= high + reach)]


def excess(verdicts: Verdicts) -> Floats:
    """Distance as a multiple of the cutoff. Above 1 for anomalies alone: a muted row counts as 1."""
    ratio: Floats = verdicts.distance_squared / verdicts.cutoff.clip(SMALLEST)
    return np.where(verdicts.anomaly, ratio, np.fmin(ratio, 1.0))


def _starts(keys: Floats) -> Ints:
    return np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))
