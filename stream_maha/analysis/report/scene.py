"""The most extreme event, the events of its entity around it, and the model that judged it."""

from collections import deque
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stream_maha.analysis.timeline import excess
from stream_maha.kernels import Bools, Floats, Ints
from stream_maha.model.bank import Bank, Learned
from stream_maha.model.options import LARGEST_VALUE
from stream_maha.pipeline.partition import Outcome
from stream_maha.pipeline.settings import Settings

_KEPT_BYTES = 64 * 2**20
_RELEARNED = 30_000
_BEFORE, _AFTER = 1500, 300


class _Rows(NamedTuple):
    values: Floats
    times: Floats
    places: Floats
    flagged: Bools
    slots: Ints
    fresh: Bools

    def take(self, rows: Ints | Bools | slice) -> "_Rows":
        return _Rows._make(column[rows] for column in self)


@dataclass
class Scene:
    entity: str | None
    values: Floats  # of the judged features, NaN where there is none
    places: Floats
    flagged: Bools
    focus: int  # the row of the most extreme event
    distance: float
    cutoff: float
    model: Learned  # just before it
    relearned: int | None  # from this many of the entity's events, if they were not all it had had

    @cached_property
    def flags(self) -> Bools:
        """The features that have only been 0 or 1. An ellipse says nothing of those."""
        before = self.values[: self.focus]
        return np.asarray(
            (np.isin(before, (0, 1)) | np.isnan(before)).all(axis=0) & (self.model.covariance.diagonal() > 0)
        )


class SceneFinder:
    """The run's own models have moved on by the end of a batch, so the one that is shown is learned again."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._recent: deque[_Rows] = deque()
        self._bytes = 0
        self._excess = 0.0
        self._history: list[_Rows] = []  # the batches before the most extreme event

    def add(self, places: Floats, outcome: Outcome) -> None:
        events, verdicts = outcome.events, outcome.verdicts
        fresh = outcome.fresh.copy()
        fresh[0] |= not self._recent  # a stream without entities marks no arrival
        rows = _Rows(events.values, events.times, places, verdicts.anomaly, outcome.slots, fresh)
        excesses = excess(verdicts)
        row = int(excesses.argmax())
        if excesses[row] > self._excess:
            self._excess, self._slot = excesses[row], rows.slots[row]
            self._entity = events.entities.take(slice(row, row + 1)).texts()[0] if events.entities else None
            self._verdict = float(verdicts.distance_squared[row]), float(verdicts.cutoff[row])
            self._history = [*self._recent, rows.take(slice(row))]
            self._after = self._own([rows.take(slice(row, None))], slice(_AFTER))
        elif self._history and len(self._after.slots) < _AFTER:
            self._after = self._own([self._after, rows], slice(_AFTER))
        self._recent.append(rows)
        self._bytes += _size(rows)
        while self._bytes > _KEPT_BYTES and len(self._recent) > 1:
            self._bytes -= _size(self._recent.popleft())

    def scene(self) -> Scene | None:
        """None if no event was scored, or too few of those before it could be kept."""
        if not self._history:
            return None
        before = self._own(self._history, slice(-_RELEARNED, None))
        arrivals = np.flatnonzero(before.fresh)  # before the last of these, the slot was another entity's
        before = before.take(slice(arrivals.max(initial=0), None))
        options = replace(self._settings.options, season=())  # the charts show values with their season in
        bank = Bank(options, self._settings.rules, self._settings.time_source)
        bank.process(before.values, before.times)
        if bank.size and bank.learned(0).is_series:  # with no time source, it has no daily season either
            bank = Bank(replace(options, independent=False), self._settings.rules)
            bank.process(before.values, before.times)
        if not bank.size or (model := bank.learned(0)).warming_up:
            return None
        after = self._after.take(self._after.fresh.cumsum() == 0)
        rows = self._own([before.take(slice(-_BEFORE, None)), after], slice(None))
        values = rows.values[:, : len(options.judged)]
        values[~(np.abs(values) <= LARGEST_VALUE)] = np.nan
        focus = len(values) - len(after.slots)
        relearned = None if len(arrivals) else len(before.slots)
        return Scene(self._entity, values, rows.places, rows.flagged, focus, *self._verdict, model, relearned)

    def _own(self, batches: list[_Rows], part: slice) -> _Rows:
        """Part of the rows of the slot in focus."""
        own = [rows.take(np.flatnonzero(rows.slots == self._slot)[part]) for rows in batches]
        return _Rows._make(map(np.concatenate, zip(*own, strict=True))).take(part)


def _size(rows: _Rows) -> int:
    return sum(column.nbytes for column in rows) + 1000  # the arrays' own size counts when batches are tiny
