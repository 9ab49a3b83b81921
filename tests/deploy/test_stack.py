"""From an event in Kafka to a page, with two workers that start as they do in the image."""

import json
import math
import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

from tests.broker import free_port, wait_for
from tests.deploy.stack import alertmanager, prometheus, server, webhook
from tests.deploy.tools import DEPLOY, run
from tests.service.scrapes import Scrape, get

HOSTS = ["web-1", "web-2", "web-3", "web-4"]
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()


class Traffic:
    def __init__(self, broker):
        self.broker, self.topic = broker, broker.topic(partitions=2)
        self.random, self.sent = np.random.default_rng(0), 0

    def send(self, rounds, slow=None):
        messages = []
        for _ in range(rounds):
            for number, host in enumerate(HOSTS):
                cpu, latency = self.random.normal((50, 300 if host == slow else 100), 5)
                value = json.dumps({"host": host, "cpu": cpu, "latency_ms": latency})
                messages.append({"key": host, "value": value, "partition": number % 2})
        self.broker.produce(self.topic, messages, {"compression.type": "zstd" if slow else "none"})
        self.sent += len(messages)


@pytest.fixture(scope="module")
def stack(broker, tmp_path_factory):
    folder, traffic = tmp_path_factory.mktemp("stack"), Traffic(broker)
    image = {
        **os.environ,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "NUMBA_CPU_NAME": re.search(r"NUMBA_CPU_NAME=(\S+)", DOCKERFILE)[1],
        "BUILT_KERNELS": str(folder / "built"),
    }
    build = [sys.executable, DEPLOY / "docker/compile_kernels.py"]
    subprocess.run(build, env={**image, "NUMBA_CACHE_DIR": image["BUILT_KERNELS"]}, check=True)

    # History, with a fault that is over and one that is not.
    for rounds, slow in ((500, None), (30, "web-1"), (50, None), (30, "web-2")):
        traffic.send(rounds, slow)
    kafka = {"topic": traffic.topic, "group_id": traffic.topic, "alerts_topic": f"{traffic.topic}-alerts"}
    config = {
        "kafka": {"bootstrap_servers": broker.address, **kafka},
        "events": {"features": ["cpu", "latency_ms"], "entity": "host"},
        "state": {"interval": 1},
        "metrics": {"linger": 3},
    }
    (folder / "config.yaml").write_text(yaml.dump(config))
    workers = [f"127.0.0.1:{free_port()}" for _ in range(2)]
    with ExitStack() as running:
        url, pages = running.enter_context(webhook())
        query = running.enter_context(
            prometheus(folder, workers, running.enter_context(alertmanager(folder, url)))
        )
        for number, address in enumerate(workers):
            own = {
                "STREAM_MAHA_METRICS__PORT": address.split(":")[1],
                "NUMBA_CACHE_DIR": f"{folder}/cache-{number}",
            }
            command = ["sh", DEPLOY / "docker/entrypoint.sh", "run", "--config", folder / "config.yaml"]
            log = folder / f"worker-{number}.log"
            running.enter_context(server(command, log, f"http://{address}/readyz", env=image | own))
        wait_for(lambda: query("sum by (instance) (stream_maha_entities)") == [2, 2], "the workers to share")
        wait_for(lambda: query("sum(stream_maha_events_total)") == [traffic.sent], "the history to be read")
        yield SimpleNamespace(
            folder=folder, traffic=traffic, workers=workers, pages=pages, query=query, **kafka
        )


def dashboard_queries(group):
    """The title and the query, with its variables filled in."""

    def filled(expr):
        return re.sub(r"\$__\w+", "1m", expr.replace("$group", group))

    for path in sorted((DEPLOY / "grafana/dashboards").iterdir()):
        board = json.loads(path.read_text())
        assert [variable["name"] for variable in board["templating"]["list"]] == ["datasource", "group"]
        yield from ((mark["name"], filled(mark["expr"])) for mark in board["annotations"].get("list", []))
        for panel in board["panels"]:
            assert panel["description"] and panel["fieldConfig"]["defaults"]["unit"]
            yield from ((panel["title"], filled(target["expr"])) for target in panel["targets"])


def test_a_fault_pages_by_name_fills_the_dashboards_and_resolves(broker, stack):
    def paged(status):
        return [page for page in stack.pages if page["status"] == status]

    def history_alerts():
        return {message.key() for message in broker.read(stack.alerts_topic)}

    wait_for(lambda: history_alerts() == {b"web-1", b"web-2"}, "the alerts for the history")
    stack.traffic.send(30, slow="web-3")
    broker.produce(stack.topic, [b"{bad"])
    page = wait_for(lambda: paged("firing"), "the page")[0]
    assert (
        page["labels"].items()
        >= {"entity": "web-3", "feature": "latency_ms", "group": stack.group_id}.items()
    )
    assert page["annotations"]["summary"] == "web-3: latency_ms"

    queries = list(dashboard_queries(stack.group_id))
    for _, expr in queries:
        wait_for(lambda expr=expr: any(map(math.isfinite, stack.query(expr))), f"data for {expr}", timeout=20)
    last = dict(queries)
    for title, value in {"Workers ready": 2, "Open incidents": 1, "Incidents by entity": 30}.items():
        wait_for(lambda t=title, v=value: stack.query(last[t]) == [v], f"{title} to be {value}", timeout=20)
    assert [len(stack.query(last[title])) for title in ("Throughput", "CPU", "Lag by partition")] == [2, 2, 2]
    for address in stack.workers:
        run("promtool", "check", "metrics", input=get(f"http://{address}/metrics")[1])

    assert not paged("resolved")
    stack.traffic.send(50)
    wait_for(lambda: paged("resolved"), "the resolution")
    assert {page["labels"].get("entity") for page in stack.pages} == {"web-3"}
    scrapes = [Scrape(get(f"http://{address}/metrics")[1]) for address in stack.workers]
    assert sum(scrape.total("events_total") for scrape in scrapes) == stack.traffic.sent
    assert sorted(s.labels["partition"] for scrape in scrapes for s in scrape.find("entities")) == ["0", "1"]


def test_the_workers_compiled_nothing(stack):
    built, *used = (
        {path.relative_to(cache): path.read_bytes() for path in cache.rglob("*.nb?")}
        for cache in (stack.folder / name for name in ("built", "cache-0", "cache-1"))
    )
    assert built
    assert not [name for cache in used for name, code in cache.items() if built.get(name) != code]


def test_the_image_health_check_tells_a_worker_from_none(stack):
    _, *check = json.loads(re.search(r"HEALTHCHECK .* CMD (.*)", DOCKERFILE)[1])
    statuses = [
        subprocess.run([sys.executable, *check], env={"STREAM_MAHA_METRICS__PORT": port}, capture_output=True)
        for port in (stack.workers[0].split(":")[1], str(free_port()))
    ]
    assert [done.returncode for done in statuses] == [0, 1]
