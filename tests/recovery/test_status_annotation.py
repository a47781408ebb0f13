"""A paused host whose only record of its state is an annotation, as Velero restores it."""

import orjson
import pytest

from pivot.providers.metal3 import HOST_PAUSE, HOST_STATUS
from pivot.sandbox import hosts
from pivot.sandbox.api import address
from pivot.sandbox.seeding import seed
from tests.support.commands import pivot
from tests.support.standbys import Sites

SAVED = orjson.dumps({"provisioning": {"state": "provisioned"}}).decode()
ALLOW = ("--allow", "host-transient")


def by_move(sites, _):
    assert "annotation" in str(sites.run("move", code=3).json["findings"])
    sites.run("move", *ALLOW)


def by_snapshot(sites, folder):
    pivot("restore", *sites.alone, *sites.snapshot(folder)).expect(0)


def by_directory(sites, folder):
    source = ["--kubeconfig", sites.source.kubeconfig, "-n", sites.namespace]
    pivot("move", *source, "--to-directory", folder, *ALLOW).expect(0)
    flags = ["--from-directory", folder, "--allow", "source-answers", *ALLOW]
    pivot("move", *sites.alone, *flags).expect(0)


def seeded(planes, namespace, *, with_status):
    objects = hosts.spare(namespace, "restored", 1)
    (host,) = (each for each in objects if each["kind"] == "BareMetalHost")
    host["metadata"]["annotations"] = {HOST_PAUSE: "", HOST_STATUS: SAVED}
    if not with_status:
        del host["status"]
    seed(planes.source, objects)
    return address(host)


@pytest.mark.parametrize("carry", [by_move, by_snapshot, by_directory])
def test_promise_4_the_only_record_of_a_hosts_state_arrives(planes, namespace, tmp_path, carry):
    host = seeded(planes, namespace, with_status=False)

    carry(Sites(*planes, namespace), tmp_path)

    annotations = planes.target.api.get(*host)["metadata"]["annotations"]
    assert annotations[HOST_STATUS] == SAVED and HOST_PAUSE in annotations


def test_beside_a_status_the_annotation_is_out_of_date_and_stays_behind(planes, namespace):
    host = seeded(planes, namespace, with_status=True)

    Sites(*planes, namespace).run("move")

    assert planes.target.api.get(*host)["metadata"]["annotations"] == {HOST_PAUSE: ""}
