"""One pass of the pipeline over all the data, and what came of it."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from stream_maha.analysis.distances import Distances
from stream_maha.analysis.evaluation import Evaluation
from stream_maha.model.arrays import Bools
from stream_maha.pipeline.batches import Events
from stream_maha.pipeline.partition import Partition
from stream_maha.pipeline.settings import Settings

Batches = Iterable[tuple[Events, Bools | None]]  # each with its labels, True where a row is anomalous


class Trial:
    """Each row is scored before it is learned. With `normal_only`, a labelled row is never learned."""

    def __init__(
        self, batches: Batches, settings: Settings, cutoff: str | float, *, normal_only: bool
    ) -> None:
        self.cutoff = cutoff
        self.distances, self.evaluation = Distances(), Evaluation()
        self.has_labels = False
        self.rows = self.rejects = self.flagged = self.alerts = 0
        partition = Partition(
            replace(settings, options=replace(settings.options, cutoff=cutoff)), "calibrate", 0
        )
        first, last = math.inf, -math.inf
        for events, labels in batches:
            self.has_labels = labels is not None
            anomalous = np.zeros(len(events.offsets), np.bool_) if labels is None else labels
            outcome = partition.process(events, learn=~anomalous if normal_only and anomalous.any() else True)
            self.distances.add(outcome.verdicts, anomalous)
            self.evaluation.add(outcome, labels)
            self.rows += len(anomalous)
            self.rejects += len(events.rejects)
            self.flagged += int(np.count_nonzero(outcome.verdicts.anomaly))
            self.alerts += sum(alert.status == "firing" for alert in outcome.alerts)
            first = np.fmin.reduce(events.times, initial=first)
            last = np.fmax.reduce(events.times, initial=last)
        self.days = float(last - first) / 86400 if last > first else None

    @property
    def gap(self) -> tuple[float, float] | None:
        """The largest normal distance and the smallest anomalous one, if they come in that order."""
        normal, anomalous = self.distances.normal, self.distances.anomalous
        apart = anomalous.count and normal.largest < anomalous.smallest
        return (normal.largest, anomalous.smallest) if apart else None
