"""Prometheus, Alertmanager and a webhook on loopback, from the shipped configs with shorter waits."""

import json
import subprocess
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from urllib.parse import urlencode

import yaml

from tests.broker import free_port, wait_for
from tests.deploy.tools import DEPLOY, load, program
from tests.service.scrapes import get


@contextmanager
def server(command, log, ready_url, **options):
    def ready():
        assert process.poll() is None, log.read_text()
        with suppress(OSError):
            return get(ready_url)[0] == 200

    with (
        log.open("a") as output,
        subprocess.Popen(command, stdout=output, stderr=output, **options) as process,
    ):
        try:
            wait_for(ready, ready_url)
            yield process
        finally:
            process.terminate()


@contextmanager
def webhook():
    """Its URL, and the list of alerts that it has been sent."""
    alerts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            alerts.extend(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["alerts"])
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        Thread(target=http.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{http.server_port}/", alerts
        finally:
            http.shutdown()


@contextmanager
def alertmanager(folder, pager_url):
    address, config = f"127.0.0.1:{free_port()}", load("alertmanager/alertmanager.yaml")
    config["route"] |= {"group_wait": "0s", "group_interval": "1s"}
    (pager,) = (receiver for receiver in config["receivers"] if receiver["name"] == "pager")
    pager["webhook_configs"] = [{"url": pager_url}]
    (folder / "alertmanager.yaml").write_text(yaml.dump(config))
    flags = ["--config.file=alertmanager.yaml", "--storage.path=alerts", f"--web.listen-address={address}"]
    command = [program("prometheus-alertmanager"), *flags, "--cluster.listen-address="]
    with server(command, folder / "alertmanager.log", f"http://{address}/-/ready", cwd=folder):
        yield address


@contextmanager
def prometheus(folder, workers, alertmanager_address):
    """Gives a function that runs a query."""
    address = f"127.0.0.1:{free_port()}"
    config = {
        "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
        "rule_files": ["rules.yaml"],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager_address]}]}]},
        "scrape_configs": [{"job_name": "any-name", "static_configs": [{"targets": workers}]}],
    }
    (folder / "rules.yaml").write_text(
        (DEPLOY / "prometheus/rules.yaml").read_text().replace("[90s]", "[3s]")
    )
    (folder / "prometheus.yaml").write_text(yaml.dump(config))
    flags = ["--config.file=prometheus.yaml", "--storage.tsdb.path=series", f"--web.listen-address={address}"]

    def query(expr):
        status, body = get(f"http://{address}/api/v1/query?{urlencode({'query': expr})}")
        assert status == 200, body
        return [float(series["value"][1]) for series in json.loads(body)["data"]["result"]]

    with server(
        [program("prometheus"), *flags], folder / "prometheus.log", f"http://{address}/-/ready", cwd=folder
    ):
        yield query
