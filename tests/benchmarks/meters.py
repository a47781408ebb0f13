"""Measures a program from outside: by the kernel, and by the API servers' watches and metrics."""

import contextlib
import http.client
import os
import re
import socket
import ssl
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

import orjson

_REQUESTS = re.compile(r"^apiserver_request_total\{[^}]*\} (\S+)$", re.MULTILINE)
_HOST_PAUSE = "baremetalhost.metal3.io/paused"
_DETACHED = "baremetalhost.metal3.io/detached"
_WATCHED = (("cluster.x-k8s.io/v1beta2", "Cluster"), ("metal3.io/v1alpha1", "BareMetalHost"))


def measure(planes, command, environment=None):
    """Runs the command to its end. CPU is in seconds, memory in MB."""
    rest(planes)
    requests, server = _requests(planes), server_cpu(planes)
    with tempfile.TemporaryFile() as output:
        started = time.monotonic()
        process = subprocess.Popen(
            [*map(str, command)], stdout=output, stderr=output, env=environment
        )
        peak = _PeakMemory(process.pid)
        _, status, usage = os.wait4(process.pid, 0)
        total = time.monotonic() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        text = output.read().decode(errors="replace")
    if process.returncode:
        raise SystemExit(f"{command[0]} exited with {process.returncode}:\n{text[-3000:]}")
    return {
        "total": total,
        "serverCpu": server_cpu(planes) - server,
        "clientCpu": usage.ru_utime + usage.ru_stime,
        "memory": peak.megabytes,
        "requests": _requests(planes) - requests,
        "output": text,
    }


def server_cpu(planes):
    ticks = 0
    for pid in {pid for plane in planes for pid in plane.pids.values()}:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        ticks += int(fields[11]) + int(fields[12])
    return ticks / os.sysconf("SC_CLK_TCK")


def rest(planes, patience=30):
    """Waits until the servers have digested what came before."""
    for _ in range(patience * 2):
        before = server_cpu(planes)
        time.sleep(0.5)
        if server_cpu(planes) - before < 0.1:
            return


def _requests(planes):
    texts = (plane.api.request("GET", "/metrics", accept="text/plain") for plane in planes)
    return sum(float(count) for text in texts for count in _REQUESTS.findall(text))


class _PeakMemory:
    """Read from the process itself: `ru_maxrss` would include this one's, which it forked from."""

    def __init__(self, pid):
        self.megabytes = 0.0
        threading.Thread(
            target=self._poll, args=(Path(f"/proc/{pid}/status"),), daemon=True
        ).start()

    def _poll(self, status):
        with contextlib.suppress(OSError, TypeError):
            while True:
                self.megabytes = (
                    int(re.search(r"VmHWM:\s+(\d+)", status.read_text())[1]) * 1024 / 1e6
                )
                time.sleep(0.05)


class Watches:
    """When each event of a namespace's Clusters and hosts arrives, from both API servers."""

    def __init__(self, planes, namespace):
        self.events = []
        self._connections = []
        for plane in planes:
            for kind in _WATCHED:
                self._open(plane, plane.api.path(*kind, namespace))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        time.sleep(0.3)
        for connection in self._connections:
            with contextlib.suppress(OSError):
                connection.sock.shutdown(socket.SHUT_RDWR)

    def freeze(self, kinds=("Cluster", "BareMetalHost"), cluster=None, source="source"):
        """From the first pause or detach on the source to the last unpause on the target."""

        def counts(body):
            named = body["metadata"].get("labels", {}).get("cluster.x-k8s.io/cluster-name")
            return body["kind"] in kinds and cluster in (None, named, body["metadata"]["name"])

        seen = [(at, side, body) for at, side, body in self.events if counts(body)]
        unpaused = {}
        for at, side, body in seen:
            if side != source and not _is_paused(body):
                unpaused.setdefault((body["kind"], body["metadata"]["name"]), at)
        first = min(at for at, side, body in seen if side == source and _is_stopped(body))
        return max(unpaused.values()) - first

    def _open(self, plane, path):
        context = ssl.create_default_context(cafile=plane.ca_cert)
        context.load_cert_chain(plane.client_cert, plane.client_key)
        since = plane.api.request("GET", path, query={"limit": "1"})["metadata"]["resourceVersion"]
        connection = http.client.HTTPSConnection(urlsplit(plane.url).netloc, context=context)
        connection.request("GET", f"{path}?watch=true&timeoutSeconds=7200&resourceVersion={since}")
        self._connections.append(connection)
        response = connection.getresponse()

        def read():
            with contextlib.suppress(OSError, http.client.HTTPException, ValueError):
                for line in response:
                    self.events.append(
                        (time.monotonic(), plane.name, _brief(orjson.loads(line)["object"]))
                    )

        threading.Thread(target=read, daemon=True).start()


def _brief(body):
    metadata = {
        name: body["metadata"][name]
        for name in ("name", "labels", "annotations")
        if name in body["metadata"]
    }
    return {
        "kind": body["kind"],
        "metadata": metadata,
        "spec": {"paused": body.get("spec", {}).get("paused")},
    }


def _is_paused(body):
    return bool(body["spec"]["paused"]) or _HOST_PAUSE in body["metadata"].get("annotations", {})


def _is_stopped(body):
    return _is_paused(body) or _DETACHED in body["metadata"].get("annotations", {})
