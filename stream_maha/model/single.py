"""One event at a time on a bank's first model, without the cost of making arrays."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numba

from stream_maha.model import step
from stream_maha.model.bank import Bank
from stream_maha.model.laws import p_value_of

Step = Callable[[int, int, bytes, int], float]


@dataclass(frozen=True)
class Explanation:
    distance_squared: float
    dof: int
    cutoff: float
    p_value: float
    anomaly: bool
    warming_up: bool  # or the event had no usable value: it was not scored
    contributions: dict[Any, float]  # each feature's share of the distance; they sum to 1
    expected: dict[Any, float | str]  # given the other features and the context


class Single:
    def __init__(self, bank: Bank) -> None:
        self.bank = bank
        self.inputs = frozenset(bank.options.inputs)
        self.pack = struct.Struct(f"{len(self.inputs) + 1}d").pack  # the inputs, then the local time
        # The compiled function itself: the dispatcher would work out the arguments' types on each call.
        self._step: Step = step.one.compile(tuple(map(numba.typeof, (0, 0, b"", 0))))
        self._addresses = bank.plan.address, bank.state.ctypes.data
        options = bank.options
        self._explained = [(i, name) for i, name in enumerate(options.inputs) if name not in options.context]

    def parts(self) -> tuple[Step, int, int, Callable[..., bytes]]:
        """For a caller in a hurry: `step(plan, entity, pack(...), mode)` gives the squared distance."""
        return self._step, *self._addresses, self.pack

    def explain(self, event: bytes) -> Explanation:
        distance = self._step(*self._addresses, event, step.EXPLAIN)
        record, vectors = self.bank.plan.record[0], self.bank.plan.vectors
        dof, cutoff = int(record["dof"]), float(record["cutoff"])
        if not dof:
            return Explanation(0.0, 0, cutoff, 1.0, False, True, {}, {})
        anomaly = distance > cutoff
        p_value = p_value_of(distance / record["law_scale"], dof, record["tail"], anomaly, self.bank.alpha)
        shares, expected = vectors["share"].tolist(), vectors["expected"].tolist()
        return Explanation(
            distance, dof, cutoff, float(p_value), anomaly, False,
            {name: shares[i] for i, name in self._explained},
            {name: self.bank.named(i, expected[i]) for i, name in self._explained},
        )  # fmt: skip
