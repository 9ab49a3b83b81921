"""The two forms in which a source hands over one partition's events."""

from dataclasses import dataclass, field
from typing import NamedTuple

from stream_maha.model.arrays import Bytes, Floats, Ints
from stream_maha.model.levels import LevelNames


@dataclass
class Spans:
    """Many byte strings in one buffer: item i is `data[starts[i]:ends[i]]`, or null if `starts[i]` is -1."""

    data: Bytes
    starts: Ints
    ends: Ints


@dataclass
class Records:
    """Messages that are still to be decoded, in offset order."""

    values: Spans
    offsets: Ints
    times: Floats  # the records' own timestamps in epoch seconds, NaN where there is none
    next_offset: int  # where reading goes on; past any gap or transaction marker after the last record
    keys: Spans | None = None
    headers: Spans | None = None  # each record's headers as Kafka frames them, from their count on


class Reject(NamedTuple):
    """A message or row that could not be read."""

    offset: int
    reason: str  # one of a fixed set, so that it can be a metric label
    detail: str  # names the field and the value


@dataclass
class Events:
    """Decoded events in columns, in offset order."""

    values: Floats  # (rows, len(Options.inputs)), C order, NaN where missing
    offsets: Ints
    times: Floats  # epoch seconds, NaN where unknown
    next_offset: int
    entities: Spans | None = None  # UTF-8 names; None: one model for the partition
    level_names: LevelNames = field(default_factory=dict)
    rejects: list[Reject] = field(default_factory=list)  # these have no row
