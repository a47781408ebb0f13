"""The shapes of what pivot has stored in the clusters, from their history."""

import base64
import gzip
import json
import re
from collections import defaultdict

from tests.interface.shapes import shape, steady

LEASE = ("coordination.k8s.io/v1", "Lease")
# The objects that a standby keeps as data are the user's.
_OPAQUE = (".dormant[].object",)


def stored_shapes(events, namespace):
    """By the object's kind and name: the shapes of all the versions that it has had."""
    found = defaultdict(set)
    for event in events:
        kind, name = event.key.kind, steady(event.key.name, namespace)
        name = re.sub(r"(?<=job\.).*", "<job>", name)
        if event.key.namespace == namespace:
            found["Marks on the fleet"] |= set(_marks(event.object["metadata"], namespace))
        elif event.key.namespace == f"{namespace}-state" and name.startswith("pivot"):
            found[f"{kind} {name}"] |= set(_state(event.object, namespace))
    return found


def _marks(metadata, namespace):
    for entry in metadata.get("managedFields", ()):
        if entry["manager"].startswith("pivot"):
            yield f"field manager {steady(entry['manager'], namespace)}"
    for field in ("annotations", "labels"):
        for name, text in metadata.get(field, {}).items():
            if name.startswith("pivot"):
                value = json.loads(text) if text.startswith("{") else text
                yield from (f"{field} {name} {fact.strip()}" for fact in shape(value, namespace))


def _state(body, namespace):
    for field in ("labels", "annotations"):
        for name, text in body["metadata"].get(field, {}).items():
            yield f"{field} {name}" + (f" = {steady(text, namespace)}" * (field == "labels"))
    if body["kind"] == "Lease":
        yield from shape({"spec": body["spec"]}, namespace)
    for field in ("data", "binaryData"):
        for name, text in body.get(field, {}).items():
            if name == "key":
                yield f"{field} key of {len(base64.b64decode(text))} bytes"
                continue
            if field == "binaryData" or body["kind"] == "Secret":
                text = gzip.decompress(base64.b64decode(text))
            facts = shape(json.loads(text), namespace, _OPAQUE)
            yield from (f"{field} {name} {fact}" for fact in facts)
