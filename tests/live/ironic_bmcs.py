"""Redfish BMCs from sushy-tools, and a record of which Ironic writes to them."""

import http.client
import shutil
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import urlsplit
from uuid import NAMESPACE_URL, uuid5

import orjson

from pivot.sandbox import commands, processes
from pivot.sandbox.api import wait_for


class Write(NamedTuple):
    ironic: str
    host: str
    request: str


def request(url, method="GET", body=None, headers=None):
    parts = urlsplit(url)
    assert parts.hostname == "127.0.0.1", url
    connection = http.client.HTTPConnection(parts.netloc, timeout=60)
    try:
        path = f"{parts.path}?{parts.query}".rstrip("?")
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.getheaders(), response.read()
    finally:
        connection.close()


def answers(url):
    try:
        return request(url)[0] == 200
    except OSError:
        return False


class Bmcs:
    def __init__(self, directory, hosts):
        """Points each host at a server of its own, in the power state that it reports."""
        self.writes, self._proxies = [], []
        # By Ironic and host.
        self.reads = Counter()
        self._url = commands.free_url().replace("https:", "http:")
        self._ids = {host["metadata"]["name"]: _id_of(host) for host in hosts}
        for host in hosts:
            host["spec"]["bmc"]["address"] = f"redfish-virtualmedia+{self._of(_id_of(host))}"
        systems = [
            {
                "uuid": _id_of(host),
                "name": host["metadata"]["name"],
                "power_state": "On" if host["status"]["poweredOn"] else "Off",
                "nics": [{"mac": host["spec"]["bootMACAddress"], "ip": "127.0.0.1"}],
            }
            for host in hosts
        ]
        config = directory / "sushy.conf"
        config.write_text(
            f"SUSHY_EMULATOR_FAKE_SYSTEMS = {systems!r}\n"
            f"SUSHY_EMULATOR_STATE_DIR = {str(directory / 'sushy')!r}\n"
        )
        port = str(urlsplit(self._url).port)
        flags = ["--fake", "--config", str(config), "-i", "127.0.0.1", "-p", port]
        processes.spawn(directory, "sushy", ["env", "-i", shutil.which("sushy-emulator"), *flags])
        wait_for(lambda: answers(f"{self._url}/redfish/v1/"), "the BMCs", 180)

    def is_on(self, host):
        return orjson.loads(request(self._of(self._ids[host]))[2])["PowerState"] == "On"

    def proxy_for(self, ironic):
        """The URL of a proxy that records all but reads and logins as that Ironic's."""
        bmcs = self

        class Handler(BaseHTTPRequestHandler):
            def forward(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                host = next((n for n, uid in bmcs._ids.items() if uid in self.path), "")
                if self.command == "GET":
                    bmcs.reads[ironic, host] += 1
                elif "/SessionService/" not in self.path:
                    what = f"{self.command} {self.path.rpartition('/')[2]} {body.decode()}"
                    bmcs.writes.append(Write(ironic, host, what))
                status, headers, reply = request(self.path, self.command, body, dict(self.headers))
                self.send_response_only(status)
                for name, value in headers:
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(reply)

            do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = forward

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self._proxies.append(server)
        return f"http://127.0.0.1:{server.server_port}"

    def close(self):
        for server in self._proxies:
            server.shutdown()
            server.server_close()

    def _of(self, system):
        return f"{self._url}/redfish/v1/Systems/{system}"


def _id_of(host):
    return str(uuid5(NAMESPACE_URL, host["metadata"]["name"]))
