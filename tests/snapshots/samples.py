"""Snapshots made without a cluster."""

from datetime import UTC, datetime, timedelta

import pyrage

from pivot.graph.selection import Selection
from pivot.objects.keys import key_of
from pivot.sandbox.fleet import metal3_fleet
from pivot.snapshots.model import Snapshot
from pivot.snapshots.store.names import snapshot_id
from pivot.snapshots.store.snapshot_store import SnapshotStore

NOW = datetime.now(UTC).replace(microsecond=0)


class Keypair:
    def __init__(self, path):
        self.identity = pyrage.x25519.Identity.generate()
        self.public = str(self.identity.to_public())
        self.file = path
        path.write_text(f"# public key: {self.public}\n{self.identity}\n")


def fleet_objects(site=""):
    """Each site has the same names, and UIDs of its own."""
    objects = metal3_fleet("fleet", 1, 1, 0)
    for obj in objects:
        obj["metadata"]["uid"] = f"{site}{obj['kind']}-{obj['metadata']['name']}"
        for reference in obj["metadata"].get("ownerReferences", ()):
            reference["uid"] = f"{site}{reference['kind']}-{reference['name']}"
    return objects


def sample(fleet="prod", days_ago=0, **fields):
    time, objects = NOW - timedelta(days=days_ago), fleet_objects()
    cluster = key_of(objects[0])
    defaults = {
        "id": snapshot_id(fleet, time),
        "taken_at": time,
        "source_uid": "0c1d",
        "source_server": "https://127.0.0.1:6443",
        "source_server_name": "localhost",
        "selection": Selection(("fleet",)).to_json(),
        "objects": objects,
        "namespaces": [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "fleet"}}],
        "crds": [],
        "providers": [{"name": "cluster-api", "namespace": "c", "type": "Core", "version": "v1"}],
        "unsettled": {cluster: "it is scaling"},
        "epochs": {cluster: 3},
        "self_hosted": [cluster],
    }
    return Snapshot(**defaults | fields)


def put(store, keypair, *arguments, **fields):
    recipients = [keypair.identity.to_public()] if keypair else []
    return SnapshotStore(str(store)).add(sample(*arguments, **fields), recipients)


def put_as_released(store, keypair, *arguments, **fields):
    """An archive with no summary beside it."""
    entry = put(store, keypair, *arguments, **fields)
    for path in store.glob(f".{entry.name}.*"):
        path.unlink()
    return entry
