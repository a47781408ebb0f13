"""A real Prometheus on loopback."""

import contextlib
import json
import subprocess
import time
import urllib.parse
import urllib.request

import yaml

from pivot.sandbox.api import wait_for
from tests.deploy.manifests import rules
from tests.telemetry.scrapes import free_port, program


class Prometheus:
    def __init__(self, port):
        self._url = f"http://127.0.0.1:{port}"
        self._started = time.time()

    def get(self, path, **query):
        url = f"{self._url}/api/v1/{path}?{urllib.parse.urlencode(query)}"
        with urllib.request.urlopen(url, timeout=60) as reply:
            return json.load(reply)["data"]

    def now(self, expression):
        return self.get("query", query=expression)["result"]

    def ever(self, expression):
        """Every number that the expression has given since the start."""
        span = {"start": self._started, "end": time.time(), "step": 0.25}
        series = self.get("query_range", query=expression, **span)["result"]
        return [float(value) for each in series for _, value in each["values"] if value != "NaN"]

    def wait(self, expression):
        wait_for(lambda: self.now(expression), expression)

    def is_ready(self):
        with contextlib.suppress(OSError):
            return self.now("vector(1)")
        return False


@contextlib.contextmanager
def scraping(folder, ports):
    often = {"scrape_interval": "1s", "scrape_timeout": "1s", "evaluation_interval": "1s"}
    targets = [{"targets": [f"127.0.0.1:{port}" for port in ports]}]
    (folder / "rules.yaml").write_text(yaml.safe_dump(rules()))
    (folder / "prometheus.yaml").write_text(
        yaml.safe_dump(
            {
                "global": often,
                "rule_files": ["rules.yaml"],
                "scrape_configs": [{"job_name": "pivot", "static_configs": targets}],
            }
        )
    )
    port = free_port()
    command = [
        program("prometheus"),
        f"--config.file={folder}/prometheus.yaml",
        f"--storage.tsdb.path={folder}/tsdb",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    with (
        (folder / "prometheus.log").open("w") as log,
        subprocess.Popen(command, stderr=log) as process,
    ):
        try:
            server = Prometheus(port)
            wait_for(lambda: process.poll() is not None or server.is_ready(), "Prometheus")
            assert process.poll() is None, (folder / "prometheus.log").read_text()
            yield server
        finally:
            process.kill()
