"""`stream-maha init`: a first config, from a sample of the events."""

from __future__ import annotations

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stream_maha.cli import reading
from stream_maha.errors import UserError

if TYPE_CHECKING:
    from stream_maha.connectors.files.roles import Roles
    from stream_maha.connectors.files.sample import Sample
    from stream_maha.connectors.kafka.settings import KafkaSettings

_TEMPLATE = """\
# Written by `stream-maha init` from a sample of {sampled}. docs/config.md explains every key.

{kafka}

events:
  # The numbers to watch together. Dots reach into nested objects.
  features:
{features}
  # One model for each value of this field. Without it, one model for each partition.
  {entity}
  # When each event happened. Without it, the daemon takes the record's timestamp.
  {time}
  # Text fields of few values, which the numbers may depend on.
  # categorical: []
{left_out}
detector:
  # The share of normal events that may pass the cutoff. `stream-maha calibrate` helps to choose it.
  alpha: {alpha}
  # After this many of an entity's events, what was learned before counts half.
  half_life: {half_life}
  # Cycles to expect, so that "high for 3 a.m." is found.
  # season: [1d, 7d]
  # timezone: UTC
"""
_KAFKA = """\
kafka:
  bootstrap_servers: {servers}
  topic: {topic}
  group_id: stream-maha
  alerts_topic: stream-maha-alerts
  start: earliest  # where a new group begins: earliest or latest"""


def init(
    file: Annotated[
        str | None, typer.Argument(metavar="[FILE]", help="The file to sample. Default: sample --topic.")
    ] = None,
    topic: Annotated[str | None, typer.Option(help="The Kafka topic of the events.")] = None,
    bootstrap_servers: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="The topic's cluster. Default: 127.0.0.1:9092.")
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Where to write; - is standard output.")
    ] = Path("stream-maha.yaml"),
    force: Annotated[bool, typer.Option("--force", help="Replace the output if it exists.")] = False,
    features: reading.Features = None,
    entity: reading.Entity = None,
    time: reading.Time = None,
    label: reading.Label = None,
    time_format: reading.TimeFormat = None,
    decimal: reading.Decimal = None,
) -> None:
    """Write a commented config from a sample of a file or a topic."""
    from stream_maha.connectors.files.roles import choose_roles
    from stream_maha.connectors.files.source import FileSource
    from stream_maha.service.config import Config

    to_file = str(output) != "-"
    if to_file:
        reading.check_output(output, file)
        if output.exists() and not force:
            raise UserError(f"{output} exists. Choose another --output, or replace it with --force.")
    kafka = _kafka_settings(topic, bootstrap_servers) if topic else None
    wishes = reading.wishes(Config.model_construct(), features, entity, time, label, time_format, decimal)
    if file:
        with FileSource(file, *wishes) as source:
            roles, sampled = source.roles, Path(source.name).name
    elif kafka:
        roles, sampled = choose_roles(_sample_topic(kafka), *wishes), f"the topic {kafka.topic}"
    else:
        raise UserError("Name a file to sample, or a topic with --topic and --bootstrap-servers.")
    reading.say(reading.describe(roles))
    text = _config_text(roles, kafka, sampled).encode()
    if not to_file:
        sys.stdout.buffer.write(text)
        return
    output.write_bytes(text)
    spelling = {"--time-format": time_format, "--decimal": decimal}
    command = (
        ["replay", file, *(word for pair in spelling.items() if pair[1] for word in pair)]
        if file
        else ["run"]
    )
    reading.say(
        [
            ("wrote", str(output)),
            ("next", shlex.join(map(str, ["stream-maha", *command, "--config", output]))),
        ]
    )


def _kafka_settings(topic: str, servers: str | None) -> KafkaSettings:
    """The environment adds TLS and credentials, as it does for the daemon."""
    from pydantic import ValidationError

    from stream_maha.service.config import ENV_PREFIX, Config
    from stream_maha.service.config_errors import explain

    given = {"topic": topic} | ({"bootstrap_servers": servers} if servers else {})
    try:
        kafka = Config(kafka=given).kafka  # type: ignore[arg-type]
    except ValidationError as error:
        raise UserError(explain(Config, error, ENV_PREFIX)) from None
    assert kafka is not None
    return kafka.model_copy(update=given)


def _sample_topic(kafka: KafkaSettings) -> Sample:
    from stream_maha.connectors.files.json_lines import SAMPLE_EVENTS, sample_json
    from stream_maha.connectors.kafka.plain import sample_topic
    from stream_maha.pipeline.batches import Spans

    messages = sample_topic(kafka, SAMPLE_EVENTS)
    if not messages:
        raise UserError(f"The topic {kafka.topic!r} is empty. Send it some events first, or sample a file.")
    return sample_json(Spans.from_bytes(messages), whole=True)


def _config_text(roles: Roles, kafka: KafkaSettings | None, sampled: str) -> str:
    from stream_maha.service.logs import printable

    settings = roles.settings
    if kafka:
        connection = _KAFKA.format(servers=_quoted(kafka.bootstrap_servers), topic=_quoted(kafka.topic))
    else:
        example = _KAFKA.format(servers="127.0.0.1:9092", topic="events").replace("\n", "\n# ")
        connection = f"# `stream-maha run` needs this section; `replay` does not.\n# {example}"
    left_out = [
        printable(f"  # Left out: {name}: {reason}") + "\n" for name, reason in roles.left_out.items()
    ]
    return _TEMPLATE.format(
        sampled=printable(sampled),
        kafka=connection,
        features="\n".join(f"    - {_quoted(name)}" for name in settings.options.features),
        entity=f"entity: {_quoted(settings.entity)}" if settings.entity else "# entity: host",
        time=f"time: {_quoted(settings.time)}" if settings.time else "# time: timestamp",
        left_out="".join(left_out),
        alpha=settings.options.alpha,
        half_life=settings.options.half_life,
    )


def _quoted(name: str) -> str:
    import yaml

    return yaml.safe_dump(name, default_style='"', allow_unicode=True, width=sys.maxsize).strip()
