"""A target that was restored from the source's etcd backup."""

import base64
import http.client
import shlex

import orjson
import pytest

from pivot.sandbox.certificates import admin_context
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from tests.support.planes import start_pair
from tests.support.standbys import Sites


def restore(source, target, *parts):
    """Copies the source's records in etcd whose keys have one of these parts, UIDs and all."""
    address = source.etcd_url.removeprefix("https://")
    etcd = http.client.HTTPSConnection(address, context=admin_context(source.etcd_folder))

    def call(verb, **fields):
        body = {name: base64.b64encode(value).decode() for name, value in fields.items()}
        etcd.request("POST", f"/v3/kv/{verb}", orjson.dumps(body))
        return orjson.loads(etcd.getresponse().read())

    for record in call("range", key=b"/source/", range_end=b"/source0")["kvs"]:
        key, value = (base64.b64decode(record[name]) for name in ("key", "value"))
        if any(part.encode() in key for part in parts):
            call("put", key=key.replace(b"/source/", b"/target/"), value=value)
    etcd.close()
    target.restart_apiserver()


@pytest.mark.thorough
def test_it_is_a_target_once_it_has_an_id_of_its_own():
    with start_pair() as (source, target):
        for name in ("older", "newer"):
            seed(source, metal3_fleet(name, 1, 1, 0))
        restore(source, target, "/namespaces/kube-system", "/older")
        older, newer = (Sites(source, target, name) for name in ("older", "newer"))

        findings = newer.run("move", code=3).json["findings"]
        (remedy,) = (each["remedy"] for each in findings if each["id"] == "same-cluster")
        *_, name, annotation = shlex.split(remedy.split("`")[1])
        patch = {"metadata": {"annotations": dict([annotation.split("=")])}}
        target.api.patch("v1", "Namespace", "", name, patch)

        newer.run("move")
        assert len(newer.running(target)) == 2
        # What the backup had runs on both sides, and pivot must not call that one cluster.
        found = {check for check, _ in older.run("move", code=3).findings()}
        assert found and "same-cluster" not in found
        assert len(older.running(source)) == 2
