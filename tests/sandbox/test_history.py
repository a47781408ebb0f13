import json
import urllib.request

import pytest

from pivot.sandbox.api import address
from pivot.sandbox.certificates import admin_context
from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.parts import build
from pivot.sandbox.seeding import seed
from tests.support.history import History
from tests.support.promises import violations


def watch(plane, path, start):
    url = f"{plane.url}{path}?watch=1&resourceVersion={start}&timeoutSeconds=2"
    tls = urllib.request.HTTPSHandler(context=admin_context(plane.ca_cert.parent))
    with urllib.request.build_opener(urllib.request.ProxyHandler({}), tls).open(url) as stream:
        return [json.loads(line) for line in stream]


@pytest.mark.thorough
def test_history_is_what_the_api_servers_watches_report(planes, namespace):
    host, *_ = spare = metal3_fleet(namespace, clusters=0)
    start = seed(planes.source, spare)[0]["metadata"]["resourceVersion"]
    role = build("rbac.authorization.k8s.io/v1", "ClusterRole", "", namespace)
    with History(planes, namespace, [address(role)[:2]]) as history:
        planes.target.api.create(role)
        planes.target.api.delete(*address(role))
        seed(planes.target, spare)
        planes.source.api.delete(*address(host))
        planes.target.api.patch(*address(host), {"metadata": {"labels": {"a": "b"}}})
        planes.source.api.patch(*address(host), {"metadata": {"finalizers": None}})

    watched = []
    for plane in planes:
        for event in watch(plane, plane.api.path(*address(host)[:3]), start):
            revision = int(event["object"]["metadata"]["resourceVersion"])
            watched.append((revision, plane.name, event["type"]))
    hosts = [event for event in history.events if event.key.kind == "BareMetalHost"]
    assert hosts[0].type == "EXISTING"
    assert [(event.revision, event.side, event.type) for event in hosts[1:]] == sorted(watched)
    assert [e.type for e in history.events if e.key.name == namespace] == ["ADDED", "DELETED"]
    assert {found.promise for found in violations(history.events)} == {1, 2, 3}  # it had a copy
