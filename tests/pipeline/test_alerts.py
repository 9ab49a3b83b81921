import json

import pytest

from stream_maha.model.options import IncidentRules
from tests.pipeline.streams import DAY, feed, normal, partition, spike, state

FIRING_KEYS = {"id", "incident_id", "status", "entity", "time", "topic", "partition", "offset"}
FIRING_KEYS |= {"distance_squared", "cutoff", "p_value", "top", "kind", "change"}


def as_json(alert):
    return json.loads(alert.to_json(), parse_constant=pytest.fail)


def with_open_incident(hosts=("web", "db", "cache"), **changes):
    target = partition(**changes)
    [alert] = feed(target, [*normal(200, hosts), spike(200, hosts[0])]).alerts
    return target, alert


def test_an_incident_fires_and_resolves():
    target, alert = with_open_incident(["web"])
    [incident] = target.open_incidents
    assert (incident.alert, incident.peak_distance_squared) == (alert, alert.distance_squared)
    firing, [resolved] = as_json(alert), map(as_json, feed(target, normal(100, start=201)).alerts)
    assert set(firing) == FIRING_KEYS
    assert firing | {"status": "firing", "entity": "web", "topic": "events", "partition": 3} == firing
    assert (firing["offset"], firing["time"]) == (200, "2023-11-14T22:16:40Z")
    assert firing["distance_squared"] > firing["cutoff"]
    assert firing["p_value"] < 0.001
    assert (firing["kind"], firing["change"]) == (resolved["kind"], resolved["change"]) == ("anomaly", "jump")
    blamed = {
        "feature": "a",
        "value": 500,
        "expected": pytest.approx(0, abs=0.3),
        "share": pytest.approx(1, 0.01),
    }
    assert firing["top"][0] == blamed
    assert set(resolved) == FIRING_KEYS | {"reason", "duration_seconds", "count", "peak_distance_squared"}
    assert (resolved["status"], resolved["reason"], resolved["count"]) == ("resolved", "recovered", 1)
    assert resolved["duration_seconds"] == resolved["offset"] - 200
    assert resolved["peak_distance_squared"] == firing["distance_squared"]
    assert resolved["distance_squared"] < resolved["cutoff"]
    assert (resolved["incident_id"], resolved["top"]) == (firing["incident_id"], firing["top"])
    assert resolved["id"] != firing["id"]
    assert not target.open_incidents


def test_a_different_fault_fires_again_in_the_same_incident():
    target, first = with_open_incident()
    [again] = feed(target, [spike(201, b=5000)]).alerts
    assert (again.status, again.incident_id, again.top[0].feature) == ("firing", first.incident_id, "b")
    assert again.id != first.id
    assert [incident.alert for incident in target.open_incidents] == [again]


def test_an_open_incident_shows_its_current_count():
    target, _ = with_open_incident()
    feed(target, [spike(201), spike(202)])
    assert [incident.count for incident in target.open_incidents] == [3]


@pytest.mark.parametrize("independent", [False, True])
@pytest.mark.parametrize(("accept_after", "hours"), [("24h", [24]), ("3h", [3]), ("never", [])])
def test_a_lasting_change_is_open_until_it_is_accepted(independent, accept_after, hours):
    target = partition(rules=IncidentRules(accept_after=accept_after), independent=independent)
    feed(target, normal(2 * DAY, step=60))
    shifted = [{**event, "a": event["a"] + 500} for event in normal(2 * DAY, start=2 * DAY, step=60)]
    firing, *ends = feed(target, shifted).alerts
    assert [(end.reason, end.incident_id) for end in ends] == [("new_normal", firing.incident_id)] * len(
        hours
    )
    assert [end.duration_seconds / 3600 for end in ends] == pytest.approx(hours, abs=0.1)
    assert len(target.open_incidents) == 1 - len(hours)


def test_a_slow_leak_is_reported_as_a_drift():
    target = partition()
    feed(target, normal(3 * DAY, step=60))
    later = normal(6 * 3600, start=3 * DAY, step=60)
    first = feed(target, [event | {"b": event["b"] + i / 90} for i, event in enumerate(later)]).alerts[0]
    assert (first.kind, first.change, first.top[0].feature) == ("anomaly", "drift", "b")


def test_a_stuck_feature_fires_and_recovers_when_it_moves_again():
    target = partition()
    feed(target, normal(2 * DAY, step=60))
    outcome = feed(target, [event | {"b": 0.25} for event in normal(7200, start=2 * DAY, step=60)])
    [firing] = map(as_json, outcome.alerts)
    assert set(firing) == FIRING_KEYS - {"change"} and firing["kind"] == "stuck"
    assert [(cause["feature"], cause["value"], cause["share"]) for cause in firing["top"]] == [("b", 0.25, 1)]
    assert not outcome.verdicts.anomaly.any()
    target = type(target).restore(state(target), target.settings, "events", 3)
    [end] = feed(target, normal(3600, start=2 * DAY + 7200, step=60)).alerts
    assert (end.reason, end.kind, end.incident_id) == ("recovered", "stuck", firing["incident_id"])


