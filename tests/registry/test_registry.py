import random
import ssl
import subprocess
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pytest
from pydantic import ValidationError

from stream_maha.connectors.registry.decoder import RegistryDecoder
from stream_maha.connectors.registry.settings import RegistrySettings
from stream_maha.errors import UserError
from stream_maha.pipeline.batches import Records, Spans
from stream_maha.pipeline.decoding.rejects import DecoderUnavailable
from stream_maha.pipeline.partition import Partition
from stream_maha.schema.levels import level_code
from tests.pipeline.streams import START, feed, settings, state
from tests.registry.mock import MockRegistry
from tests.registry.producers import avro, json_schema, protobuf, records

WHEN = datetime.fromtimestamp(START + 0.25, UTC)
EVENTS = [
    {
        "host": "é",
        "ts": WHEN,
        "cpu": 1.5,
        "errors": 3,
        "http": {"latency": 0.1},
        "mode": "BUSY",
        "tags": {"x": 7},
    },
    {"host": "db", "ts": WHEN, "cpu": 0, "errors": None, "http": {"latency": 0}, "mode": "IDLE", "tags": {}},
]
VALUES = [[1.5, 3, 0.1, 7, level_code("BUSY")], [0, np.nan, 0, np.nan, level_code("IDLE")]]


@pytest.fixture
def registry():
    with MockRegistry() as server:
        yield server


def partition(url, **options):
    config = settings(["cpu", "errors", "http.latency", "tags.x"], categorical=["mode"])
    return Partition(config, "events", 0, RegistryDecoder(RegistrySettings(url=url, **options)))


@pytest.mark.parametrize("in_header", [False, True], ids=["prefix", "header"])
@pytest.mark.parametrize("producer", [avro, protobuf, json_schema])
def test_each_format_and_framing(registry, producer, in_header):
    batch, target = records(producer(registry.url, in_header), EVENTS), partition(registry.url)
    assert batch.values[0].startswith(b"\0\0\0\0") != in_header
    events = target.process(batch).events
    assert not events.rejects
    np.testing.assert_array_equal(events.values, VALUES)
    assert (events.entities.texts(), events.times.tolist()) == (["é", "db"], [START + 0.25] * 2)
    registry.failure = 500, b""
    np.testing.assert_array_equal(target.process(batch).events.values, VALUES)


def test_schemas_and_plain_json_mix_in_one_batch(registry):
    money = {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2}
    messages = [
        records(avro(registry.url), EVENTS).values[0],
        records(
            avro(registry.url, fields={"cpu": money, "host": "long"}), [{"cpu": Decimal("12.25"), "host": 1}]
        ).values[0],
        records(
            protobuf(registry.url, name="fleet.First"), [{"host": "a", "cpu": 2**40, "history": [1]}]
        ).values[0],
        b'{"host": "a", "cpu": 4}',
    ]
    assert feed(partition(registry.url), messages).events.values[:, 0].tolist() == [1.5, 12.25, 2**40, 4]


def test_bad_messages_are_rejected_alone(registry):
    good, proto = (records(producer(registry.url), EVENTS).values[0] for producer in (avro, protobuf))
    bad = {
        None: "empty",
        b"\0\0": "schema_mismatch",
        good[:-3]: "schema_mismatch",
        good + b"?": "schema_mismatch",
        proto[:-3]: "schema_mismatch",
        proto[:5] + b"\x02\x7e" + proto[8:]: "schema_mismatch",
        b"\0\0\0\0\x63" + good[5:]: "unknown_schema",
        b"\0\xff\xff\xff\xff" + good[5:]: "unknown_schema",
        b"\1" + bytes(16) + good[5:]: "unknown_schema",
        b"text": "invalid_json",
    }
    outcome = feed(partition(registry.url), [good, *bad, proto])
    assert [reject.reason for reject in outcome.rejects] == list(bad.values())
    np.testing.assert_array_equal(outcome.events.values, [VALUES[0]] * 2)


def test_an_unknown_schema_is_asked_for_once_a_batch(registry):
    target = partition(registry.url)
    for reads in (1, 2):
        assert len(feed(target, [b"\0\0\0\0\x63?"] * 100).rejects) == 100
        assert registry.reads == reads


@pytest.mark.parametrize("producer", [avro, protobuf])
def test_corrupt_payloads_and_headers_never_raise(registry, producer):
    batch, seeded = records(producer(registry.url, in_header=True), EVENTS), random.Random(0)

    def damaged(data, last):
        at = seeded.randrange(last)
        return data[:at] + seeded.randbytes(seeded.randrange(6)) + data[at + 1 :]

    value, header = batch.values[0], batch.headers[0]
    fuzzed = Records.from_values([damaged(value, len(value)) for _ in range(2000)] + [value])
    fuzzed.headers = Spans.from_bytes([header] * 1900 + [damaged(header, 10) for _ in range(100)] + [header])
    outcome = partition(registry.url).process(fuzzed)
    assert len(outcome.rejects) + len(outcome.events.offsets) == 2001
    np.testing.assert_array_equal(outcome.events.values[-1], VALUES[0])


@pytest.mark.parametrize(
    "failure",
    [
        (500, b"{}"),
        (503, b"<html>"),
        (404, b"<html>"),
        (404, {"error_code": 404}),
        (403, b""),
        (200, b"<html>"),
        (200, {}),
    ],
)
def test_an_outage_loses_nothing(registry, failure):
    batch, target = records(avro(registry.url), EVENTS), partition(registry.url)
    before, registry.failure = state(target), failure
    with pytest.raises(DecoderUnavailable, match=registry.url):
        target.process(batch)
    assert state(target) == before
    registry.failure = None
    np.testing.assert_array_equal(target.process(batch).events.values, VALUES)


def test_a_registry_that_is_down_is_named():
    with MockRegistry() as registry:
        decoder = RegistryDecoder(RegistrySettings(url=registry.url))
        decoder.check()
    with pytest.raises(UserError, match=r"refused.*registry\.url"):
        decoder.check()


def test_credentials_are_sent_and_never_shown(registry, tmp_path, caplog):
    caplog.set_level("DEBUG")
    registry.credentials = b"reader:s3cret:word"
    (tmp_path / "password").write_text("s3cret:word\n")
    for secret in ({"password": "s3cret:word"}, {"password_file": tmp_path / "password"}):
        RegistryDecoder(RegistrySettings(url=registry.url, username="reader", **secret)).check()
    wrong = RegistrySettings(
        url=registry.url, username="reader", password="s3cret", client={"cache.capacity": 5}
    )
    with pytest.raises(UserError, match="401") as refused:
        RegistryDecoder(wrong).check()
    with pytest.raises(ValidationError, match="username and password") as invalid:
        RegistrySettings(url="https://reader:s3cret@127.0.0.1")
    shown = f"{refused.value} {invalid.value} {wrong!r} {caplog.text}"
    assert "s3cret" not in shown
    assert "Basic" not in shown


def test_certificates_are_verified(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=registry"
    names = "-addext", "subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*request.split(), *names, "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with MockRegistry(tls) as registry:
        RegistryDecoder(RegistrySettings(url=registry.url, ca_file=certificate)).check()
        with pytest.raises(UserError, match="certificate verify failed"):
            RegistryDecoder(RegistrySettings(url=registry.url)).check()
        with pytest.raises(UserError, match="registry section"):
            RegistryDecoder(RegistrySettings(url=registry.url, ca_file=tmp_path / "absent"))
