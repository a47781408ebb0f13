"""Promises 1 to 4 with the real controllers on both sides. Each test moves the fleet across.

python -m tests.support.isolation pytest -s tests/controllers/inside.py
"""

import base64

import pytest

from tests.controllers import judging
from tests.support import controllers
from tests.support.commands import between, pivot
from tests.support.dumps import assert_empty, dump
from tests.support.history import History
from tests.support.promises import assert_promises
from tests.support.webhooks import Webhook

pytestmark = pytest.mark.servers

FLEET = "fleet"
HOSTS = ("metal3.io/v1alpha1", "BareMetalHost", FLEET)


@pytest.fixture(scope="module")
def pair():
    with controllers.controlled_pair(controllers.controlled_fleet(FLEET)) as planes:
        yield planes


@pytest.fixture
def sides(pair):
    """The plane that has the fleet now, and the other."""
    source, target = pair if pair.source.api.list(*HOSTS) else reversed(pair)
    assert len(source.api.list(*HOSTS)) == 11
    return source, target


def move(source, target, *flags):
    with History((source, target), FLEET) as history:
        arguments = [*between(source, target, FLEET), "--wait-healthy", "5m", *flags]
        # No workload cluster answers here.
        arguments += ["--allow", "target-unhealthy=Cluster/*"]
        report = pivot("move", *arguments, "-o", "json").expect(0).json
        controllers.settle(target, FLEET)

    assert judging.disturbances(history.events) == []
    assert_promises(history.events, source=source.name, target=target.name, probed=True)
    assert_empty(dump(source, FLEET))
    for host in target.api.list(*HOSTS):
        assert host["status"]["operationalStatus"] == "OK"
        assert not host["metadata"].get("annotations")
    frozen = judging.freeze(history.events, source.name, target.name)
    print(f"\nmove {' '.join(flags)}: {report['freezeSeconds']:.1f} s frozen, with these writes:")
    print(judging.describe(frozen))
    return history.events


def test_a_staged_move(sides):
    move(*sides)


def test_a_move_back_without_staging_and_with_detached_hosts(sides):
    source, target = sides

    events = move(source, target, "--no-stage", "--detach-hosts")

    retired = [e.object for e in events if e.type == "DELETED" and e.key.kind == "BareMetalHost"]
    assert [host["status"]["operationalStatus"] for host in retired] == ["detached"] * 11


def test_what_changes_during_staging_arrives(sides):
    source, target = sides
    secret = ("v1", "Secret", FLEET, "cluster-0-host-3-bmc")
    host = (*HOSTS, "cluster-0-host-3")
    password = base64.b64encode(b"rotated").decode()

    def change_the_originals(call):
        if call.name == secret[3] and not call.dry_run:
            source.api.patch(*secret, {"data": {"password": password}})
            source.api.patch(*host, {"metadata": {"labels": {"rack": "8"}}})

    with Webhook(target, FLEET, change_the_originals, operations=["CREATE"], resources=["secrets"]):
        move(source, target)

    assert target.api.get(*secret)["data"]["password"] == password
    assert target.api.get(*host)["metadata"]["labels"]["rack"] == "8"
