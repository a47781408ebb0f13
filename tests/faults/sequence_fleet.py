"""The fleet of a sequence: two Clusters of one machine each, and a spare host."""

import base64

from pivot.sandbox.fleet import SECRET_MARKER, metal3_fleet
from pivot.sandbox.parts import build, owner

CLUSTERS = ("cluster-0", "cluster-1")
SPARE = "spare-0"
UNITS = (*CLUSTERS, SPARE)
# Says which creation from Git an object, or the original of a copy, came from.
BIRTH = "example.test/birth"


def parts_of(unit):
    """As (kind, name). The first is the unit itself."""
    if unit == SPARE:
        return [("BareMetalHost", unit), ("HardwareData", unit), ("Secret", f"{unit}-bmc")]
    return [
        *(("Cluster", unit), ("Metal3Cluster", unit), ("Secret", f"{unit}-ca")),
        *(("Machine", f"{unit}-machine-0"), ("Metal3Machine", f"{unit}-machine-0")),
        *(("BareMetalHost", f"{unit}-host-0"), ("Secret", f"{unit}-host-0-bmc")),
    ]


UNIT_OF = {name: unit for unit in UNITS for name in parts_of(unit)}


def fleet(namespace, birth, *, settled=True):
    """Each birth has its own CAs and host status. Until it has settled, it is what Git holds."""
    whole = {(o["kind"], o["metadata"]["name"]): o for o in metal3_fleet(namespace, 2, 1, 1)}
    objects = {name: whole[name] for name in UNIT_OF}
    for (kind, name), body in objects.items():
        body["metadata"].setdefault("annotations", {})[BIRTH] = str(birth)
        if kind == "Machine":
            body["metadata"]["ownerReferences"] = [owner(whole["Cluster", UNIT_OF[kind, name]])]
        elif kind == "BareMetalHost":
            body["status"]["provisioning"]["ID"] = f"{name}-{birth}"
        elif name.endswith("-ca"):
            body["data"]["tls.key"] = base64.b64encode(f"{SECRET_MARKER}{birth}".encode()).decode()
    if settled:
        # No command carries it, so it shows whether the garbage collector was set off.
        cluster = owner(whole["Cluster", CLUSTERS[0]])
        return [*objects.values(), build("v1", "ServiceAccount", namespace, "bystander", [cluster])]
    for (kind, _), body in objects.items():
        body.pop("status", None)
        if kind == "BareMetalHost":
            body["metadata"].pop("ownerReferences", None)
            for field in ("consumerRef", "image", "userData", "metaData"):
                body["spec"].pop(field, None)
    made_by_controllers = ("Machine", "Metal3Machine", "HardwareData")
    return [body for body in objects.values() if body["kind"] not in made_by_controllers]
