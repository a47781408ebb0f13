"""Small builders that the generated fleets share."""

import base64
from collections.abc import Mapping, Sequence

from pivot.sandbox.api import Object

# Starts every Secret value. It reads as a YAML comment, and its length is a multiple of three,
# so the encoded values all start alike too.
SECRET_MARKER = "#sandbox-secret"
SECRET_MARKER_BASE64 = base64.b64encode(SECRET_MARKER.encode()).decode()
SETTLED_AT = "2026-01-05T09:00:00Z"


def build(
    api_version: str,
    kind: str,
    namespace: str,
    name: str,
    owners: Sequence[Object] = (),
    finalizers: Sequence[str] = (),
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
) -> Object:
    metadata = {
        "namespace": namespace,
        "name": name,
        "labels": dict(labels or {}),
        "annotations": dict(annotations or {}),
        "finalizers": list(finalizers),
        "ownerReferences": list(owners),
    }
    present = {field: value for field, value in metadata.items() if value}
    return {"apiVersion": api_version, "kind": kind, "metadata": present}


def secret(
    namespace: str,
    name: str,
    values: Mapping[str, str],
    owners: Sequence[Object] = (),
    finalizers: Sequence[str] = (),
    labels: Mapping[str, str] | None = None,
    secret_type: str = "Opaque",
) -> Object:
    data = {
        key: base64.b64encode(f"{SECRET_MARKER}-{name}-{value}".encode()).decode()
        for key, value in values.items()
    }
    body = build("v1", "Secret", namespace, name, owners, finalizers, labels)
    return body | {"type": secret_type, "data": data}


def owner(body: Object, *, controller: bool = False) -> Object:
    """An owner reference with no UID, which seeding fills in."""
    flags = {"controller": True, "blockOwnerDeletion": True} if controller else {}
    name = body["metadata"]["name"]
    return {"apiVersion": body["apiVersion"], "kind": body["kind"], "name": name, **flags}


def local(api_version: str, kind: str, name: str) -> Object:
    """A reference in the style of Cluster API's v1beta2."""
    return {"apiGroup": api_version.partition("/")[0], "kind": kind, "name": name}


def conditions(*types: str, legacy: bool = False) -> list[Object]:
    return [
        {"type": name, "status": "True", "lastTransitionTime": SETTLED_AT}
        | ({} if legacy else {"reason": name, "message": "", "observedGeneration": 1})
        for name in types
    ]
