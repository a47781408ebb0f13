"""A target that lacks the namespace is asked only about what a fleet can have there."""

import pytest

from pivot.sandbox.fleet import metal3_fleet
from pivot.sandbox.seeding import seed
from tests.support.commands import between, pivot
from tests.support.proxy import FaultProxy


@pytest.mark.thorough
def test_other_kinds_are_listed_only_once_the_namespace_exists(planes, namespace):
    seed(planes.source, metal3_fleet(namespace, 1, 1, 0))

    def lists_services():
        with FaultProxy(planes.target) as proxy:
            pivot("plan", *between(planes.source, proxy, namespace)).expect(0)
        return any(each.path.endswith(f"/{namespace}/services") for each in proxy.log)

    assert not lists_services()
    planes.target.api.ensure_namespace(namespace)
    assert lists_services()


@pytest.mark.thorough
def test_what_a_namespace_left_when_it_was_removed_by_force_is_still_found(planes, namespace):
    api, path = planes.target.api, f"/api/v1/namespaces/{namespace}"
    for plane in planes:
        seed(plane, metal3_fleet(namespace, 1, 1, 0))
    terminating = api.request("DELETE", path)
    api.request("PUT", f"{path}/finalize", terminating | {"spec": {"finalizers": []}})
    assert api.find("v1", "Namespace", "", namespace) is None

    refused = pivot("plan", *between(*planes, namespace), "-o", "json").expect(3)

    assert "already-on-target" in {each["id"] for each in refused.json["findings"]}