def test_sensitivity_decides_whether_a_mild_spike_fires():
    fired = []
    for sensitivity in (0.5, 1, 3):
        target = partition(rules=IncidentRules(sensitivity=sensitivity))
        feed(target, normal(2 * DAY, step=60))
        sizes = range(2, 40)
        copies = (type(target).restore(state(target), target.settings, "events", 3) for _ in sizes)
        fired.append(
            sum(bool(feed(c, [spike(2 * DAY, a=a / 2)]).alerts) for c, a in zip(copies, sizes, strict=True))
        )
    assert 0 < fired[0] < fired[1] < fired[2]


def test_every_anomaly_is_its_own_alert():
    target, first = with_open_incident(rules=IncidentRules(every_anomaly=True))
    alerts = [first, *feed(target, [spike(201), spike(202), *normal(2000, ["db"], start=203)]).alerts]
    assert [alert.status for alert in alerts] == ["firing"] * 3
    assert len({alert.incident_id for alert in alerts}) == 3
    assert not target.open_incidents


def test_turning_on_every_anomaly_still_resolves_what_was_open():
    target, firing = with_open_incident()
    settings = partition(rules=IncidentRules(every_anomaly=True)).settings
    target = type(target).restore(b"".join(target.snapshot()), settings, "events", 3)
    alerts = feed(target, [spike(201), *normal(2000, start=202)]).alerts
    assert [alert.incident_id for alert in alerts if alert.reason] == [firing.incident_id]
    assert not target.open_incidents


@pytest.mark.parametrize("returns", [[], [spike(1000, a=0)]], ids=["gone", "returns"])
def test_silence_closes_an_incident_by_event_time(returns):
    target, firing = with_open_incident()
    [alert] = feed(target, normal(799, ["db"], start=201) + returns).alerts
    assert (alert.reason, alert.entity, alert.incident_id) == ("silent", "web", firing.incident_id)
    assert (alert.offset - firing.offset, alert.duration_seconds) == (601, 601)
    assert (alert.time - firing.time).total_seconds() == 601


def test_an_hourly_entity_is_not_silent_between_its_events():
    target = partition()
    feed(target, normal(200 * 3600, ["web", "db"], step=3600))
    hours = [event for hour in range(200, 205) for event in (spike(hour * 3600), spike(hour * 3600, "db", 0))]
    assert [alert.status for alert in feed(target, hours).alerts] == ["firing"]


def test_a_partitions_one_model_keeps_its_incident_over_a_gap():
    target = partition(entity=None)
    feed(target, normal(200))
    alerts = feed(target, [spike(86400 + second) for second in range(9)]).alerts
    assert [alert.status for alert in alerts] == ["firing"]


def test_a_wrong_clock_closes_no_incident_and_delays_none():
    target, _ = with_open_incident()
    events = [
        event | {"ts": event["ts"] + 10**8} if event["host"] == "cache" else event
        for event in normal(700, ["db", "cache"], start=201)
    ]
    [alert] = feed(target, events).alerts
    assert (alert.reason, alert.duration_seconds) == ("silent", 601)


def test_an_evicted_entity_resolves_under_its_own_name():
    target, firing = with_open_incident(["web"], max_entities=1)
    outcome = feed(target, [spike(201, "db")])
    [alert] = outcome.alerts
    assert (alert.entity, alert.reason, alert.incident_id) == ("web", "silent", firing.incident_id)
    assert (alert.offset, outcome.evictions) == (201, 1)


def test_abandoning_resolves_what_is_open():
    target, firing = with_open_incident()
    [alert] = target.abandon()
    assert (alert.reason, alert.incident_id, alert.count) == ("silent", firing.incident_id, 1)
    assert not target.open_incidents


@pytest.mark.parametrize("name", ["<script>", "=1+1", 'a"b\n', "żółć\0"])
def test_names_stay_text(name):
    _, alert = with_open_incident([name])
    assert as_json(alert)["entity"] == alert.key.decode() == name
    assert b"\n" not in alert.to_json()


def test_without_an_entity_or_a_time():
    _, alert = with_open_incident(["web"], entity=None, time=None)
    assert (as_json(alert)["entity"], as_json(alert)["time"], alert.key) == (None, None, b"events-3")


def test_an_unseen_level_is_reported_by_name():
    target = partition(categorical=["region"])
    feed(target, [event | {"region": "eu"} for event in normal(3000)])
    alerts = feed(target, [spike(3000 + i, a=0) | {"region": "mars"} for i in range(5)]).alerts
    assert as_json(alerts[0])["top"][0]["value"] == "mars"
