"""Streams of events for the pipeline's tests."""

import json

import numpy as np

from stream_maha.model.options import IncidentRules, Options
from stream_maha.pipeline.batches import Records
from stream_maha.pipeline.partition import Partition
from stream_maha.pipeline.settings import Settings

START, DAY = 1_700_000_000, 86400


def settings(
    features=("a", "b"), entity="host", time="ts", rules=None, max_entities=1000, sparse=(), **options
):
    return Settings(
        Options(features, **options), rules or IncidentRules(), entity, time, max_entities, sparse
    )


def partition(**changes):
    return Partition(settings(**changes), "events", 3)


def feed(target, events):
    """Process dicts or raw messages at the partition's next offsets."""
    messages = [json.dumps(event).encode() if isinstance(event, dict) else event for event in events]
    return target.process(Records.from_values(messages, target.next_offset))


def normal(seconds, hosts=("web",), start=0, step=1, seed=0):
    """An event from each host at each step. The noise is bounded, so that none is an anomaly."""
    noise = np.random.default_rng([seed, start])
    return [
        {"host": host, "ts": START + start + second, "a": noise.uniform(-1, 1), "b": noise.uniform(-1, 1)}
        for second in range(0, seconds, step)
        for host in hosts
    ]


def spike(second, host="web", a=500.0, b=0.0):
    return {"host": host, "ts": START + second, "a": a, "b": b}


def state(target):
    return b"".join(target.snapshot())
