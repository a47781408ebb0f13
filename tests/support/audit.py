"""What pivot wrote, by the API servers' own audit logs."""

import contextlib
import secrets
import time
from typing import NamedTuple

import orjson

from tests.support.planes import start_pair

_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        # A review is a question, although it is posted.
        {"level": "None", "resources": [{"group": "authorization.k8s.io"}]},
        {"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]},
    ],
}


class Write(NamedTuple):
    cluster: str
    verb: str
    group: str
    kind: str
    namespace: str
    name: str


@contextlib.contextmanager
def audited_pair(folder):
    policy = folder / "audit-policy.json"
    policy.write_bytes(orjson.dumps(_POLICY))
    with start_pair(flags=[f"--audit-policy-file={policy}", "--audit-log-path=-"]) as planes:
        yield planes


@contextlib.contextmanager
def pivots_writes(planes):
    """Yields a list, which holds the writes that succeeded once the block has ended."""
    writes, starts = [], [len(_entries(plane)) for plane in planes]
    yield writes
    for plane, start in zip(planes, starts, strict=True):
        kinds = _kinds(plane)
        for entry in _entries(plane)[start:]:
            is_real = "dryRun" not in entry["requestURI"] and entry["responseStatus"]["code"] < 300
            if is_real and entry.get("userAgent", "").startswith("pivot/"):
                at = entry["objectRef"]
                group, resource = at.get("apiGroup", ""), at["resource"]
                kind = kinds.get((group, resource)) or resource
                namespace = "" if kind == "Namespace" else at.get("namespace", "")
                writes.append(Write(plane.name, entry["verb"], group, kind, namespace, at["name"]))


def _entries(plane):
    """An entry is logged after its reply, so this waits for that of a later write."""
    marker = f"marker-{secrets.token_hex(4)}"
    plane.api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": marker}})
    log = plane.directory / f"{plane.name}.apiserver.log"
    for _ in range(600):
        if marker in (text := log.read_text()):
            lines = text[: text.rindex("\n")].splitlines()
            return [orjson.loads(line) for line in lines if line.startswith('{"kind":"Event"')]
        time.sleep(0.05)
    raise AssertionError(f"the {plane.name} has no audit log in {log}")


def _kinds(plane):
    definitions = plane.api.list("apiextensions.k8s.io/v1", "CustomResourceDefinition")
    names = ((crd["spec"]["group"], crd["spec"]["names"]) for crd in definitions)
    core = ("ConfigMap", "Event", "Namespace", "Node", "Secret")
    return {
        **{("", f"{kind.lower()}s"): kind for kind in core},
        ("coordination.k8s.io", "leases"): "Lease",
        **{(group, each["plural"]): each["kind"] for group, each in names},
    }
