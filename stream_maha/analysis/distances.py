"""The distribution of squared distances over a stream of any length, in fixed memory."""

import math
from collections import Counter

import numpy as np
from scipy.special import chdtrc

from stream_maha.kernels import Bools, Floats, Ints
from stream_maha.model.verdicts import Verdicts

# Every number of three digits, so that the counts are exact at any cutoff that a person would write.
_FINE = [f"{digits}e{power}" for power in range(-6, 12) for digits in range(100, 1000)]
_COARSE = [f"{digit}e{power}" for power in range(14, 308) for digit in (1, 2, 5)]  # a constant that moved
EDGES = np.array(_FINE + _COARSE, np.float64)


class Histogram:
    def __init__(self) -> None:
        self.count = 0
        self.smallest, self.largest = math.inf, 0.0
        self._bins = np.zeros(len(EDGES) + 1, np.int64)

    def add(self, values: Floats) -> None:
        self.count += len(values)
        self.smallest = float(values.min(initial=self.smallest))
        self.largest = float(values.max(initial=self.largest))
        self._bins += np.bincount(np.searchsorted(EDGES, np.sort(values)), minlength=len(self._bins))

    def above(self, cutoffs: Floats) -> Ints:
        """How many values exceed each cutoff, once that is rounded up to three digits."""
        return np.asarray(self.count - self._bins.cumsum()[np.searchsorted(EDGES, cutoffs)])

    def cutoff_for(self, share: float) -> float:
        """The lowest cutoff of three digits that at most this share of the values exceeds."""
        return float(EDGES[np.argmax(self.above(EDGES) <= share * self.count)])


class Distances:
    """The scored rows, normal and anomalous apart."""

    def __init__(self) -> None:
        self.normal, self.anomalous, self.cutoffs = Histogram(), Histogram(), Histogram()
        self.degrees: Counter[int] = Counter()  # of freedom; missing values make them differ

    def add(self, verdicts: Verdicts, anomalous: Bools) -> None:
        self.normal.add(verdicts.distance_squared[verdicts.scored & ~anomalous])
        self.anomalous.add(verdicts.distance_squared[verdicts.scored & anomalous])
        self.cutoffs.add(verdicts.cutoff[verdicts.scored])
        degrees = np.bincount(np.rint(verdicts.dof[verdicts.scored]).clip(1).astype(np.int64))
        self.degrees.update({int(dof): int(degrees[dof]) for dof in np.flatnonzero(degrees)})

    @property
    def scored(self) -> int:
        return self.cutoffs.count

    @property
    def usual_cutoff(self) -> float:
        return self.cutoffs.cutoff_for(0.5)

    @property
    def usual_dof(self) -> int:
        return self.degrees.most_common(1)[0][0]

    def chi_square_above(self, cutoffs: Floats) -> Floats:
        """The share of Gaussian rows that would exceed each cutoff."""
        tails = [rows * chdtrc(dof, cutoffs) for dof, rows in self.degrees.items()]
        return np.asarray(np.sum(tails, axis=0) / self.scored)
