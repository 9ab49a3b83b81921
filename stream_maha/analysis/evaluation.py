"""How the verdicts compare with labels."""

import numpy as np

from stream_maha.analysis.wording import percent
from stream_maha.kernels import Bools, Bytes, Ints, kernel
from stream_maha.pipeline.partition import Outcome

_OUTSIDE, _MISSED, _FOUND = 0, 1, 2


class Evaluation:
    """Counts rows as they are, with no point adjustment. A share with nothing to count is None.

    A labelled incident is a run of labelled rows of one entity; it is found if any of them is flagged or
    fires an alert, as a stuck feature does without being flagged.
    Warm-up flatters nothing: a labelled row in it is a miss, and a normal row in it is not counted.
    """

    def __init__(self) -> None:
        self.labelled = self.caught = self.normal = self.false_alarms = 0
        self.incidents = self.incidents_found = 0
        self._runs: Bytes = np.zeros(0, np.uint8)

    def add(self, outcome: Outcome, labels: Bools | None) -> None:
        """`labels` has one entry for each row of `outcome.events`, True where it is anomalous."""
        if labels is None:
            return
        flagged, slots = outcome.verdicts.anomaly, outcome.slots
        self.labelled += int(np.count_nonzero(labels))
        self.caught += int(np.count_nonzero(labels & flagged))
        self.normal += int(np.count_nonzero(~labels & outcome.verdicts.scored))
        self.false_alarms += int(np.count_nonzero(~labels & flagged))
        self._runs = np.pad(self._runs, (0, max(int(slots.max(initial=0)) + 1 - len(self._runs), 0)))
        noticed = flagged.copy()
        noticed[[notice.row for notice in outcome.verdicts.notices if not notice.reason]] = True
        begun, found = _follow_runs(self._runs, slots, outcome.fresh, labels, noticed)
        self.incidents += begun
        self.incidents_found += found

    @property
    def precision(self) -> float | None:
        return _share(self.caught, self.caught + self.false_alarms)

    @property
    def recall(self) -> float | None:
        return _share(self.caught, self.labelled)

    @property
    def false_alarm_rate(self) -> float | None:
        return _share(self.false_alarms, self.normal)

    def summary(self) -> list[tuple[str, str]]:
        """Names and figures, to be shown."""
        return [
            ("precision", percent(self.precision)),
            ("recall", percent(self.recall)),
            ("false-alarm rate", percent(self.false_alarm_rate)),
            ("labelled incidents found", f"{self.incidents_found:,} of {self.incidents:,}"),
        ]


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


@kernel
def _follow_runs(runs: Bytes, slots: Ints, fresh: Bools, labels: Bools, flagged: Bools) -> tuple[int, int]:
    begun = found = 0
    for row in range(len(slots)):
        slot = slots[row]
        if fresh[row] or not labels[row]:
            runs[slot] = _OUTSIDE
        if labels[row] and runs[slot] == _OUTSIDE:
            runs[slot] = _MISSED
            begun += 1
        if flagged[row] and runs[slot] == _MISSED:
            runs[slot] = _FOUND
            found += 1
    return begun, found
