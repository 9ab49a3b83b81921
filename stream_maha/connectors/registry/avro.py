"""Avro payloads as JSON."""

import json
from collections.abc import Callable
from io import BytesIO
from typing import Any

import fastavro
import msgspec


def avro_to_json(schema: str, references: dict[str, str]) -> Callable[[bytes], bytes]:
    """`references` has the schemas that this one uses, each after those that it uses itself."""
    named: dict[str, Any] = {}
    for reference in references.values():
        fastavro.parse_schema(json.loads(reference), named)
    parsed = fastavro.parse_schema(json.loads(schema), named)
    read, encode = fastavro.schemaless_reader, msgspec.json.Encoder().encode

    def convert(payload: bytes) -> bytes:
        stream = BytesIO(payload)
        record = read(stream, parsed)
        if stream.read(1):
            raise ValueError("bytes are left over after the record")
        return encode(record)

    return convert
