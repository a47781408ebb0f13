"""One Ironic and its baremetal-operator, for one plane."""

import os
import shutil
import signal
import subprocess
from urllib.parse import urlsplit

import orjson

from pivot.sandbox import commands, processes
from pivot.sandbox.api import wait_for
from tests.live.ironic_bmcs import answers, request
from tests.support import isolation
from tests.support.planes import SHARED_CRDS

PROGRAMS = ("ironic", "ironic-dbsync", "sushy-emulator", "bmo-manager")
# How often Ironic forces each server back to the power state that it remembers.
POWER_SYNC_SECONDS = 4

_CONFIG = """\
[DEFAULT]
auth_strategy = noauth
rpc_transport = none
my_ip = 127.0.0.1
host = 127.0.0.1
state_path = {home}
tempdir = {home}
enabled_hardware_types = redfish
enabled_boot_interfaces = redfish-virtual-media
enabled_deploy_interfaces = direct,ramdisk,custom-agent
default_deploy_interface = direct
enabled_inspect_interfaces = agent,no-inspect
enabled_management_interfaces = redfish
enabled_power_interfaces = redfish
enabled_network_interfaces = noop
default_network_interface = noop
enabled_bios_interfaces = no-bios
enabled_firmware_interfaces = no-firmware,redfish
enabled_raid_interfaces = no-raid,redfish
enabled_vendor_interfaces = no-vendor,redfish
[api]
host_ip = 127.0.0.1
port = {port}
[conductor]
automated_clean = false
sync_power_state_interval = {power_sync}
[database]
connection = sqlite:///{home}/ironic.db
sqlite_synchronous = false
[deploy]
http_root = {home}
http_url = http://127.0.0.1:1/
[dhcp]
dhcp_provider = none
[pxe]
images_path = {home}
instance_master_path = {home}/masters
tftp_root = {home}
tftp_master_path = {home}/tftp
[redfish]
auth_type = basic
use_swift = false
[oslo_concurrency]
lock_path = {home}
"""


def why_unavailable():
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        return f"not on PATH: {', '.join(missing)}"
    if not SHARED_CRDS.is_dir():
        return f"the providers' own definitions are not at {SHARED_CRDS}"
    return isolation.why_unavailable()


class Ironic:
    def __init__(self, plane, proxy):
        self._plane, self._name = plane, f"{plane.name}.ironic"
        self._url = commands.free_url().replace("https:", "http:")
        home = plane.directory / self._name
        home.mkdir()
        config, port = home / "ironic.conf", urlsplit(self._url).port
        config.write_text(_CONFIG.format(home=home, port=port, power_sync=POWER_SYNC_SECONDS))
        flags = ["--config-file", str(config)]
        subprocess.run(["ironic-dbsync", *flags, "create_schema"], check=True)
        environment = ["env", "-i", f"http_proxy={proxy}", f"HOME={home}", "PATH=/usr/bin:/bin"]
        processes.spawn(plane.directory, self._name, [*environment, shutil.which("ironic"), *flags])

    def start_operator(self):
        def is_up():
            directory = self._plane.directory
            assert processes.running(directory, self._name), self.log()[-3000:]
            return answers(f"{self._url}/v1/drivers")

        wait_for(is_up, self._name, 300)
        settings = {
            "KUBECONFIG": self._plane.kubeconfig,
            "POD_NAMESPACE": "kube-public",
            "IRONIC_ENDPOINT": f"{self._url}/v1/",
            "DEPLOY_ISO_URL": "http://127.0.0.1:1/agent.iso",
        }
        flags = ["--webhook-port=0", "--health-addr=0", "--metrics-addr=0"]
        environment = ["env", "-i", *(f"{name}={value}" for name, value in settings.items())]
        command = [*environment, shutil.which("bmo-manager"), "--enable-leader-election", *flags]
        processes.spawn(self._plane.directory, f"{self._plane.name}.bmo-manager", command)

    def close(self):
        """Ironic forks, and the sandbox ends only the process that it has started."""
        if leader := processes.running(self._plane.directory, self._name):
            os.killpg(leader, signal.SIGKILL)

    def nodes(self):
        """The provision state of each host that it knows."""
        found = self._call("/v1/nodes")["nodes"]
        return {node["name"].partition("~")[2]: node["provision_state"] for node in found}

    def log(self):
        return (self._plane.directory / f"{self._name}.log").read_text(errors="replace")

    def _call(self, path):
        headers = {"X-OpenStack-Ironic-API-Version": "latest"}
        status, _, body = request(f"{self._url}{path}", headers=headers)
        assert status == 200, body
        return orjson.loads(body)
