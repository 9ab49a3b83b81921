"""Writes alerts and dead letters, inside a transaction if `exactly_once` is set."""

import uuid
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from kafka import errors

from stream_maha.connectors.kafka.clients import BrokerError, doing
from stream_maha.connectors.kafka.member import Commit, Member
from stream_maha.connectors.kafka.sender import Sender
from stream_maha.connectors.kafka.settings import KafkaSettings
from stream_maha.connectors.kafka.workarounds import commit_transaction
from stream_maha.pipeline.alerts import Alert
from stream_maha.pipeline.batches import Reject


class DeadLetter(NamedTuple):
    partition: int
    reject: Reject
    key: bytes | None
    value: bytes | None


class Publisher:
    """After a BrokerError, `close` it; `connect` then aborts what was left open."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._letter_bytes = 1_000_000  # of key and value; just under the broker's default limit
        # The group's generation fences a replaced worker, so the id need not outlive the process.
        transactional_id = f"{settings.group_id}-{uuid.uuid4().hex}" if settings.exactly_once else None
        self._sender = Sender(settings, transactional_id)

    def connect(self) -> None:
        self._sender.connect()

    def publish(self, messages: Iterable[Alert | DeadLetter]) -> None:
        """Returns once the broker has confirmed every message."""
        settings, largest_letter = self._settings, 0
        if settings.exactly_once:
            with doing("begin a transaction"):
                self._sender.connect().begin_transaction()
        try:
            for message in messages:
                if isinstance(message, Alert):
                    self._sender.send(settings.alerts_topic, message.key, message.to_json())
                else:
                    largest_letter = max(largest_letter, self._send_letter(message))
            self._sender.confirm()
        except BrokerError as error:
            if isinstance(error.__cause__, errors.MessageSizeTooLargeError) and largest_letter:
                self._letter_bytes = (
                    largest_letter // 4
                )  # the topic's limit is lower, and may be hidden from us
            raise

    def commit(self, member: Member, commits: Mapping[int, Commit]) -> None:
        """End the transaction: its messages and these offsets take effect together, or not at all."""
        with doing("commit a transaction"):
            commit_transaction(self._sender.connect(), member.offsets(commits), member.identity())

    def close(self) -> None:
        self._sender.close()

    def _send_letter(self, letter: DeadLetter) -> int:
        key = letter.key and letter.key[: self._letter_bytes // 2]
        value = letter.value and letter.value[: self._letter_bytes - len(key or b"")]
        facts = {
            "topic": self._settings.topic,
            "partition": letter.partition,
            "offset": letter.reject.offset,
            "reason": letter.reject.reason,
            "detail": letter.reject.detail,
        }
        if (key, value) != (letter.key, letter.value):
            facts["truncated_from"] = len(letter.value or b"")
        headers = [(name, str(fact).encode(errors="backslashreplace")) for name, fact in facts.items()]
        key = b"" if key is None and value is None else key  # the client insists on one of them
        self._sender.send(str(self._settings.dead_letter_topic), key, value, headers=headers)
        return len(key or b"") + len(value or b"")
