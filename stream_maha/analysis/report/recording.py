"""Follows a replay, and keeps what the page needs."""

import math

import numpy as np

from stream_maha.analysis.distances import Distances
from stream_maha.analysis.evaluation import Evaluation
from stream_maha.analysis.report.episodes import Episodes
from stream_maha.analysis.report.scene import SceneFinder
from stream_maha.analysis.timeline import PLACE, Timeline
from stream_maha.kernels import Bools, Floats
from stream_maha.pipeline.batches import Events
from stream_maha.pipeline.partition import Outcome
from stream_maha.pipeline.settings import Settings


class Recording:
    """A row's place on the page is its time in epoch seconds or, if the stream is not `timed`, its offset."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.rows = self.flagged = self.entities = self.rejects = 0
        self.timed = self.has_labels = False
        self.first, self.last = math.inf, -math.inf
        self.distances = Distances()
        self.evaluation = Evaluation()
        self.timeline = Timeline()
        self.episodes = Episodes()
        self.scenes = SceneFinder(settings)
        self._latest = math.nan

    def add(self, outcome: Outcome, labels: Bools | None = None) -> None:
        """`labels` has one entry for each row of `outcome.events`, True where it is anomalous."""
        self.rejects += len(outcome.rejects)
        if not len(outcome.slots):
            return
        verdicts, places = outcome.verdicts, self._places(outcome.events)
        self.rows += len(places)
        self.flagged += int(np.count_nonzero(verdicts.anomaly))
        self.entities += int(np.count_nonzero(outcome.fresh))
        self.first, self.last = min(self.first, places.min()), max(self.last, places.max())
        self.has_labels = labels is not None
        self.evaluation.add(outcome, labels)
        self.distances.add(verdicts, verdicts.anomaly if labels is None else labels)
        labels = np.zeros(len(places), np.bool_) if labels is None else labels
        self.timeline.add(places, verdicts, labels)
        self.episodes.add(places, outcome, labels)
        self.scenes.add(places, outcome)

    def view(self) -> tuple[float, float] | None:
        """The part of the timeline to show first, if a few stray times would squeeze the rest into a line."""
        bulk = self.timeline.bulk()
        return (bulk[PLACE, 0], bulk[PLACE, -1]) if bulk.size < self.timeline.steps.size else None

    def _places(self, events: Events) -> Floats:
        known = np.isfinite(events.times)
        if not self.rows and known.any():
            self.timed, self._latest = True, events.times[known.argmax()]
        if not self.timed:
            return events.offsets.astype(np.float64)
        # A row without a time stands beside the one before it.
        places: Floats = np.concatenate([[self._latest], events.times[known]])[known.cumsum()]
        self._latest = places[-1]
        return places
