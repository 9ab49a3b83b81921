"""A simulated fleet of servers with planted faults: the demo's source, and a generator for Kafka."""

import math
import time
from collections import deque
from typing import NamedTuple

import msgspec
import numpy as np

from stream_maha.kernels import Floats
from stream_maha.model.options import Options
from stream_maha.pipeline.batches import Records
from stream_maha.pipeline.settings import Settings

HOSTS = tuple(
    f"{role}-{n}" for role, count in (("web", 24), ("api", 18), ("db", 8)) for n in range(1, count + 1)
)
FEATURES = ("cpu", "memory", "requests", "latency_ms", "network_mbps")
SETTINGS = Settings(Options(FEATURES), entity="host", time="ts")
TICKS_PER_SECOND = 20  # every host reports once a tick

# Each reading is level + swing x the host's load + noise. The shared load is what correlates them.
_LEVEL = np.array([48.0, 55.0, 900.0, 120.0, 240.0])
_SWING = np.array([10.0, 0.5, 160.0, 12.0, 42.0])
_NOISE = np.array([0.9, 1.5, 18.0, 6.0, 6.0])

_HEAD_START = 400  # ticks that are already due at the start, so that nobody waits for warm-up
_FIRST_FAULT, _FAULT_EVERY, _FAULT_LENGTH = _HEAD_START + 10, 80, 40
_KINDS = (
    ("broken correlation", "cpu"),
    ("slow responses", "latency_ms"),
    ("lasting change", "memory"),
    ("packet loss", "network_mbps"),
    ("memory leak", "memory"),
)


class Fault(NamedTuple):
    kind: str
    host: str
    feature: str
    time: float  # when it began

    def __str__(self) -> str:
        return f"{self.kind} on {self.host} ({self.feature})"


class Fleet:
    """The same seed gives the same readings and faults."""

    def __init__(self, start: float, seed: int = 1) -> None:
        self.start = start
        self.ticks = 0
        self.faults: deque[Fault] = deque(maxlen=len(HOSTS))  # the latest ones
        self._random = np.random.default_rng(seed)
        self._levels = _LEVEL * self._random.uniform(0.85, 1.15, (len(HOSTS), len(FEATURES)))
        self._victims = self._random.permutation(len(HOSTS))
        self._upgraded = np.zeros(len(HOSTS), bool)

    @property
    def now(self) -> float:
        """The time of the next tick."""
        return self.start + self.ticks / TICKS_PER_SECOND

    def tick(self) -> list[tuple[bytes, bytes]]:
        """The key and the JSON of one event from each host."""
        load = self._random.standard_normal(len(HOSTS))
        readings = (
            self._levels + np.outer(load, _SWING) + _NOISE * self._random.standard_normal(self._levels.shape)
        )
        if self.ticks >= _FIRST_FAULT:
            self._plant(readings, load)
        readings[self._upgraded, FEATURES.index("memory")] += 20
        stamp = round(self.now, 3)
        self.ticks += 1
        return [
            (
                host.encode(),
                msgspec.json.encode({"ts": stamp, "host": host, **dict(zip(FEATURES, row, strict=True))}),
            )
            for host, row in zip(HOSTS, readings.round(2).tolist(), strict=True)
        ]

    def fault_at(self, host: str, when: float) -> Fault | None:
        span = _FAULT_EVERY / TICKS_PER_SECOND
        return next((f for f in self.faults if f.host == host and -0.001 <= when - f.time < span), None)

    def _plant(self, readings: Floats, load: Floats) -> None:
        number, age = divmod(self.ticks - _FIRST_FAULT, _FAULT_EVERY)
        if age >= _FAULT_LENGTH:
            return
        kind, feature = _KINDS[number % len(_KINDS)]
        host, column = self._victims[number % len(HOSTS)], FEATURES.index(feature)
        if age == 0:
            self.faults.append(Fault(kind, HOSTS[host], feature, self.now))
        match kind:
            case "broken correlation":  # falls as load rises: the same spread of values, at the wrong moments
                readings[host, column] -= 2 * _SWING[column] * load[host]
            case "slow responses":
                readings[host, column] += 150
            case "packet loss":
                readings[host, column] *= 0.4
            case "memory leak":
                readings[host, column] += 30 * (age + 1) / _FAULT_LENGTH
            case "lasting change" if age == 0:  # an upgrade, or its roll-back
                self._upgraded[host] ^= True


class LiveFleet:
    """A fleet that keeps pace with the clock. It is a source for the run loop."""

    topic = "fleet"

    def __init__(self, duration: float | None = None) -> None:
        self.fleet = Fleet(time.time() - _HEAD_START / TICKS_PER_SECOND)
        self._last_tick = math.inf if duration is None else _HEAD_START + duration * TICKS_PER_SECOND
        self._offset = 0

    def due(self) -> list[tuple[bytes, bytes]] | None:
        """Wait for the next tick and give its messages, or None once the time is up."""
        if self.fleet.ticks > self._last_tick:
            return None
        if self.fleet.ticks == 0:
            return [message for _ in range(_HEAD_START) for message in self.fleet.tick()]
        wait = self.fleet.now - time.time()
        if wait < -1:  # held up by compiling, say: go on from now, not in a rush
            self.fleet.start -= wait
        time.sleep(min(max(wait, 0), 1 / TICKS_PER_SECOND))
        return self.fleet.tick()

    def poll(self) -> list[tuple[int, Records]] | None:
        messages = self.due()
        if messages is None:
            return None
        records = Records.from_values([value for _, value in messages], self._offset)
        self._offset = records.next_offset
        return [(0, records)]
