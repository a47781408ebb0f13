"""A BareMetalHost with its HardwareData and BMC Secret, as baremetal-operator leaves them."""

from collections.abc import Mapping
from uuid import NAMESPACE_URL, uuid5

from pivot.sandbox.api import Object
from pivot.sandbox.parts import SETTLED_AT, build, owner, secret

_METAL3 = "metal3.io/v1alpha1"
_FINALIZER = "baremetalhost.metal3.io"
_CLUSTER_NAME = "cluster.x-k8s.io/cluster-name"


def image() -> Object:
    return {
        "url": "http://127.0.0.1:1/node.qcow2",
        "checksum": "http://127.0.0.1:1/node.qcow2.sha256sum",
        "checksumType": "sha256",
        "format": "qcow2",
    }


def spare(namespace: str, name: str, serial: int, address: str = "127.0.0.1") -> list[Object]:
    """An available host, its HardwareData and its BMC Secret, in that order."""
    mac = "02:00:" + serial.to_bytes(4).hex(":")

    def hardware() -> Object:
        return {
            "hostname": name,
            "cpu": {"arch": "x86_64", "count": 64, "model": "Sandbox 9000"},
            "ramMebibytes": 262144,
            "nics": [{"name": "eno1", "mac": mac, "ip": address, "pxe": True, "speedGbps": 25}],
            "storage": [{"name": "/dev/sda", "sizeBytes": 960197124096, "type": "SSD"}],
            "systemVendor": {"manufacturer": "Sandbox", "serialNumber": f"SB{serial:06}"},
        }

    def credentials() -> Object:
        reference = {"name": f"{name}-bmc", "namespace": namespace}
        return {"credentials": reference, "credentialsVersion": "1"}

    host = build(_METAL3, "BareMetalHost", namespace, name, (), [_FINALIZER], {"rack": "7"})
    host["spec"] = {
        "online": False,
        "architecture": "x86_64",
        "automatedCleaningMode": "metadata",
        "bootMACAddress": mac,
        "bootMode": "UEFI",
        "rootDeviceHints": {"deviceName": "/dev/sda"},
        "bmc": {
            "address": f"redfish://127.0.0.1:1/redfish/v1/Systems/{serial}",
            "credentialsName": f"{name}-bmc",
        },
    }
    host["status"] = {
        "operationalStatus": "OK",
        "errorCount": 0,
        "errorMessage": "",
        "poweredOn": False,
        "lastUpdated": SETTLED_AT,
        "hardwareProfile": "unknown",
        "hardware": hardware(),
        "goodCredentials": credentials(),
        "triedCredentials": credentials(),
        "operationHistory": {
            step: {"start": SETTLED_AT, "end": SETTLED_AT} for step in ("register", "inspect")
        },
        "provisioning": {
            "state": "available",
            "ID": str(uuid5(NAMESPACE_URL, f"{namespace}/{name}")),
            "bootMode": "UEFI",
            "image": {"url": ""},
            "rootDeviceHints": {"deviceName": "/dev/sda"},
        },
    }
    controller, finalizer = owner(host, controller=True), f"{_FINALIZER}/hardwareData"
    inventory = build(_METAL3, "HardwareData", namespace, name, [controller], [finalizer])
    inventory["spec"] = {"hardware": hardware()}
    bmc = secret(
        namespace,
        f"{name}-bmc",
        {"username": "user", "password": "password"},
        [owner(host)],
        [f"{_FINALIZER}/secret"],
        {"environment.metal3.io": "baremetal"},
    )
    return [host, inventory, bmc]


def provisioned(
    name: str, serial: int, address: str, consumer: Object, data: Mapping[str, str], owned: bool
) -> list[Object]:
    """The same three objects once a machine runs on the host. `data` names its Secrets."""
    machine = consumer["metadata"]
    namespace = machine["namespace"]
    host, inventory, bmc = spare(namespace, name, serial, address)
    for labelled in (host, bmc):
        labelled["metadata"]["labels"][_CLUSTER_NAME] = machine["labels"][_CLUSTER_NAME]
    if owned:
        host["metadata"]["ownerReferences"] = [owner(consumer) | {"controller": True}]
    host["spec"] |= {
        "online": True,
        "image": image(),
        "consumerRef": owner(consumer) | {"namespace": namespace},
        **{field: {"name": source, "namespace": namespace} for field, source in data.items()},
    }
    status = host["status"]
    status["poweredOn"] = True
    status["provisioning"] |= {"state": "provisioned", "image": image()}
    status["operationHistory"]["provision"] = {"start": SETTLED_AT, "end": SETTLED_AT}
    return [host, inventory, bmc]
