"""A producer whose queue is bounded and whose every send is checked."""

from typing import Any

from kafka import KafkaProducer

from stream_maha.connectors.kafka.clients import doing, new_producer
from stream_maha.connectors.kafka.settings import KafkaSettings
from stream_maha.connectors.kafka.workarounds import discard

_QUEUE_MESSAGES, _QUEUE_BYTES = 10_000, 8 << 20


class Sender:
    """Connects on first use, and again after `close`."""

    def __init__(self, settings: KafkaSettings, transactional_id: str | None = None) -> None:
        self._settings, self._transactional_id = settings, transactional_id
        self._producer: KafkaProducer | None = None
        self._unconfirmed: list[tuple[str, Any]] = []
        self._queued_bytes = 0

    def connect(self) -> KafkaProducer:
        if self._producer is None:
            self._producer = new_producer(self._settings, transactional_id=self._transactional_id)
            if self._transactional_id:
                with doing("start transactions"):
                    self._producer.init_transactions()
        return self._producer

    def send(self, topic: str, key: bytes | None, value: bytes | memoryview | None, **details: Any) -> Any:
        """A future, which has a value after `confirm`."""
        if len(self._unconfirmed) >= _QUEUE_MESSAGES or self._queued_bytes >= _QUEUE_BYTES:
            self.confirm()
        with doing(f"write to {topic}"):
            future = self.connect().send(topic, value, key, **details)
        self._unconfirmed.append((topic, future))
        self._queued_bytes += len(value or b"")
        return future

    def confirm(self) -> None:
        """Wait until the broker has all that was sent. A flush alone says nothing of failures."""
        sent, self._unconfirmed, self._queued_bytes = self._unconfirmed, [], 0
        if not sent:
            return
        producer = self.connect()
        seconds = producer.config["request_timeout_ms"] / 1000
        with doing(f"write to {' and '.join(sorted({topic for topic, _ in sent}))}"):
            producer.flush(seconds)
            for _, future in sent:
                if not future.succeeded():
                    future.get(seconds)

    def close(self) -> None:
        """Drops whatever is unconfirmed."""
        if self._producer is not None:
            discard(self._producer)
        self._producer, self._unconfirmed, self._queued_bytes = None, [], 0
