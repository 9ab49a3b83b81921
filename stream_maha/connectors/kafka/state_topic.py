"""Snapshots in a compacted topic.

Partition 0 holds a small manifest for each snapshot, which says where in another partition its chunks are,
so a restore reads little else. No key is ever reused: a worker that was replaced cannot spoil a snapshot.
"""

import io
import uuid
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from typing import Any

import msgspec

from stream_maha.connectors.kafka.cluster import Cluster
from stream_maha.connectors.kafka.scanner import scan
from stream_maha.connectors.kafka.sender import Sender
from stream_maha.connectors.kafka.settings import KafkaSettings

CHUNK_BYTES = 512 << 10
TOPIC_CONFIG = {"cleanup.policy": "compact", "segment.bytes": str(128 << 20), "segment.ms": "3600000"}


class _Manifest(msgspec.Struct):
    partition: int
    chunks: int
    offsets: tuple[int, int] | None = None  # of the first and last chunk; None until all are written


class _Joined(io.RawIOBase):
    """Chunks as one file, so that a snapshot is never in memory beside the models it becomes."""

    def __init__(self, chunks: Iterator[memoryview]) -> None:
        self._chunks, self._rest = chunks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or next(self._chunks, self._rest)
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count


class StateTopic:
    def __init__(self, settings: KafkaSettings, name: str) -> None:
        self.name = name
        self._settings = settings
        self._sender = Sender(settings)
        self._manifests: dict[bytes, dict[bytes, _Manifest]] = defaultdict(dict)  # by owner, oldest first
        self._scanned = 0

    def refresh(self) -> None:
        """Learn of the snapshots that other workers have written."""
        with Cluster(self._settings) as cluster:
            self._logs = cluster.logs(self.name)
        log = self._logs[0]
        start = self._scanned if log.start <= self._scanned <= log.end else log.start
        for records in scan(self._settings, self.name, 0, start, log.end):
            assert records.keys is not None
            for row, key in enumerate(records.keys.to_list()):
                if key and key.endswith(b"/manifest"):
                    manifests = self._manifests[key.rsplit(b"/", 2)[0]]
                    manifests.pop(key, None)
                    with suppress(msgspec.DecodeError):  # a tombstone
                        manifests[key] = msgspec.json.decode(records.values[row] or b"", type=_Manifest)
        self._scanned = log.end

    def load(self, number: int) -> Iterator[io.BufferedReader]:
        """The partition's snapshots as of the last `refresh`, newest first."""
        for key, manifest in reversed(self._manifests[self._owner(number)].items()):
            if manifest.offsets and manifest.partition in self._logs:
                with closing(self._chunks(key, manifest, *manifest.offsets)) as chunks:
                    yield io.BufferedReader(_Joined(chunks))

    def save(self, number: int, pieces: Sequence[memoryview]) -> None:
        """Write a snapshot, then delete all others but the one before it."""
        chunks = [
            piece[at : at + CHUNK_BYTES] for piece in pieces for at in range(0, len(piece), CHUNK_BYTES)
        ]
        manifests = self._manifests[self._owner(number)]
        key = b"%s/%s/manifest" % (self._owner(number), uuid.uuid4().hex.encode())
        spare = len(self._logs) - 1
        place, count = 1 + number % spare if spare else 0, len(chunks)
        self._write(key, manifests.setdefault(key, _Manifest(place, count)))  # so a crash leaves no orphans
        sent = [
            self._sender.send(self.name, chunk_key, chunk, partition=place)
            for chunk_key, chunk in zip(_chunk_keys(key, manifests[key]), chunks, strict=True)
        ]
        self._sender.confirm()
        whole = _Manifest(place, count, (sent[0].get().offset, sent[-1].get().offset))
        self._write(key, whole)
        manifests[key] = whole
        kept = [old for old, manifest in manifests.items() if manifest.offsets][-2:]
        for old in [old for old in manifests if old not in kept]:
            for chunk_key in _chunk_keys(old, manifests[old]):
                self._sender.send(self.name, chunk_key, None, partition=manifests[old].partition)
            self._sender.confirm()
            self._write(old, None)
            del manifests[old]

    def close(self) -> None:
        self._sender.close()

    def _chunks(self, key: bytes, manifest: _Manifest, first: int, last: int) -> Generator[memoryview]:
        log, wanted = self._logs[manifest.partition], set(_chunk_keys(key, manifest))
        bounds = max(first, log.start), min(last + 1, log.end)
        for records in scan(self._settings, self.name, manifest.partition, *bounds):
            assert records.keys is not None
            values = records.values
            for row, chunk_key in enumerate(records.keys.to_list()):
                if chunk_key in wanted:
                    yield values.data.data[values.starts[row] : values.ends[row]]

    def _write(self, key: bytes, manifest: _Manifest | None) -> None:
        self._sender.send(self.name, key, msgspec.json.encode(manifest) if manifest else None, partition=0)
        self._sender.confirm()

    def _owner(self, number: int) -> bytes:
        return f"{self._settings.group_id}/{self._settings.topic}/{number}".encode()


def _chunk_keys(key: bytes, manifest: _Manifest) -> list[bytes]:
    return [key.removesuffix(b"manifest") + b"%d" % index for index in range(manifest.chunks)]
