"""Real daemon processes, and the files that they read."""

import contextlib
import http.client
import subprocess

import orjson
from prometheus_client.parser import text_string_to_metric_families

from pivot.sandbox.api import wait_for
from pivot.sandbox.fleet import SECRET_MARKER, SECRET_MARKER_BASE64
from tests.support.commands import PIVOT


def write_config(path, namespace, clusters, jobs, **settings):
    """`clusters` maps names to anything with a kubeconfig. Each job gets the namespace."""
    document = {
        "listen": "127.0.0.1:0",
        "state_namespace": f"{namespace}-state",
        "job_lease_duration": "5s",
        "status_interval": "2s",
        "clusters": {name: {"kubeconfig": str(each.kubeconfig)} for name, each in clusters.items()},
        "jobs": {
            name: {"namespaces": [namespace], "retry_backoff": "1s", **_without_ironic(job)}
            for name, job in jobs.items()
        },
    }
    path.write_bytes(orjson.dumps(document | settings))
    return path


def _without_ironic(job):
    """A job leaves a key out by giving it as None."""
    detaches = job["action"] in ("move", "failover", "sync")
    job = {"no_detach_hosts": True, **job} if detaches else job
    return {key: value for key, value in job.items() if value is not None}


class Replica:
    def __init__(self, config, log, prefix=(), env=None):
        self._log = log
        with log.open("wb") as output:
            command = [*prefix, *PIVOT, "daemon", "--config", config]
            self.process = subprocess.Popen(command, stderr=output, env=env)

    def __enter__(self):
        try:
            self.until(lambda: self.logged("listening"), "the daemon to listen")
        except BaseException:
            self.process.kill()
            raise
        (line,) = self.logged("listening")
        self.name, self.address = line["replica"], line["url"].removeprefix("http://")
        return self

    def __exit__(self, kind, *_):
        self.process.kill()
        self.process.wait()
        text = self._log.read_text()
        if kind:
            print(text[-6000:])
        for marker in (SECRET_MARKER, SECRET_MARKER_BASE64, "Traceback", '"stack"'):
            assert marker not in text, text[-3000:]

    def stop(self):
        self.process.terminate()
        assert self.process.wait(120) == 0

    def until(self, condition, what, seconds=90):
        def check():
            assert self.process.poll() is None, self._log.read_text()[-3000:]
            return condition()

        wait_for(check, what, seconds)

    def logged(self, event, **fields):
        lines = map(orjson.loads, self._log.read_bytes().split(b"\n")[:-1])
        return [line for line in lines if (fields | {"event": event}).items() <= line.items()]

    def request(self, path, method="GET"):
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=60)) as connection:
            connection.request(method, path)
            response = connection.getresponse()
            return response.status, response.read()

    def job(self, name):
        return orjson.loads(self.request(f"/jobs/{name}")[1])

    def runs(self, job, **fields):
        runs = orjson.loads(self.request("/runs")[1])["runs"]
        return [run for run in runs if (fields | {"job": job}).items() <= run.items()]

    def metric(self, name, **labels):
        """The sum of the matching series, or None if there are none."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.request("/metrics")[1].decode())
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None
