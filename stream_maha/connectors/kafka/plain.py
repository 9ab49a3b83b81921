"""Ordinary reading and writing of the events topic, for `init` and the simulated fleet."""

import math
from collections.abc import Iterator
from typing import Self

from stream_maha.connectors.kafka.cluster import Cluster
from stream_maha.connectors.kafka.scanner import scan
from stream_maha.connectors.kafka.sender import Sender
from stream_maha.connectors.kafka.settings import KafkaSettings
from stream_maha.errors import UserError
from stream_maha.pipeline.batches import Records


def newest_records(settings: KafkaSettings, count: int) -> Iterator[tuple[int, Records]]:
    """About `count` of the newest records, shared among the partitions. Joins no group."""
    with Cluster(settings) as cluster:
        logs = {n: log for n, log in cluster.logs(settings.topic, stable=True).items() if log.start < log.end}
    for number, log in logs.items():
        start = max(log.start, log.end - math.ceil(count / len(logs)))
        for records in scan(settings, settings.topic, number, start, log.end):
            yield number, records


class PlainProducer:
    """Writes to `settings.topic`, which it creates if need be."""

    def __init__(self, settings: KafkaSettings, partitions: int = -1) -> None:
        self._topic = settings.topic
        with Cluster(settings) as cluster:
            if not cluster.find(self._topic) and (refusal := cluster.create(self._topic, partitions, {})):
                raise UserError(f"Cannot create the topic {self._topic}: {refusal} Ask an administrator to.")
        self._sender = Sender(settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._sender.confirm()
        finally:
            self._sender.close()

    def send(self, key: bytes | None, value: bytes) -> None:
        self._sender.send(self._topic, key, value)
