"""A producer whose queue is bounded and whose every send is checked."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kafka import errors

from stream_maha.connectors.kafka.clients import doing, new_producer
from stream_maha.connectors.kafka.settings import KafkaSettings
from stream_maha.connectors.kafka.workarounds import Producer

_QUEUE_MESSAGES, _QUEUE_BYTES = 10_000, 8 << 20
_LARGEST_MESSAGE, _SMALLEST_LIMIT = 1_000_000, 500  # the first is just under the broker's default
_BATCH_BYTES = 256 << 10
_TOO_LARGE = errors.MessageSizeTooLargeError, errors.RecordListTooLargeError


class Sender:
    """Connects on first use, and again after `close`."""

    def __init__(self, settings: KafkaSettings, transactional_id: str | None = None) -> None:
        self._settings, self._transactional_id = settings, transactional_id
        self._producer: Producer | None = None
        self._unconfirmed: list[tuple[str, Any]] = []
        self._queued_bytes = 0
        self._limits: dict[str, int] = {}

    def limit(self, topic: str) -> int:
        """The bytes that the topic takes at once. Its config may be hidden, so refusals teach us."""
        return self._limits.get(topic, _LARGEST_MESSAGE)

    def connect(self) -> Producer:
        if self._producer is None:
            self._producer = new_producer(
                self._settings,
                transactional_id=self._transactional_id,
                batch_size=min([_BATCH_BYTES, *self._limits.values()]),
            )
            if self._transactional_id:
                with doing("start transactions"):
                    self._producer.init_transactions()
        return self._producer

    def send(self, topic: str, key: bytes | None, value: bytes | memoryview | None, **details: Any) -> Any:
        """A future, which has a value after `confirm`."""
        if len(self._unconfirmed) >= _QUEUE_MESSAGES or self._queued_bytes >= _QUEUE_BYTES:
            self.confirm()
        with self._writing(topic):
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
        # A batch that is too large takes the others down with it, so it is the one to report.
        failed = [(topic, future) for topic, future in sent if not future.succeeded()]
        for topic, future in sorted(failed, key=lambda entry: not isinstance(entry[1].exception, _TOO_LARGE)):
            with self._writing(topic):
                future.get(seconds)

    def close(self) -> None:
        """Drops whatever is unconfirmed."""
        if self._producer is not None:
            self._producer.discard()
        self._producer, self._unconfirmed, self._queued_bytes = None, [], 0

    @contextmanager
    def _writing(self, topic: str) -> Iterator[None]:
        with doing(f"write to {topic}"):
            try:
                yield
            except _TOO_LARGE:
                self._limits[topic] = max(self.limit(topic) // 4, _SMALLEST_LIMIT)
                raise
